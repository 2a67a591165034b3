# The sizes of Hafner et al. 2020: 50 sequences of 50 steps.
algorithm: dreamer
net: {hidden: [300, 300, 300], sequence: 50, features: 1024, activation: elu}
algo:
  {lr: 6e-4, actor_lr_scale: 0.13, batch_size: 2500, update_every: 5, deterministic: 200, stochastic: 30, model_hidden: 300,
   decoder_weight: 1}
