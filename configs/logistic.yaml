# Who voted for Dole in 1996? The data's source is in data/README.md.
#   dmcmc vi configs/logistic.yaml         coefficients, odds ratios and the evidence
#   dmcmc sample configs/logistic.yaml     which predictors belong
#   dmcmc compare configs/logistic.yaml    Bayes factors between the models below
seed: 1
target:
  kind: logistic_regression
  data: data/election.csv
  response: vote
  positive: Dole
  reference: {party: independent}
compare:
  - {name: party, target: {predictors: [party]}}
  - name: placements
    target: {predictors: [party, self_placement, clinton_placement, dole_placement]}
  - {name: everything, target: {}}
