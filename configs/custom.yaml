# Your own model, with its own neighbours. It runs as plain Python.
seed: 1
target:
  kind: python
  file: models/partitions.py
  params: {total: 12}      # the file sees this as the dict `params`
