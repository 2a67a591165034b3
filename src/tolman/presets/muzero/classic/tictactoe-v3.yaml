# A win, scaled by 3 and squashed, falls on the outer of three bins. The model must learn the rules
# exactly, which one wide layer does soonest.
envs: 64
net: {hidden: [256], init: kaiming, layer_norm: true}
algo:
  gamma: 1
  reward_scale: 3
  support: 1
  lr: 4e-3
  latent: 64
  unroll: 4
  n_step: 2
  value_coef: 1
  consistency: 0
  simulations: 50
  dirichlet: 1
  reanalyse: 0.125
  update_every: 12
replay: {prioritized: false, capacity: 50_000}
explore: {temperature_end: 1}
eval: {episodes: 200, envs: 100}
