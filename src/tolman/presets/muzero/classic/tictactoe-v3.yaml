envs: 32
net: {hidden: [128, 128]}
algo: {gamma: 1, support: 1, latent: 64, unroll: 3, n_step: 3, value_coef: 1, c1: 2, update_every: 16}
replay: {prioritized: false}
explore: {temperature_end: 1}
eval: {episodes: 200, envs: 100}
