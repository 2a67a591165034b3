# The ball is 1% of the picture, so the decoder needs weight. An episode has nine steps.
net: {hidden: [128], init: orthogonal, sequence: 8}
replay: {warmup: 500}
algo:
  decoder_weight: 100
  stochastic: 32
  classes: 4
  model_hidden: 128
  horizon: 9
  batch_size: 128
  entropy_coef: 0.03
  bins: 31
  reach: 2
