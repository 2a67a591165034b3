"""Algorithms that act on learned Q values."""
