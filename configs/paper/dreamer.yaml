# danijar/dreamer, for the control suite: 50 sequences of 50 steps.
# Its heads have two to four layers, and its decoder narrows from 128 channels to 32; these each keep one size.
algorithm: dreamer
net: {hidden: [400, 400, 400], sequence: 50, features: 1024, activation: elu}
algo:
  {lr: 6e-4, actor_lr_scale: 0.1333, critic_lr_scale: 0.1333, optimizer_eps: 1e-7, batch_size: 2500, update_every: 5,
   deterministic: 200, stochastic: 30, model_hidden: 200, decoder_channels: 64, decoder_weight: 1, min_std: 1e-4,
   lr_schedule: constant, normalize_obs: false, normalize_reward: false}
