# A product of factors, in the UAI format. Run: dmcmc sample THIS_FILE
target:
  kind: markov_network
  file: $data
  # evidence: {0: 1}       # variable: value, or an evidence file
# sampler: {tempering: 16} # also gives log Z

# With no budget, a run goes on until its answers are precise.
# run: {mcse: 0.01, ess: 1000, max_seconds: 600}
