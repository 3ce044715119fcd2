# Variational inference on your own log joint. No gradients are asked for.
#   dmcmc vi configs/custom_vi.yaml
seed: 1
target:
  kind: python
  file: models/counts.py
  params: {counts: [3, 7, 4, 6, 2, 5]}
