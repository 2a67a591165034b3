ppo-cartpole: {train: ppo CartPole-v1 --steps 100_000}
sac-pendulum: {train: sac Pendulum-v1 --no-preset --steps 10_000}
ppo-lunarlander:
  train: ppo LunarLander-v3 --steps 1_000_000 --eval.episodes 20 --no-preset

ppo-hidden-velocity-gru:
  train: ppo CartPole-v1 --steps 200_000 --env.observe 0 2 --net.memory gru
ppo-hidden-velocity:
  train: ppo CartPole-v1 --steps 200_000 --env.observe 0 2
dqn-hidden-velocity:
  train: dqn CartPole-v1 --steps 100_000 --env.observe 0 2
dqn-taxi: {train: dqn Taxi-v4 --steps 40_000}
dqn-blackjack:
  train: dqn Blackjack-v1 --steps 20_000 --eval.every 4000 --eval.episodes 2000 --eval.envs 100
  episodes: 20_000
ppo-catch: {train: ppo tolman/Catch-v0 --steps 50_000}
