# The cart takes hundreds of steps to drift off the track, and a sharp search stops exploring first.
algo: {gamma: 0.997, support: 20, c1: 3}
replay: {prioritized: false}
