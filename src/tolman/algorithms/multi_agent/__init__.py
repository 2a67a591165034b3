"""Algorithms that learn from whole teams, and act for each agent alone."""
