# Which of 1,069 substructures of a molecule predict how well it crosses a membrane?
# The data's source is in data/README.md.
#   dmcmc compare configs/permeability.yaml     naive against informed, for two seconds each
#   dmcmc sample configs/permeability.yaml      the answer
seed: 1
target:
  kind: linear_regression
  data: data/permeability.csv.gz
  response: permeability
compare:
  - {name: naive, sampler: {method: naive}}
  - {name: informed, sampler: {method: auto}}
