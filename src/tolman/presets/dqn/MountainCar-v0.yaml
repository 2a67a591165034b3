# Random steps cancel out and never reach the goal. Held ones sometimes do.
algo: {gamma: 0.98, n_step: 4, double: true}
explore: {repeat: 0.95, fraction: 0.6, schedule: cosine}
