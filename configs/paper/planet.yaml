# The sizes of Hafner et al. 2019: 50 sequences of 50 steps.
algorithm: planet
net: {hidden: [200, 200], sequence: 50, features: 1024, activation: relu}
algo:
  {lr: 1e-3, batch_size: 2500, update_every: 5, deterministic: 200, stochastic: 30, model_hidden: 200, decoder_weight: 1,
   horizon: 12, candidates: 1000, elites: 100, iterations: 10}
