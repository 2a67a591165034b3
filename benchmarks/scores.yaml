# Each row: the arguments of `tolman train`, and the median score to reach (or to stay `below`).
# `success` is a success rate to reach instead, and `losses` a share of lost games to stay under.
# `published` is another library's figure.
# `seeds: 3` means seeds 1, 2 and 3; otherwise seed 1. `episodes` defaults to 100.
ppo-cartpole: {train: ppo CartPole-v1 --steps 100_000, target: 475, seeds: 3}
dqn-cartpole: {train: dqn CartPole-v1 --steps 100_000, target: 475, seeds: 3}
sac-pendulum: {train: sac Pendulum-v1 --steps 10_000, target: -200, seeds: 3}
ppo-lunarlander:
  train: ppo LunarLander-v3 --steps 1_000_000 --target-score 250 --eval.episodes 20
  target: 200
  seeds: 3

ppo-hidden-velocity-gru:
  train: ppo CartPole-v1 --steps 200_000 --env.observe 0 2 --net.memory gru
  target: 400
ppo-hidden-velocity:
  train: ppo CartPole-v1 --steps 200_000 --env.observe 0 2
  below: 100
dqn-hidden-velocity-gru:
  train: dqn CartPole-v1 --steps 200_000 --env.observe 0 2 --net.memory gru --target-score 490
  target: 400
dqn-hidden-velocity-gru-n-step:
  train: >-
    dqn CartPole-v1 --steps 100_000 --env.observe 0 2 --net.memory gru --algo.n-step 3
    --target-score 490
  target: 400
dqn-hidden-velocity-gru-raw-reward:
  train: >-
    dqn CartPole-v1 --steps 100_000 --env.observe 0 2 --net.memory gru
    --algo.normalize-reward false --target-score 490
  target: 400
dqn-hidden-velocity:
  train: dqn CartPole-v1 --steps 100_000 --env.observe 0 2
  below: 100
dqn-taxi: {train: dqn Taxi-v4 --steps 40_000, target: 0}
dqn-blackjack:
  train: dqn Blackjack-v1 --steps 20_000 --eval.every 4000 --eval.episodes 2000 --eval.envs 100
  target: -0.1
  episodes: 20_000
ppo-catch: {train: ppo tolman/Catch-v0 --steps 50_000, target: 0.9}
sac-carracing:
  train: >-
    sac CarRacing-v3 --steps 3000 --env.repeat 4 --algo.batch-size 64 --algo.update-every 4
    --algo.lr 3e-4 --eval.every 1500 --eval.episodes 1
  episodes: 3

ddqn-cartpole:
  train: ddqn CartPole-v1 --steps 100_000 --target-score 500 --eval.episodes 20 --compile off
  target: 475
dueling-dqn-cartpole:
  train: dueling-dqn CartPole-v1 --steps 100_000 --target-score 500 --eval.episodes 20 --compile off
  target: 475
averaged-dqn-cartpole:
  train: averaged-dqn CartPole-v1 --steps 100_000 --target-score 500 --eval.episodes 20
  target: 475
bootstrapped-dqn-cartpole:
  train: bootstrapped-dqn CartPole-v1 --steps 100_000 --target-score 500 --eval.episodes 20
  target: 475
sql-cartpole:
  train: sql CartPole-v1 --steps 100_000 --target-score 500 --eval.episodes 20 --compile off
  target: 475
maxsqn-cartpole:
  train: maxsqn CartPole-v1 --steps 100_000 --target-score 500 --eval.episodes 20
  target: 475
c51-cartpole:
  train: c51 CartPole-v1 --steps 100_000 --target-score 500 --eval.episodes 20 --compile off
  target: 475
qrdqn-cartpole:
  train: qrdqn CartPole-v1 --steps 100_000 --target-score 500 --eval.episodes 20
  target: 475
iqn-cartpole:
  train: iqn CartPole-v1 --steps 100_000 --target-score 500 --eval.episodes 20
  target: 475
fqf-cartpole:
  train: fqf CartPole-v1 --steps 100_000 --target-score 500 --eval.episodes 20
  target: 475
rainbow-cartpole:
  train: rainbow CartPole-v1 --steps 100_000 --target-score 500 --eval.episodes 20
  target: 475
