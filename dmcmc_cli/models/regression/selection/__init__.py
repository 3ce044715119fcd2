"""Variable selection: a posterior over which predictors are in."""
