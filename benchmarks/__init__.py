"""Measurements of speed and scores. Each writes a small file to results/, which the docs show."""
