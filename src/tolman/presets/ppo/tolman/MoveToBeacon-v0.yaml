# A beacon is a few steps away, and a map of 256 cells needs entropy to stay open.
envs: 16
net: {activation: relu}
algo: {gamma: 0.9, gae_lambda: 0.8, rollout: 32, epochs: 2, batch_size: 128, entropy_coef: 0.001}
