"""Regression, by likelihood: a family, a design, and what is done with the two."""
