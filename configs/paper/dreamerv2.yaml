# The sizes of Hafner et al. 2021, for Atari: 50 sequences of 50 steps.
algorithm: dreamerv2
net: {hidden: [400, 400, 400, 400], sequence: 50, features: 1536, activation: elu}
algo:
  {lr: 2e-4, actor_lr_scale: 0.2, gamma: 0.995, batch_size: 2500, deterministic: 600, stochastic: 32, classes: 32,
   model_hidden: 600, decoder_weight: 1, kl_scale: 0.1, entropy_coef: 1e-3, target_every: 400}
