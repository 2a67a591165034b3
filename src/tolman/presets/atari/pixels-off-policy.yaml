# The network of Mnih et al. 2015, with Adam and the faster schedules of later work.
net: {features: 0, hidden: [512]}
algo: {batch_size: 32, update_every: 4, target_every: 2000, lr: 1e-4, lr_schedule: constant}
explore: {epsilon_end: 0.01, fraction: 0.1}
