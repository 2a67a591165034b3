ddqn-cartpole:
  train: ddqn CartPole-v1 --steps 100_000 --eval.episodes 20
dueling-dqn-cartpole:
  train: dueling-dqn CartPole-v1 --steps 100_000 --eval.episodes 20
averaged-dqn-cartpole:
  train: averaged-dqn CartPole-v1 --steps 100_000 --eval.episodes 20
bootstrapped-dqn-cartpole:
  train: bootstrapped-dqn CartPole-v1 --steps 100_000 --eval.episodes 20
sql-cartpole:
  train: sql CartPole-v1 --steps 100_000 --eval.episodes 20
maxsqn-cartpole:
  train: maxsqn CartPole-v1 --steps 100_000 --eval.episodes 20
qrdqn-cartpole:
  train: qrdqn CartPole-v1 --steps 100_000 --eval.episodes 20
iqn-cartpole:
  train: iqn CartPole-v1 --steps 100_000 --eval.episodes 20
fqf-cartpole:
  train: fqf CartPole-v1 --steps 100_000 --eval.episodes 20
rainbow-cartpole:
  train: rainbow CartPole-v1 --steps 100_000 --eval.episodes 20
pqn-lunarlander: {train: pqn LunarLander-v3 --steps 500_000}
dqn-mountaincar: {train: dqn MountainCar-v0 --steps 100_000}

dqn-bitflip-hindsight:
  train: dqn tolman/BitFlip-v0 --steps 30_000 --algo.gamma 0.9 --replay.hindsight 8
dqn-bitflip: {train: dqn tolman/BitFlip-v0 --steps 30_000 --algo.gamma 0.9}
ppo-maze-curiosity:
  train: >-
    ppo tolman/SparseMaze-v0 --steps 120_000 --algo.gamma 0.97 --algo.entropy-coef 0.02
    --explore.curiosity 0.5
ppo-maze:
  train: ppo tolman/SparseMaze-v0 --steps 120_000 --algo.gamma 0.97 --algo.entropy-coef 0.02
dqn-maze-curiosity:
  train: >-
    dqn tolman/SparseMaze-v0 --steps 120_000 --envs 4 --algo.update-every 4 --algo.gamma 0.97
    --explore.curiosity 0.5
dqn-maze:
  train: dqn tolman/SparseMaze-v0 --steps 120_000 --envs 4 --algo.update-every 4 --algo.gamma 0.97

minatar-plain:
  steadiness: true
  train: dqn --config benchmarks/minatar.yaml
minatar-steady:
  steadiness: true
  train: >-
    dqn --config benchmarks/minatar.yaml --env.previous-action --algo.switch-cost 0.02
    --algo.reversal-cost 0.2 --explore.margin 0.05
