"""Algorithms that learn a model of what will be observed, to need fewer real steps."""
