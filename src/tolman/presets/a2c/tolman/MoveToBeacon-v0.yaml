# A beacon is a few steps away. With less entropy, some runs settle early on queueing every order,
# which halves their score.
envs: 16
net: {activation: relu}
algo: {gamma: 0.9, lr: 3e-3, rollout: 8, n_step: 8, entropy_coef: 0.06, normalize_advantage: true}
