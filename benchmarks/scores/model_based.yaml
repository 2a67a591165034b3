# Each beside its model-free base, with the same networks, batch and updates for each step.
mve-pendulum:
  train: mve Pendulum-v1 --steps 10_000 --eval.every 250 --eval.episodes 50
steve-pendulum:
  train: steve Pendulum-v1 --steps 10_000 --eval.every 250 --eval.episodes 50
ddpg-4-updates-pendulum:
  train: >-
    ddpg Pendulum-v1 --steps 10_000 --eval.every 250 --eval.episodes 50
    --net.hidden 128 128 --algo.batch-size 128 --algo.updates-per-round 4
mbpo-pendulum:
  train: mbpo Pendulum-v1 --steps 10_000 --eval.every 250 --eval.episodes 50
sac-10-updates-pendulum:
  train: >-
    sac Pendulum-v1 --no-preset --steps 10_000 --eval.every 250 --eval.episodes 50
    --net.hidden 128 128 --algo.batch-size 128 --algo.updates-per-round 10
planet-pendulum:
  train: planet Pendulum-v1 --steps 10_000 --eval.every 2000 --eval.episodes 20
dreamer-pendulum:
  train: dreamer Pendulum-v1 --steps 30_000 --eval.episodes 30
dreamerv2-pendulum:
  train: dreamerv2 Pendulum-v1 --steps 30_000 --eval.episodes 30
dreamerv3-pendulum:
  train: dreamerv3 Pendulum-v1 --steps 30_000 --eval.episodes 30
dreamerv3-cartpole:
  train: dreamerv3 CartPole-v1 --steps 30_000 --eval.episodes 20
dreamerv3-catch:
  train: dreamerv3 tolman/Catch-v0 --steps 30_000 --eval.every 3000 --eval.episodes 100
