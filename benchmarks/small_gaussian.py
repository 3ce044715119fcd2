"""The informed step against a plain numpy/scipy version."""

import time

import numpy as np
from common import SCRATCH, median_of, publish, wall
from problems import GAUSSIAN
from scipy.special import log_expit, logsumexp

import dmcmc_cli as dm

MODEL = """
initial = 0
def log_target(x): return -(x / 3) ** 2 if abs(x) <= 7 else -float("inf")
def neighbors(x): return x - 1, x + 1
"""


def plain_step_seconds(steps=3000):
    def weigh(x):
        near = x + np.array([-1, 1])
        log_weights = log_expit(np.where(np.abs(near) <= 7, (x**2 - near**2) / 9, -np.inf))
        return near, log_weights, logsumexp(log_weights)

    rng, here, start = np.random.default_rng(0), weigh(0), time.perf_counter()
    for _ in range(steps):
        near, log_weights, log_z = here
        there = weigh(rng.choice(near, p=np.exp(log_weights - log_z)))
        if np.log(rng.random()) < log_z - there[2]:
            here = there
    return (time.perf_counter() - start) / steps


def our_step_seconds(target, steps):
    run = {"chains": 1, "steps": steps, "workers": 1, "warmup": 0}
    result = dm.sample({"target": target, "sampler": {"method": "informed"}, "run": run})
    return result.seconds["sampling"] / steps


def in_file():
    (SCRATCH / "model.py").write_text(MODEL)
    return {"kind": "python", "file": SCRATCH / "model.py"}


def main():
    rounds = np.array(
        [
            (
                plain_step_seconds(),
                our_step_seconds(in_file(), 50_000),
                our_step_seconds(GAUSSIAN, 5 * 10**6),
            )
            for _ in range(7)
        ]
    )
    names = ["numpy and scipy", "dmcmc, model in plain Python", "dmcmc, compiled"]
    table = {"Informed step": names, "ns a step": 1e9 * np.median(rounds, axis=0)}
    publish("step", table | {"Times faster": np.median(rounds[:, :1] / rounds, axis=0)})
    publish("help", [{"`dmcmc --help`, seconds": median_of(9, lambda: wall("--help"))}])


if __name__ == "__main__":
    main()
