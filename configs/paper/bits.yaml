# After Zanella (2020): independent bits, where informed proposals gain more as bits grow certain.
#   dmcmc compare configs/paper/bits.yaml
seed: 1
target:
  kind: binary
  probabilities: {size: 1000, low: 0, high: 1}   # drawn uniformly
run: {seconds: 0.5}
sweep:
  target.probabilities.high: [1, 0.1, 0.01]
