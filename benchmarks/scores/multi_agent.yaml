# Random play scores -26.7 for each agent on spread, and a scripted team -7.9.
masac-spread:
  published: XuanCe -34.8
  train: >-
    masac mpe/simple_spread-v4 --steps 300_000 --algo.gamma 0.99 --eval.episodes 30
    --env.kwargs continuous_actions=true
qmix-spread:
  published: XuanCe -40.0
  train: >-
    qmix mpe/simple_spread-v4 --steps 300_000 --algo.gamma 0.99 --eval.episodes 30
vdn-spread:
  published: XuanCe -18.0
  train: >-
    vdn mpe/simple_spread-v4 --steps 300_000 --eval.episodes 30
maddpg-spread:
  published: XuanCe -33.3
  train: >-
    maddpg mpe/simple_spread-v4 --steps 300_000 --eval.episodes 30
    --env.kwargs continuous_actions=true
mappo-spread:
  published: XuanCe -19.9
  train: >-
    mappo mpe/simple_spread-v4 --steps 300_000 --algo.gamma 0.99 --eval.episodes 30
mappo-spread-long:
  published: XuanCe -19.9
  train: >-
    mappo mpe/simple_spread-v4 --steps 1_000_000 --algo.gamma 0.99 --eval.episodes 30

# Random play scores -41 on speaker-listener.
independent-q-listener:
  train: >-
    independent-q mpe/simple_speaker_listener-v4 --steps 150_000
    --eval.episodes 30
ippo-listener:
  train: >-
    ippo mpe/simple_speaker_listener-v4 --steps 150_000
    --eval.episodes 30
qatten-listener:
  train: >-
    qatten mpe/simple_speaker_listener-v4 --steps 150_000
    --eval.episodes 30
qplex-listener:
  train: >-
    qplex mpe/simple_speaker_listener-v4 --steps 150_000
    --eval.episodes 30
qtran-base-listener:
  train: >-
    qtran-base mpe/simple_speaker_listener-v4 --steps 150_000
    --eval.episodes 30
qtran-alt-listener:
  train: >-
    qtran-alt mpe/simple_speaker_listener-v4 --steps 150_000
    --eval.episodes 30
coma-listener:
  train: >-
    coma mpe/simple_speaker_listener-v4 --steps 150_000
    --eval.episodes 30

dqn-tictactoe:
  train: >-
    dqn classic/tictactoe-v3 --steps 300_000 --envs 32 --algo.update-every 16 --algo.gamma 0.9
    --explore.epsilon-end 0.3 --explore.pool 5 --eval.episodes 200 --eval.envs 50
  episodes: 2000
  losses: true

# A score is the mean of the two agents' returns, so collecting all the food gives 0.5.
qmix-foraging:
  train: qmix lbforaging:Foraging-2s-8x8-2p-2f-coop-v3 --steps 1_000_000 --eval.episodes 30
  published: EPyMARL 0.5
qmix-foraging-gru:
  train: >-
    qmix lbforaging:Foraging-2s-8x8-2p-2f-coop-v3 --steps 1_000_000 --eval.episodes 30
    --net.memory gru
  published: EPyMARL 0.5
