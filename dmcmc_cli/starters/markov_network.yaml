# A product of factors, from a BIF or a UAI file. Run: dmcmc sample THIS_FILE
target:
  kind: markov_network
  file: $data
  # evidence: {0: 1}       # variable: value, by name for BIF; or a UAI evidence file

# With no budget, a run goes on until its answers are precise.
# run: {mcse: 0.01, ess: 1000, max_seconds: 600}
