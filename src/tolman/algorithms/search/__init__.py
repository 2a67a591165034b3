"""Algorithms on MuZero's model, which predicts rewards, values and policies, but no observation."""
