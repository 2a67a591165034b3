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
awr-pendulum-mixed:
  train: awr Pendulum-v1 --dataset runs/datasets/pendulum-mixed --steps 10_000 --eval.every 2000 --eval.episodes 20
  data: pendulum-mixed
implicit-q-pendulum-mixed:
  train: implicit-q Pendulum-v1 --dataset runs/datasets/pendulum-mixed --steps 10_000 --eval.every 2000 --eval.episodes 20
  data: pendulum-mixed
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

bc-hopper-medium:
  train: bc Hopper-v4 --dataset runs/datasets/hopper-medium --steps 20_000
  data: hopper-medium
  episodes: 20
cql-hopper-medium:
  train: cql Hopper-v4 --dataset runs/datasets/hopper-medium --steps 20_000
  data: hopper-medium
  episodes: 20
implicit-q-hopper-medium:
  train: implicit-q Hopper-v4 --dataset runs/datasets/hopper-medium --steps 20_000
  data: hopper-medium
  episodes: 20
td3-bc-hopper-medium:
  train: td3-bc Hopper-v4 --dataset runs/datasets/hopper-medium --steps 20_000
  data: hopper-medium
  episodes: 20
bcq-hopper-medium:
  train: bcq Hopper-v4 --dataset runs/datasets/hopper-medium --steps 20_000
  data: hopper-medium
  episodes: 20
bc-hopper-mixed:
  train: bc Hopper-v4 --dataset runs/datasets/hopper-mixed --steps 20_000
  data: hopper-mixed
  episodes: 20
cql-hopper-mixed:
  train: cql Hopper-v4 --dataset runs/datasets/hopper-mixed --steps 20_000
  data: hopper-mixed
  episodes: 20
implicit-q-hopper-mixed:
  train: implicit-q Hopper-v4 --dataset runs/datasets/hopper-mixed --steps 20_000
  data: hopper-mixed
  episodes: 20
td3-bc-hopper-mixed:
  train: td3-bc Hopper-v4 --dataset runs/datasets/hopper-mixed --steps 20_000
  data: hopper-mixed
  episodes: 20
bcq-hopper-mixed:
  train: bcq Hopper-v4 --dataset runs/datasets/hopper-mixed --steps 20_000
  data: hopper-mixed
  episodes: 20
bc-walker2d-medium:
  train: bc Walker2d-v4 --dataset runs/datasets/walker2d-medium --steps 20_000
  data: walker2d-medium
  episodes: 20
cql-walker2d-medium:
  train: cql Walker2d-v4 --dataset runs/datasets/walker2d-medium --steps 20_000
  data: walker2d-medium
  episodes: 20
implicit-q-walker2d-medium:
  train: implicit-q Walker2d-v4 --dataset runs/datasets/walker2d-medium --steps 20_000
  data: walker2d-medium
  episodes: 20
td3-bc-walker2d-medium:
  train: td3-bc Walker2d-v4 --dataset runs/datasets/walker2d-medium --steps 20_000
  data: walker2d-medium
  episodes: 20
bcq-walker2d-medium:
  train: bcq Walker2d-v4 --dataset runs/datasets/walker2d-medium --steps 20_000
  data: walker2d-medium
  episodes: 20
bc-walker2d-mixed:
  train: bc Walker2d-v4 --dataset runs/datasets/walker2d-mixed --steps 20_000
  data: walker2d-mixed
  episodes: 20
cql-walker2d-mixed:
  train: cql Walker2d-v4 --dataset runs/datasets/walker2d-mixed --steps 20_000
  data: walker2d-mixed
  episodes: 20
implicit-q-walker2d-mixed:
  train: implicit-q Walker2d-v4 --dataset runs/datasets/walker2d-mixed --steps 20_000
  data: walker2d-mixed
  episodes: 20
td3-bc-walker2d-mixed:
  train: td3-bc Walker2d-v4 --dataset runs/datasets/walker2d-mixed --steps 20_000
  data: walker2d-mixed
  episodes: 20
bcq-walker2d-mixed:
  train: bcq Walker2d-v4 --dataset runs/datasets/walker2d-mixed --steps 20_000
  data: walker2d-mixed
  episodes: 20
