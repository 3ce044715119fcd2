"""Variational fits beside NumPyro and BlackJAX, and at scale. `tune` finds the peers' settings."""

import sys
import time

import numpy as np
import pandas as pd
from common import SCRATCH, command, median_of, peer, public, publish, run_parts
from problems import autoregressive
from threadpoolctl import threadpool_limits

from dmcmc_cli.config import load_config
from dmcmc_cli.inference.variational.natural import fit_natural
from dmcmc_cli.inference.variational.settings import ViSettings
from dmcmc_cli.models.build import build_posterior

# Learning rate, particles and steps: the cheapest that `tune` found to reach 0.1 nat. On the
# large problem BlackJAX borrows NumPyro's. A peer that misses is timed all the same, and marked.
TUNED = {
    "Pima": {"numpyro": (0.26, 1, 252), "blackjax": (0.0867, 16, 112)},
    "Breast cancer": {"numpyro": (0.0838, 16, 1912), "blackjax": (0.00838, 16, 4302)},
    "100,000 × 50": {"numpyro": (0.00632, 16, 1912), "blackjax": (0.00632, 16, 1912)},
}


def logistic(path, sd):
    prior = {"sd": sd, "intercept_sd": sd}
    return {"kind": "logistic_regression", "data": path, "response": "y", "prior": prior}


def problems():
    pd.read_csv(public("pima.csv"))[["y", "npreg", "glu", "bmi", "ped"]].to_csv(
        SCRATCH / "pima.csv", index=False
    )
    large = autoregressive(100_000, 50, "logistic", rho=0.5, suffix="csv")["data"]
    return {
        "Pima": logistic(SCRATCH / "pima.csv", 10),
        "Breast cancer": logistic(public("cancer.csv"), 2.5),
        "100,000 × 50": logistic(large, 2.5),
    }


def our_fit(target, tolerance):
    """Seconds and ELBO."""
    posterior = build_posterior(load_config({"target": target}).settings.target)
    settings, seconds = ViSettings(tolerance=tolerance), []
    with threadpool_limits(1, "blas"):
        while sum(seconds) < 1:
            start = time.perf_counter()
            fit = fit_natural(posterior, settings)
            seconds.append(time.perf_counter() - start)
    return np.median(seconds), fit.trace[-1]


def against_peers(name, target):
    runs = {
        tool: [
            peer("run_jax.py", tool, target["data"], target["prior"]["sd"], *settings)
            for _ in range(1 if "×" in name else 3)
        ]
        for tool, settings in TUNED[name].items()
    }
    fits = {tool: np.median([run["fit"] for run in done]) for tool, done in runs.items()}
    wholes = {
        tool: np.median([r["process"] - r["extra"] for r in done]) for tool, done in runs.items()
    }
    (tight, best), (loose, rough) = our_fit(target, None), our_fit(target, 0.1)
    assert rough > best - 0.1
    whole = median_of(3, lambda: command("vi", {"target": target})["wall"])
    row = {"Problem": name}
    for tool, done in runs.items():
        short = f" ({best - done[0]['elbo']:.2g} nat short)" * bool(done[0]["elbo"] < best - 0.1)
        row[f"{tool}: process s, fit ms"] = f"{wholes[tool]:.1f}, {1e3 * fits[tool]:,.1f}{short}"
    return row | {
        "dmcmc: process s": whole,
        "fit ms, to 0.1 nat": 1e3 * loose,
        "fit ms, by default": 1e3 * tight,
        "Fit ratio": min(fits.values()) / loose,
        "Process ratio": min(wholes.values()) / whole,
    }


def at_scale(n, d):
    run = command("vi", {"seed": 1, "target": autoregressive(n, d, "logistic", rho=0.5)})
    row = {
        "Rows × columns": f"{n:,} × {d:,}",
        "Converged": run["converged"],
        "Seconds": run["wall"],
    }
    row |= {"Peak MB": run["megabytes"], "Data MB": 8e-6 * n * d}
    return row | {"Evidence MCSE": run["log_evidence_mcse"], "Pareto k": run["pareto_k"]}


def tune():
    for name, target in problems().items():
        data, best = (target["data"], target["prior"]["sd"]), our_fit(target, None)[1]
        for tool in TUNED[name]:
            print(name, tool, peer("run_jax.py", tool, *data, "tune", best))


def beside_peers():
    publish("vi", [against_peers(name, target) for name, target in problems().items()])


def scale():
    publish("vi-scale", [at_scale(10**6, 100), at_scale(10_000, 1000)])


if __name__ == "__main__":
    tune() if sys.argv[1:] == ["tune"] else run_parts(beside_peers, scale)
