# Independent samples cancel out and never reach the goal. Drifting ones sometimes do.
algo: {gae_lambda: 0.98, rollout: 128, epochs: 8}
explore: {correlation: 0.95}
