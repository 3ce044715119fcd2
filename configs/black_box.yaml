# Classic black-box variational inference: score-function gradients, control variates, AdaGrad.
#   dmcmc vi configs/black_box.yaml
seed: 1
target:
  kind: logistic_regression
  data: data/election.csv
  response: vote
  positive: Dole
  predictors: [self_placement, age]
  prior: {sd: 1, intercept_sd: 1}
vi:
  method: score
  optimizer: adagrad       # the default, natural, is far more reliable
  family: diagonal
