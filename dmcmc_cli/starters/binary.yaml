# Independent bits. Run: dmcmc sample THIS_FILE
target:
  kind: binary
  probabilities: [0.1, 0.5, 0.9]   # or a file with one column

# With no budget, a run goes on until its answers are precise.
# run: {mcse: 0.01, ess: 1000, max_seconds: 600}
