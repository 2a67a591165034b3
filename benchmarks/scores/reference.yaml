# Defaults on standard tasks, beside published scores. docs/results.md names the sources.
ppo-halfcheetah:
  train: ppo HalfCheetah-v4 --steps 1_000_000 --eval.episodes 3
  seeds: 5
  episodes: 20
  published: "CleanRL 1443 ± 46; Tianshou 5784 ± 1244"
ppo-hopper:
  train: ppo Hopper-v4 --steps 1_000_000 --eval.episodes 3
  seeds: 5
  episodes: 20
  published: "CleanRL 2383 ± 272; Tianshou 2609 ± 701"
ppo-walker2d:
  train: ppo Walker2d-v4 --steps 1_000_000 --eval.episodes 3
  seeds: 5
  episodes: 20
  published: "CleanRL 2288 ± 572; Tianshou 3589 ± 757"
ppo-ant:
  train: ppo Ant-v4 --steps 1_000_000 --eval.episodes 3
  seeds: 5
  episodes: 20
  published: "Tianshou 1023 ± 230"

sac-halfcheetah:
  train: sac HalfCheetah-v4 --steps 100_000
  episodes: 20
  published: "SAC 6156 ± 738"
crossq-halfcheetah:
  train: crossq HalfCheetah-v4 --steps 100_000
  episodes: 20
  published: "CrossQ 8112 ± 944"
simba-halfcheetah:
  train: sac HalfCheetah-v4 --steps 100_000 --net.architecture simba
  episodes: 20
  published: "SimBa 4757 ± 402; SimbaV2 7328 ± 1047"
sac-hopper:
  train: sac Hopper-v4 --steps 100_000
  episodes: 20
  published: "SAC 1103 ± 388"
crossq-hopper:
  train: crossq Hopper-v4 --steps 100_000
  episodes: 20
  published: "CrossQ 2764 ± 823"
simba-hopper:
  train: sac Hopper-v4 --steps 100_000 --net.architecture simba
  episodes: 20
  published: "SimBa 657 ± 96; SimbaV2 2821 ± 768"
sac-walker2d:
  train: sac Walker2d-v4 --steps 100_000
  episodes: 20
  published: "SAC 690 ± 254"
crossq-walker2d:
  train: crossq Walker2d-v4 --steps 100_000
  episodes: 20
  published: "CrossQ 3914 ± 1729"
simba-walker2d:
  train: sac Walker2d-v4 --steps 100_000 --net.architecture simba
  episodes: 20
  published: "SimBa 2670 ± 655; SimbaV2 3023 ± 1821"

dqn-cartpole:
  train: dqn CartPole-v1 --steps 100_000
  seeds: 10
  published: "CleanRL 489, at 500k"
c51-cartpole:
  train: c51 CartPole-v1 --steps 100_000
  seeds: 10
  published: "CleanRL 481, at 500k"
pqn-cartpole:
  train: pqn CartPole-v1 --steps 300_000
  seeds: 10
  published: "CleanRL 495, at 500k"
dqn-hidden-velocity-gru:
  train: dqn CartPole-v1 --steps 100_000 --env.observe 0 2 --net.memory gru
  seeds: 10

dqn-minatar-breakout:
  train: dqn benchmarks/minatar_games.py:Breakout --env.kwargs minimal=false --steps 1_000_000
  published: "DQN about 9"
rainbow-minatar-breakout:
  train: rainbow benchmarks/minatar_games.py:Breakout --env.kwargs minimal=false --steps 1_000_000
  published: "DQN about 9"
pqn-minatar-breakout:
  train: pqn benchmarks/minatar_games.py:Breakout --env.kwargs minimal=false --steps 1_000_000
  published: "DQN about 9"
dqn-minatar-spaceinvaders:
  train: dqn benchmarks/minatar_games.py:SpaceInvaders --env.kwargs minimal=false --steps 1_000_000
  published: "DQN about 33"
rainbow-minatar-spaceinvaders:
  train: rainbow benchmarks/minatar_games.py:SpaceInvaders --env.kwargs minimal=false --steps 1_000_000
  published: "DQN about 33"
pqn-minatar-spaceinvaders:
  train: pqn benchmarks/minatar_games.py:SpaceInvaders --env.kwargs minimal=false --steps 1_000_000
  published: "DQN about 33"

ppo-doorkey:
  train: ppo minigrid:MiniGrid-DoorKey-5x5-v0 --steps 100_000
  seeds: 5
  published: "RL Zoo 0.964"
ppo-unlock:
  train: ppo minigrid:MiniGrid-Unlock-v0 --steps 100_000
  seeds: 5
  published: "RL Zoo 0.963"
