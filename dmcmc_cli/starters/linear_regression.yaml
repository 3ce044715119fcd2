# Which predictors belong? Run: dmcmc sample THIS_FILE
target:
  kind: linear_regression
  data: $data
  response: $response   # check this
  exclude: $exclude   # every other column is a predictor
  # terms: ["age*sex", "log(income)", "spline(bmi, 4)"]   # interactions and curves, in quotes
  always: []               # in every model
  categorical: []          # numbers that are labels; text columns are categorical already
  # reference: {arm: placebo}   # the level that others are compared with; by default the commonest
  missing: $missing   # error, or drop the rows with a blank
  # prior: {g: zellner_siow, inclusion: {expected: 3}, max_size: 10}

# With no budget, a run goes on until its answers are precise.
# run: {mcse: 0.01, ess: 1000, max_seconds: 600}
