# Spins of ±1, with energy -Σ J s s - Σ h s. Run: dmcmc sample THIS_FILE
target:
  kind: ising
  lattice: [16, 16]        # or, for any graph, edges: edges.csv with rows of i, j, J
  coupling: 1
  field: 0                 # a number, a list or a file
  beta: 0.4                # or temperature

# With no budget, a run goes on until its answers are precise.
# run: {mcse: 0.01, ess: 1000, max_seconds: 600}
