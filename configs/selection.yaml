# Which measurements predict the progression of diabetes? The data's source is in data/README.md.
#   dmcmc sample configs/selection.yaml
#   dmcmc exact configs/selection.yaml     all 1,024 models
seed: 1
target:
  kind: linear_regression
  data: data/diabetes.csv
  response: progression
  prior:
    g: 442                 # the default is the number of rows; or zellner_siow
    inclusion: 0.5         # or {beta: [1, 1]}, the default; or {expected: 3}
neighborhood: flip         # or flip_swap
