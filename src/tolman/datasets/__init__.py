"""Recorded experience: its formats, read into one checked form, and written as Minari."""
