"""Policies, exploration and the collector."""
