# Bits, with energy offset + Σ value · x_i · x_j. Run: dmcmc sample THIS_FILE
target:
  kind: qubo
  terms: $data   # rows of i, j, value; i = j is a linear term
  offset: 0
  beta: 1

# With no budget, a run goes on until its answers are precise.
# run: {mcse: 0.01, ess: 1000, max_seconds: 600}
