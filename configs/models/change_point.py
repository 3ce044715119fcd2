"""Yearly counts whose Poisson rate changes once. Each rate has an exponential prior of mean 1."""

from pathlib import Path

import numpy as np

years, counts = np.loadtxt(Path(__file__).parent / "../data/coal.csv", delimiter=",", skiprows=1).T

names = ["last_early_year"]
continuous = {"log_early": 0.0, "log_late": 0.0}


def log_target(x, theta):
    is_early = years <= x[0]
    events = np.array([counts[is_early].sum(), counts[~is_early].sum()])
    spans = np.array([is_early.sum(), (~is_early).sum()])
    rates = np.exp(theta)
    log_prior = theta - rates  # The first term is the Jacobian of the log.
    return (events * theta - spans * rates + log_prior).sum()


def observables(x, theta):
    return {"year": float(x[0]), "early": np.exp(theta[0]), "late": np.exp(theta[1])}
