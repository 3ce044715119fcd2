"""A neural energy: a restricted Boltzmann machine, with its hidden units summed out."""

import numpy as np

rng = np.random.default_rng(0)  # Trained weights would be loaded here instead.
weights = rng.normal(0, 0.08, (params["visible"], params["hidden"]))
bias, hidden_bias = rng.normal(size=params["visible"]), rng.normal(size=params["hidden"])

initial = np.zeros(params["visible"], dtype=int)


def log_target(x):
    return x @ bias + np.logaddexp(0, hidden_bias + x @ weights).sum(axis=-1)


def gradient(x):
    return bias + weights @ (1 / (1 + np.exp(-hidden_bias - x @ weights)))
