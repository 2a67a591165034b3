# Episodes are truncated after 25 steps, and a particle's reward follows its moves at once.
algo: {gamma: 0.9}
