"""On-policy algorithms that follow the policy gradient."""
