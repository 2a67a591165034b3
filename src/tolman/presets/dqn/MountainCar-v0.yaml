# Random steps cancel out and never reach the goal. Holding an action does.
algo: {gamma: 0.98, n_step: 4, double: true}
explore: {repeat: 0.9}
