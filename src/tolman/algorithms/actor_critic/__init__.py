"""Off-policy algorithms with an actor and critics."""
