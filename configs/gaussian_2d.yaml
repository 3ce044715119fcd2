# A correlated normal on a grid, with longer steps and a balancing function of your own.
seed: 1
target:
  kind: discrete_gaussian
  mean: [0, 5]
  cov: [[9, 6], [6, 9]]
  low: -20
  high: 25
neighborhood: {kind: step, radius: 3}
sampler:
  balancing: {file: models/balancing.py, function: g}
run:
  steps: 50000             # a fixed budget for each chain; omit it to run until precise