pqn-cartpole:
  train: pqn CartPole-v1 --steps 100_000 --target-score 500 --eval.episodes 20 --compile off
  target: 475
rainbow-lunarlander:
  train: >-
    rainbow LunarLander-v3 --steps 400_000 --envs 4 --algo.update-every 4 --target-score 240
    --eval.episodes 20
  target: 200
  seeds: 3
pqn-lunarlander: {train: pqn LunarLander-v3 --steps 500_000, target: 200, seeds: 3}
dqn-mountaincar: {train: dqn MountainCar-v0 --steps 100_000, target: -150}

dqn-bitflip-hindsight:
  train: dqn tolman/BitFlip-v0 --steps 30_000 --algo.gamma 0.9 --replay.hindsight 8
  target: -8
dqn-bitflip: {train: dqn tolman/BitFlip-v0 --steps 30_000 --algo.gamma 0.9, below: -14}
ppo-maze-curiosity:
  train: >-
    ppo tolman/SparseMaze-v0 --steps 120_000 --algo.gamma 0.97 --algo.entropy-coef 0.02
    --explore.curiosity 0.5
  target: 1
  seeds: 3
ppo-maze:
  train: ppo tolman/SparseMaze-v0 --steps 120_000 --algo.gamma 0.97 --algo.entropy-coef 0.02
  below: 1
  seeds: 3
dqn-maze-curiosity:
  train: >-
    dqn tolman/SparseMaze-v0 --steps 120_000 --envs 4 --algo.update-every 4 --algo.gamma 0.97
    --explore.curiosity 0.5
  target: 1
dqn-maze:
  train: dqn tolman/SparseMaze-v0 --steps 120_000 --envs 4 --algo.update-every 4 --algo.gamma 0.97
  below: 1

minatar-plain: {train: dqn --config benchmarks/minatar.yaml}
minatar-dueling: {train: dqn --config benchmarks/minatar.yaml --algo.dueling}
minatar-prioritised: {train: dqn --config benchmarks/minatar.yaml --replay.prioritized}
minatar-dueling-prioritised:
  train: dqn --config benchmarks/minatar.yaml --algo.dueling --replay.prioritized
minatar-steady:
  train: >-
    dqn --config benchmarks/minatar.yaml --env.previous-action --algo.switch-cost 0.02
    --algo.reversal-cost 0.2 --explore.margin 0.05

dqn-breakout:
  train: >-
    dqn BreakoutNoFrameskip-v4 --steps 400_000 --target-score 15 --envs 4 --env.life-loss
    --algo.n-step 5 --algo.lr 2e-4 --algo.optimizer-eps 1.5e-5 --net.init kaiming
    --explore.fraction 0.06 --eval.episodes 5
  target: 10
  episodes: 10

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
ppo-mountaincar: {train: ppo MountainCar-v0 --steps 200_000 --compile off, target: -150}

ppo-hopper:
  train: ppo Hopper-v5 --steps 1_000_000 --eval.episodes 5 --compile on
  target: 2000
  seeds: 3
  published: 2410 at 1M
sac-halfcheetah:
  train: sac HalfCheetah-v5 --steps 100_000 --eval.every 10_000 --eval.episodes 3
  target: 4000
  published: 6156 at 100k; 9535 at 1M
td3-halfcheetah:
  train: td3 HalfCheetah-v5 --steps 100_000 --eval.every 10_000 --eval.episodes 3
  target: 3000
  published: 9656 at 1M

ddpg-takeoff:
  train: ddpg tolman/QuadcopterTakeoff-v0 --config configs/quadcopter-ddpg-short-replay.yaml
  success: 0.9
ddpg-hover:
  train: ddpg tolman/QuadcopterHover-v0 --config configs/quadcopter-ddpg-short-replay.yaml
  success: 0.9
ddpg-landing:
  train: ddpg tolman/QuadcopterLanding-v0 --config configs/quadcopter-ddpg-short-replay.yaml
  success: 0.9
ddpg-combined:
  train: ddpg tolman/QuadcopterCombined-v0 --config configs/quadcopter-ddpg-short-replay.yaml
  success: 0.9
