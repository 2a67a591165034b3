# Size S of Hafner et al. 2023: 16 sequences of 64 steps.
algorithm: dreamerv3
net: {hidden: [512, 512], sequence: 64, features: 1024}
algo:
  {lr: 1e-4, actor_lr_scale: 0.3, gamma: 0.997, batch_size: 1024, update_every: 2, deterministic: 512, stochastic: 32,
   classes: 32, model_hidden: 512, decoder_weight: 2, bins: 255, reach: 20}
