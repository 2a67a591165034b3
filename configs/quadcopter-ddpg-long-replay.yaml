# DDPG on a slice of a quadcopter task, with a batch of 64 from a long replay:
#   tolman train ddpg tolman/QuadcopterHover-v0 --config configs/quadcopter-ddpg-long-replay.yaml
steps: 60_000
env:
  observe: [2, 9, 16] # height, vertical speed, target height
  control: [2] # vertical force; the other five stay 0
net: {hidden: [64, 64]}
# Every step is paid for its speed, so a short horizon is enough.
algo: {batch_size: 64, tau: 0.001, gamma: 0.95, n_step: 3, actor_lr_scale: 0.3}
replay: {capacity: 100_000}
