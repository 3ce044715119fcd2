# Permutations, with log probability the sum of w[item, place]. Run: dmcmc sample THIS_FILE
target:
  kind: permutation
  log_weights:             # or a file with a square matrix
    - [2, 0, 0]
    - [0, 1, 1]
    - [0, 1, 0]

# With no budget, a run goes on until its answers are precise.
# run: {mcse: 0.01, ess: 1000, max_seconds: 600}
