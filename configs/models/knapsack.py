"""Packings of a knapsack, each with weight exp(value / 2)."""

import numpy as np

initial = np.zeros(len(params["values"]), dtype=int)


def log_target(x):
    if np.sum(x * params["weights"]) > params["capacity"]:
        return -np.inf
    return np.sum(x * params["values"]) / 2


def observables(x):
    return {"value": np.sum(x * params["values"]), "weight": np.sum(x * params["weights"])}
