# The normal density on the integers of a box. Run: dmcmc sample THIS_FILE
target:
  kind: discrete_gaussian
  mean: 0                  # a list gives more dimensions
  sd: 2                    # or cov: [[4, 1], [1, 4]]
  low: -7
  high: 7

# With no budget, a run goes on until its answers are precise.
# run: {mcse: 0.01, ess: 1000, max_seconds: 600}
