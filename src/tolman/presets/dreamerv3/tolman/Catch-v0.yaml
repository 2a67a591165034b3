# The decoder must tell 90 places of the ball apart, which a layer of 64 cannot. Episodes are short.
net: {hidden: [256], init: kaiming, sequence: 10}
algo: {horizon: 9, batch_size: 160, lr: 3e-3, entropy_coef: 0.003, actor_lr_scale: 0.1}
