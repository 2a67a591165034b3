# A beacon is a few steps away, and a map of 256 cells needs entropy to stay open.
envs: 16
net: {activation: relu}
algo: {gamma: 0.9, rollout: 8, n_step: 8, entropy_coef: 0.001, normalize_advantage: true}
