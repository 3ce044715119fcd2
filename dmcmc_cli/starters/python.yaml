# Your own model. Run: dmcmc check THIS_FILE, then dmcmc sample THIS_FILE
# The file needs three things, such as:
#   initial = 0
#   def log_target(x): return -(x / 3) ** 2
#   def neighbors(x): return x - 1, x + 1
target:
  kind: python
  file: $data
  params: {}               # the file sees this as the dict `params`

# With no budget, a run goes on until its answers are precise.
# run: {mcse: 0.01, ess: 1000, max_seconds: 600}
