impala-cartpole:
  train: impala CartPole-v1 --steps 300_000 --target-score 500
  target: 475
impala-cartpole-ray:
  train: impala CartPole-v1 --steps 300_000 --target-score 500 --actors 2
  target: 475
muzero-cartpole:
  train: muzero CartPole-v1 --steps 60_000 --target-score 500
  target: 475
gumbel-muzero-cartpole:
  train: gumbel-muzero CartPole-v1 --steps 60_000 --target-score 500
  target: 475
muesli-cartpole:
  train: muesli CartPole-v1 --steps 100_000 --target-score 500
  target: 475
muesli-lunarlander:
  train: muesli LunarLander-v3 --steps 400_000 --target-score 240 --eval.episodes 20
  target: 200
