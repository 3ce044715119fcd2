# Coefficients and rate ratios:  dmcmc vi THIS_FILE
# Which predictors belong:       dmcmc sample THIS_FILE
target:
  kind: count_regression
  data: $data
  response: $response   # check this
  exposure: null           # a column of time at risk, or of population, that each count is out of
  exclude: $exclude   # every other column is a predictor
  categorical: []          # numbers that are labels; text columns are categorical already
  # reference: {arm: placebo}   # the level that others are compared with; by default the commonest
  missing: $missing   # error, or drop the rows with a blank
  # terms: ["age*sex", "log(income)", "spline(bmi, 4)"]   # interactions and curves, in quotes
  distribution: negative_binomial   # or poisson, if the counts vary no more than their mean
