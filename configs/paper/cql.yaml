# aviralkumar2907/CQL, for MuJoCo data. Its weight of 10 on the whole squared error is 5 on half of it.
algorithm: cql
steps: 1_000_000
net: {hidden: [256, 256, 256]}
algo:
  {lr: 3e-4, actor_lr_scale: 0.3333, lr_schedule: constant, tau: 0.005, alpha: 1, conservatism: 5, samples: 10,
   penalty_temperature: 1, cloning_updates: 40_000, normalize_obs: false, normalize_reward: false}
