"""Devices, threads, compilation and saved state."""
