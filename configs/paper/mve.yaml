# The sizes of Buckman et al. 2018, who compare it with STEVE.
algorithm: mve
net: {hidden: [128, 128, 128, 128]}
algo: {lr: 3e-4, model_lr: 3e-4, batch_size: 512, members: 4, model_hidden: [512, 512, 512, 512, 512, 512, 512, 512]}
