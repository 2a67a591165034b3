# Muesli on Breakout's 128 bytes of RAM: seven actors on processors, and the learner on a GPU.
#   tolman train --config configs/muesli-breakout-ram.yaml [--device cpu]
algorithm: muesli
steps: 2_000_000
group: breakout-ram
name: muesli
actors: 7
envs: 28
device: cuda
ray:
  device: cpu
  levels: [1.0, 0.8, 0.7, 0.5, 0.3, 0.2, 0.1]  # each actor's temperature
  chunk: 256
env:
  id: ALE/Breakout-v5
  kwargs: {obs_type: ram}  # bytes are scaled from 0..255
  repeat: 4
  noops: 30
  life_loss: true
  fire: true
net:
  hidden: [512]
algo:
  gamma: 0.997
  batch_size: 512
  latent: 50
  unroll: 5
  n_step: 10
  support: 15
  reward_clip: 1
  update_every: 128
  entropy_coef: 0.1  # or the paddle soon settles in a corner
replay:
  capacity: 200_000