ddpg-hover-long-replay:
  train: ddpg tolman/QuadcopterHover-v0 --config configs/quadcopter-ddpg-long-replay.yaml
  success: 0.9
ppo-hover-six-actions:
  train: >-
    ppo tolman/QuadcopterHover-v0 --steps 1_000_000 --envs 64 --env.native --algo.gamma 0.97
    --algo.init-std 0.3 --algo.epochs 4 --algo.batch-size 512
  success: 0.9

# The scripted player of tolman/tasks/beacon.py scores 38.7 on seeds 0 to 99.
a2c-beacon: {train: a2c tolman/MoveToBeacon-v0 --steps 300_000 --target-score 38, target: 34.8}
ppo-beacon: {train: ppo tolman/MoveToBeacon-v0 --steps 300_000 --target-score 38, target: 34.8}

# Random play scores -26.7 for each agent on spread, and a scripted team -7.9.
masac-spread:
  train: >-
    masac mpe/simple_spread-v4 --steps 300_000 --target-score -18.5 --eval.episodes 30 --compile off
    --env.kwargs continuous_actions=true
  target: -20
  seeds: 3
masac-discrete-spread:
  train: >-
    masac mpe/simple_spread-v4 --steps 300_000 --target-score -17.5 --eval.episodes 30 --compile off
  target: -20
qmix-spread:
  train: >-
    qmix mpe/simple_spread-v4 --steps 300_000 --target-score -18.5 --eval.episodes 30 --compile off
    --algo.n-step 5
  target: -20
vdn-spread:
  train: >-
    vdn mpe/simple_spread-v4 --steps 300_000 --target-score -17.5 --eval.episodes 30 --compile off
    --algo.n-step 5
  target: -20
maddpg-spread:
  train: >-
    maddpg mpe/simple_spread-v4 --steps 300_000 --target-score -17.5 --eval.episodes 30 --compile off
    --env.kwargs continuous_actions=true
  target: -20
maddpg-discrete-spread:
  train: >-
    maddpg mpe/simple_spread-v4 --steps 300_000 --target-score -17.5 --eval.episodes 30 --compile off
  target: -20
mappo-spread:
  train: >-
    mappo mpe/simple_spread-v4 --steps 300_000 --target-score -17.5 --eval.episodes 30 --compile off
  target: -20
masac-longer-spread:
  train: >-
    masac mpe/simple_spread-v4 --steps 300_000 --target-score -13.5 --eval.episodes 30 --compile off
    --env.kwargs continuous_actions=true
  target: -15

# Random play scores about -40 on speaker-listener.
independent-q-listener:
  train: >-
    independent-q mpe/simple_speaker_listener-v4 --steps 150_000 --target-score -18
    --eval.episodes 30 --compile off
  target: -25
ippo-listener:
  train: >-
    ippo mpe/simple_speaker_listener-v4 --steps 150_000 --target-score -18
    --eval.episodes 30 --compile off
  target: -25
qatten-listener:
  train: >-
    qatten mpe/simple_speaker_listener-v4 --steps 150_000 --target-score -18
    --eval.episodes 30 --compile off
  target: -25
qplex-listener:
  train: >-
    qplex mpe/simple_speaker_listener-v4 --steps 150_000 --target-score -18
    --eval.episodes 30 --compile off
  target: -25
qtran-base-listener:
  train: >-
    qtran-base mpe/simple_speaker_listener-v4 --steps 150_000 --target-score -18
    --eval.episodes 30 --compile off
  target: -25
qtran-alt-listener:
  train: >-
    qtran-alt mpe/simple_speaker_listener-v4 --steps 150_000 --target-score -18
    --eval.episodes 30 --compile off
  target: -25
coma-listener:
  train: >-
    coma mpe/simple_speaker_listener-v4 --steps 150_000 --target-score -18
    --eval.episodes 30 --compile off
  target: -25

dqn-tictactoe:
  train: >-
    dqn classic/tictactoe-v3 --steps 300_000 --envs 32 --algo.update-every 16 --algo.gamma 0.9
    --explore.epsilon-end 0.3 --explore.pool 5 --eval.episodes 200 --eval.envs 50 --compile off
  episodes: 2000
  losses: 0.02
