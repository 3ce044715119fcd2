# Coefficients and odds ratios:  dmcmc vi THIS_FILE
# Which predictors belong:       dmcmc sample THIS_FILE
target:
  kind: logistic_regression
  data: $data
  response: $response   # check this
  positive: null   # the value that is the event; 1, yes and true need not be named
  exclude: $exclude   # every other column is a predictor
  categorical: []          # numbers that are labels; text columns are categorical already
  # reference: {arm: placebo}   # the level that others are compared with; by default the commonest
  missing: $missing   # error, or drop the rows with a blank
  # terms: ["age*sex", "log(income)", "spline(bmi, 4)"]   # interactions and curves, in quotes
  # prior: {sd: auto}      # shrink the effects as far as the data suggest
