# Every Atari game. Sticky actions stay as the id says.
env: {repeat: 4, noops: 30, fire: true, steadiness: true}
algo: {reward_clip: 1, normalize_reward: false}
eval: {episodes: 3, max_steps: 27_000}
