# The sizes of Janner et al. 2019.
algorithm: mbpo
net: {hidden: [256, 256]}
algo:
  {lr: 3e-4, model_lr: 1e-3, batch_size: 256, updates_per_round: 20, members: 7, elites: 5, model_hidden: [200, 200, 200, 200]}
