"""Bayesian record linkage: one-to-one matchings between the records of two files."""
