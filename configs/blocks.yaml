# A block model of a network. Its labels can be exchanged, so only the observables are judged.
seed: 1
target:
  kind: python
  file: models/blocks.py
  low: 0
  high: 2
neighborhood: category
run:
  mcse: 1
