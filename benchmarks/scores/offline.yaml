# python -m benchmarks.datasets makes the data.
bc-cartpole-expert:
  train: bc CartPole-v1 --dataset runs/datasets/cartpole-expert --steps 5000 --eval.every 1000 --eval.episodes 20
  data: cartpole-expert
bc-cartpole-medium:
  train: bc CartPole-v1 --dataset runs/datasets/cartpole-medium --steps 5000 --eval.every 1000 --eval.episodes 20
  data: cartpole-medium
bc-cartpole-mixed:
  train: bc CartPole-v1 --dataset runs/datasets/cartpole-mixed --steps 5000 --eval.every 1000 --eval.episodes 20
  data: cartpole-mixed
bcq-cartpole-mixed:
  train: bcq CartPole-v1 --dataset runs/datasets/cartpole-mixed --steps 5000 --eval.every 1000 --eval.episodes 20
  data: cartpole-mixed
cql-cartpole-mixed:
  train: cql CartPole-v1 --dataset runs/datasets/cartpole-mixed --steps 5000 --eval.every 1000 --eval.episodes 20
  data: cartpole-mixed
awr-cartpole-mixed:
  train: awr CartPole-v1 --dataset runs/datasets/cartpole-mixed --steps 5000 --eval.every 1000 --eval.episodes 20
  data: cartpole-mixed
implicit-q-cartpole-mixed:
  train: implicit-q CartPole-v1 --dataset runs/datasets/cartpole-mixed --steps 5000 --eval.every 1000 --eval.episodes 20
  data: cartpole-mixed
bc-pendulum-expert:
  train: bc Pendulum-v1 --dataset runs/datasets/pendulum-expert --steps 10_000 --eval.every 2000 --eval.episodes 20
  data: pendulum-expert
bc-pendulum-medium:
  train: bc Pendulum-v1 --dataset runs/datasets/pendulum-medium --steps 10_000 --eval.every 2000 --eval.episodes 20
  data: pendulum-medium
bc-pendulum-mixed:
  train: bc Pendulum-v1 --dataset runs/datasets/pendulum-mixed --steps 10_000 --eval.every 2000 --eval.episodes 20
  data: pendulum-mixed
bcq-pendulum-mixed:
  train: bcq Pendulum-v1 --dataset runs/datasets/pendulum-mixed --steps 10_000 --eval.every 2000 --eval.episodes 20
  data: pendulum-mixed
cql-pendulum-mixed:
  train: cql Pendulum-v1 --dataset runs/datasets/pendulum-mixed --steps 10_000 --eval.every 2000 --eval.episodes 20
  data: pendulum-mixed
  seeds: 3
awr-pendulum-mixed:
  train: awr Pendulum-v1 --dataset runs/datasets/pendulum-mixed --steps 10_000 --eval.every 2000 --eval.episodes 20
  data: pendulum-mixed
implicit-q-pendulum-mixed:
  train: implicit-q Pendulum-v1 --dataset runs/datasets/pendulum-mixed --steps 10_000 --eval.every 2000 --eval.episodes 20
  data: pendulum-mixed
  seeds: 3
brac-pendulum-mixed:
  train: brac Pendulum-v1 --dataset runs/datasets/pendulum-mixed --steps 10_000 --eval.every 2000 --eval.episodes 20
  data: pendulum-mixed
brac-pr-pendulum-mixed:
  train: brac Pendulum-v1 --dataset runs/datasets/pendulum-mixed --steps 10_000 --eval.every 2000 --eval.episodes 20 --algo.value-penalty false
  data: pendulum-mixed
td3-bc-pendulum-mixed:
  train: td3-bc Pendulum-v1 --dataset runs/datasets/pendulum-mixed --steps 10_000 --eval.every 2000 --eval.episodes 20
  data: pendulum-mixed
bc-lunarlander-expert:
  train: bc LunarLander-v3 --dataset runs/datasets/lunarlander-expert --steps 20_000 --eval.every 4000 --eval.episodes 20
  data: lunarlander-expert
bc-lunarlander-medium:
  train: bc LunarLander-v3 --dataset runs/datasets/lunarlander-medium --steps 20_000 --eval.every 4000 --eval.episodes 20
  data: lunarlander-medium
bc-lunarlander-mixed:
  train: bc LunarLander-v3 --dataset runs/datasets/lunarlander-mixed --steps 20_000 --eval.every 4000 --eval.episodes 20
  data: lunarlander-mixed
bcq-lunarlander-mixed:
  train: bcq LunarLander-v3 --dataset runs/datasets/lunarlander-mixed --steps 20_000 --eval.every 4000 --eval.episodes 20
  data: lunarlander-mixed
cql-lunarlander-mixed:
  train: cql LunarLander-v3 --dataset runs/datasets/lunarlander-mixed --steps 20_000 --eval.every 4000 --eval.episodes 20
  data: lunarlander-mixed
awr-lunarlander-mixed:
  train: awr LunarLander-v3 --dataset runs/datasets/lunarlander-mixed --steps 20_000 --eval.every 4000 --eval.episodes 20
  data: lunarlander-mixed
implicit-q-lunarlander-mixed:
  train: implicit-q LunarLander-v3 --dataset runs/datasets/lunarlander-mixed --steps 20_000 --eval.every 4000 --eval.episodes 20
  data: lunarlander-mixed
