# Your own log density on an array of integers, with built-in moves. It is compiled.
seed: 1
target:
  kind: python
  file: models/knapsack.py
  low: 0
  high: 1
  params:
    values: [6, 5, 8, 9, 6, 7, 3, 4, 2, 5]
    weights: [2, 3, 6, 7, 5, 9, 4, 3, 1, 6]
    capacity: 20
neighborhood: flip_swap
