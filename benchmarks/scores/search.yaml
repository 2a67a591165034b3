impala-cartpole:
  train: impala CartPole-v1 --steps 300_000
impala-cartpole-ray:
  train: impala CartPole-v1 --steps 300_000 --actors 2
muzero-cartpole:
  train: muzero CartPole-v1 --steps 60_000 --no-preset
gumbel-muzero-cartpole:
  train: gumbel-muzero CartPole-v1 --steps 60_000
muesli-cartpole:
  train: muesli CartPole-v1 --steps 100_000
muzero-tictactoe:
  train: muzero classic/tictactoe-v3 --steps 160_000 --eval.every 16_000
  episodes: 200
  losses: true
  perfect: true
muesli-pendulum:
  train: muesli Pendulum-v1 --steps 200_000
