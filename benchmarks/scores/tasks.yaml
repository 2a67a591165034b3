ddpg-takeoff:
  train: ddpg tolman/QuadcopterTakeoff-v0 --config configs/quadcopter-ddpg-short-replay.yaml
  success: true
ddpg-hover:
  train: ddpg tolman/QuadcopterHover-v0 --config configs/quadcopter-ddpg-short-replay.yaml
  success: true
ddpg-landing:
  train: ddpg tolman/QuadcopterLanding-v0 --config configs/quadcopter-ddpg-short-replay.yaml
  success: true
ddpg-combined:
  train: ddpg tolman/QuadcopterCombined-v0 --config configs/quadcopter-ddpg-short-replay.yaml
  success: true
ddpg-hover-long-replay:
  train: ddpg tolman/QuadcopterHover-v0 --config configs/quadcopter-ddpg-long-replay.yaml
  success: true
ppo-hover-six-actions:
  train: >-
    ppo tolman/QuadcopterHover-v0 --steps 1_000_000 --envs 64 --env.native --algo.gamma 0.97
    --algo.init-std 0.3 --algo.epochs 4 --algo.batch-size 512
  success: true

# The scripted player of tolman/tasks/beacon.py scores 38.7 on seeds 0 to 99.
a2c-beacon: {train: a2c tolman/MoveToBeacon-v0 --steps 100_000}
ppo-beacon: {train: ppo tolman/MoveToBeacon-v0 --steps 100_000}
