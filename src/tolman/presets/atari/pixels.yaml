# Atari from the screen, on top of game.yaml.
env: {resize: [84, 84], grey: true, stack: 4}
net: {activation: relu}
