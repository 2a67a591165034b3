# wjh720/QPLEX, with the mixer of its matrix games.
algorithm: qplex
net: {hidden: [64], memory: gru, layer_norm: false}
algo:
  {lr: 5e-4, lr_schedule: constant, optimizer: rmsprop, optimizer_eps: 1e-5, heads: 10, head_layers: 2,
   mixer_norm: false, n_step: 1, normalize_obs: false, normalize_reward: false}
