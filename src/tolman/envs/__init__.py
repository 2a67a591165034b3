"""Adapters from environments to streams."""
