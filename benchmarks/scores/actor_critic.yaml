dpg-pendulum:
  train: dpg Pendulum-v1 --steps 15_000 --target-score -160 --eval.episodes 50 --eval.envs 50
  target: -200
ddpg-pendulum:
  train: ddpg Pendulum-v1 --steps 15_000 --target-score -160 --eval.episodes 50 --eval.envs 50
  target: -200
td3-pendulum:
  train: td3 Pendulum-v1 --steps 15_000 --target-score -160 --eval.episodes 50 --eval.envs 50
  target: -200
sac-v-pendulum:
  train: sac-v Pendulum-v1 --steps 15_000 --target-score -160 --eval.episodes 50 --eval.envs 50
  target: -200
tac-pendulum:
  train: tac Pendulum-v1 --steps 15_000 --target-score -160 --eval.episodes 50 --eval.envs 50
  target: -200
tqc-pendulum:
  train: tqc Pendulum-v1 --steps 15_000 --target-score -160 --eval.episodes 50 --eval.envs 50
  target: -200
crossq-pendulum:
  train: crossq Pendulum-v1 --steps 15_000 --target-score -160 --eval.episodes 50 --eval.envs 50
  target: -200
sac-mountaincar: {train: sac MountainCarContinuous-v0 --steps 20_000, target: 90}

sac-halfcheetah:
  train: sac HalfCheetah-v5 --steps 100_000 --eval.every 10_000 --eval.episodes 3
  target: 4000
  published: 6156 at 100k; 9535 at 1M
td3-halfcheetah:
  train: td3 HalfCheetah-v5 --steps 100_000 --eval.every 10_000 --eval.episodes 3
  target: 3000
  published: 9656 at 1M
