# Shared by the two rows of steady play on MinAtar Breakout. The network is that of MinAtar's authors.
steps: 200_000
envs: 4
env: {id: "benchmarks/minatar_games.py:Breakout", steadiness: true}
net: {cnn: small, features: 0, hidden: [128]}
algo: {batch_size: 32, update_every: 4, target_every: 1000, lr: 1e-3, normalize_reward: false}
explore: {epsilon_end: 0.05, fraction: 0.2}
eval: {every: 10_000, episodes: 20}
