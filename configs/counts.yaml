# On how many days a week do people watch the news? Rate ratios, with a curve in age.
#   dmcmc vi configs/counts.yaml
seed: 1
target:
  kind: count_regression
  data: data/election.csv
  response: tv_news
  predictors: [education, income]
  terms: ["spline(age, 3)"]
