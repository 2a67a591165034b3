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
muesli-lunarlander:
  train: muesli LunarLander-v3 --steps 400_000 --eval.episodes 20
muzero-tictactoe:
  train: muzero classic/tictactoe-v3 --steps 160_000 --eval.every 16_000
  episodes: 200
  losses: true
  perfect: true
# The recipe, cut down to two cores. Random play scores 1.26.
muesli-breakout-ram:
  train: >-
    --config configs/muesli-breakout-ram.yaml --device cpu --group none --name none
    --actors 2 --envs 16 --ray.levels 1 0.5 --net.hidden 256 --algo.batch-size 128 --algo.gamma 0.99
    --algo.update-every 64 --algo.n-step 6 --replay.capacity 50_000 --steps 1_000_000
    --max-seconds 3600 --eval.every 40_000 --eval.episodes 20
  episodes: 10
muesli-pendulum:
  train: muesli Pendulum-v1 --steps 200_000
