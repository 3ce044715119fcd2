"""Linear and logistic regression: which predictors belong, and logistic coefficients."""
