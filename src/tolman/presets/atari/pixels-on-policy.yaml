# Linear heads on one shared network, as in Schulman et al. 2017.
net: {features: 512, hidden: []}
algo: {rollout: 128, epochs: 4, batch_size: 256, lr: 2.5e-4}
