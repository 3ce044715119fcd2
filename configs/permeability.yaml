# Which of 1,069 substructures of a molecule predict how well it crosses a membrane?
# The data's source is in data/README.md.
#   dmcmc compare configs/permeability.yaml     naive against informed
#   dmcmc sample configs/permeability.yaml      the answer
seed: 1
target:
  kind: linear_regression
  data: data/permeability.csv.gz
  response: permeability
compare: # Naive gets longer, and a looser standard error than the usual 0.01, so that it converges.
  - {name: naive, sampler: {method: naive}, run: {seconds: 7, mcse: 0.05}}
  - {name: informed, sampler: {method: auto}, run: {seconds: 2}}
