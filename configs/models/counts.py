"""Poisson counts, with a standard normal prior on the log of their rate."""

import math

initial = [0.0]


def log_joint(theta):
    log_rate = theta[0]
    prior = -0.5 * log_rate**2 - 0.5 * math.log(2 * math.pi)
    terms = (k * log_rate - math.exp(log_rate) - math.lgamma(k + 1) for k in params["counts"])
    return prior + sum(terms)
