# Independent noise cancels out, and the fuel cost then teaches the car to stand still.
net: {hidden: [64, 64]}
algo: {gamma: 0.995, n_step: 8, alpha: 0.3, learn_alpha: false, batch_size: 128, normalize_reward: false}
explore: {correlation: 0.97}
replay: {warmup: 0}
