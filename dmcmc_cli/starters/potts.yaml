# Colours, with energy -Σ J [the two ends agree]. Run: dmcmc sample THIS_FILE
target:
  kind: potts
  states: 3
  lattice: [12, 12]        # or, for any graph, edges: edges.csv with rows of i, j, J
  beta: 0.8                # or temperature

# With no budget, a run goes on until its answers are precise.
# run: {mcse: 0.01, ess: 1000, max_seconds: 600}
