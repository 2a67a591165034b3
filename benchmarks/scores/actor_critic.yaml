dpg-pendulum:
  train: dpg Pendulum-v1 --steps 15_000 --eval.episodes 50 --eval.envs 50
ddpg-pendulum:
  train: ddpg Pendulum-v1 --steps 15_000 --eval.episodes 50 --eval.envs 50
td3-pendulum:
  train: td3 Pendulum-v1 --steps 15_000 --eval.episodes 50 --eval.envs 50
sac-v-pendulum:
  train: sac-v Pendulum-v1 --steps 15_000 --eval.episodes 50 --eval.envs 50
tac-pendulum:
  train: tac Pendulum-v1 --steps 15_000 --eval.episodes 50 --eval.envs 50
tqc-pendulum:
  train: tqc Pendulum-v1 --steps 15_000 --eval.episodes 50 --eval.envs 50
crossq-pendulum:
  train: crossq Pendulum-v1 --steps 15_000 --eval.episodes 50 --eval.envs 50
sac-mountaincar: {train: sac MountainCarContinuous-v0 --steps 20_000}
