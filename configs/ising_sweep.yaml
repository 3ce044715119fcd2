# The phase transition of the square lattice. `dmcmc report` draws the curves.
seed: 1
target:
  kind: ising
  lattice: [16, 16]
sweep:
  target.beta: [0.3, 0.38, 0.42, 0.44, 0.46, 0.5]
