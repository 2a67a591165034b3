pg-cartpole:
  train: pg CartPole-v1 --steps 300_000 --target-score 500 --eval.episodes 20 --compile off
  target: 475
ac-cartpole:
  train: ac CartPole-v1 --steps 300_000 --target-score 500 --eval.episodes 20 --compile off
  target: 475
a2c-cartpole:
  train: a2c CartPole-v1 --steps 300_000 --target-score 500 --eval.episodes 20 --compile off
  target: 475
npg-cartpole:
  train: npg CartPole-v1 --steps 300_000 --target-score 500 --eval.episodes 20 --compile off
  target: 475
trpo-cartpole:
  train: trpo CartPole-v1 --steps 300_000 --target-score 500 --eval.episodes 20 --compile off
  target: 475
cem-cartpole:
  train: cem CartPole-v1 --steps 300_000 --target-score 500 --eval.episodes 20 --compile off
  target: 475
ppo-invertedpendulum:
  train: ppo InvertedPendulum-v5 --steps 400_000 --target-score 1000 --compile off
  target: 900
pg-invertedpendulum:
  train: pg InvertedPendulum-v5 --steps 400_000 --target-score 1000 --compile off
  target: 900
ac-invertedpendulum:
  train: ac InvertedPendulum-v5 --steps 400_000 --target-score 1000 --compile off
  target: 900
a2c-invertedpendulum:
  train: a2c InvertedPendulum-v5 --steps 400_000 --target-score 1000 --compile off
  target: 900
npg-invertedpendulum:
  train: npg InvertedPendulum-v5 --steps 400_000 --target-score 1000 --compile off
  target: 900
trpo-invertedpendulum:
  train: trpo InvertedPendulum-v5 --steps 400_000 --target-score 1000 --compile off
  target: 900
cem-invertedpendulum:
  train: cem InvertedPendulum-v5 --steps 400_000 --target-score 1000 --compile off
  target: 900
ppo-mountaincar: {train: ppo MountainCar-v0 --steps 200_000 --compile off, target: -150}

ppo-hopper:
  train: ppo Hopper-v5 --steps 1_000_000 --eval.episodes 5 --compile on
  target: 2000
  seeds: 3
  published: 2410 at 1M
