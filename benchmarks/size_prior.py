"""Priors on a model's size, judged by how well inclusion probabilities tell the true predictors."""

import warnings

import numpy as np
import pandas as pd
from common import publish

import dmcmc_cli as dm

# Each is Beta(1, b), with b from n and p.
RULES = {
    "1": lambda n, p: 1,
    "p": lambda n, p: p,
    "1, or p once p ≥ n/2": lambda n, p: p if p >= n / 2 else 1,
    "1 + 10p/n": lambda n, p: 1 + 10 * p / n,
    "1 + p²/(n + p)": lambda n, p: 1 + p * p / (n + p),
    "1 + p²/(4n + p)": lambda n, p: 1 + p * p / (4 * n + p),
    "1 + p²/(16n + p)": lambda n, p: 1 + p * p / (16 * n + p),
}
SHAPES = [(20, 15), (30, 30), (50, 10), (50, 45), (72, 35), (72, 41), (50, 200), (200, 20),
          (200, 90), (200, 110), (200, 1000), (1000, 30), (1000, 200)]  # fmt: skip
REPEATS = 8


def simulated(n, p, size, rng):
    """Correlated columns. An effect is normal, and typically four standard errors."""
    x = rng.normal(size=(n, p)) + 0.6 * rng.normal(size=(n, 1))
    is_true = rng.permutation(p) < size
    y = x @ (is_true * rng.normal(0, 5 / n**0.5, p)) + rng.normal(size=n)
    return pd.DataFrame(x).add_prefix("x").assign(y=y), is_true


def trials():
    rng = np.random.default_rng(0)
    for n, p in SHAPES:
        for size in (0, 2, min(p // 4, n // 8), min(p // 2, n // 4)) * REPEATS:
            data, is_true = simulated(n, p, size, rng)
            for name, rule in RULES.items():
                target = {"kind": "linear_regression", "data": data, "response": "y"}
                target["prior"] = {"inclusion": {"beta": [1, rule(n, p)]}}
                run = dm.sample({"seed": 1, "target": target, "run": {"steps": 3000}})
                yield name, size, run.inclusion["probability"].to_numpy(), is_true, min(p, n - 1)


def judged(name, runs):
    chances, truths = (np.concatenate([run[i] for run in runs]) for i in (2, 3))
    row = {"b": name, "Squared error a data set": ((chances - truths) ** 2).sum() / len(runs)}
    for low, high in ((0.1, 0.5), (0.5, 0.9), (0.9, 1.0)):
        band = (low < chances) & (chances <= high)
        row[f"Said, true: {low}–{high}"] = f"{chances[band].mean():.2f}, {truths[band].mean():.2f}"
    filled = [run[2].sum() / run[4] for run in runs if run[1] == 0]
    return row | {"Fullest model on noise": f"{max(filled):.0%}"}


if __name__ == "__main__":
    warnings.simplefilter("ignore", dm.ConvergenceWarning)
    runs = list(trials())
    publish("size-prior", [judged(name, [r for r in runs if r[0] == name]) for name in RULES])
