# Coefficients and odds ratios:  dmcmc vi THIS_FILE
# Which predictors belong:       dmcmc sample THIS_FILE
target:
  kind: logistic_regression
  data: $data
  response: $response   # check this
  positive: null   # the value that is the event; 1, yes and true need not be named
  exclude: $exclude   # every other column is a predictor
  categorical: []          # numbers that are labels; text columns are categorical already
  missing: $missing   # error, or drop the rows with a blank
  prior:
    sd: 2.5                # of the log odds ratio, for a change of one sd in a predictor
