"""Variable selection beside millipede, and at scale.

Efficiency is the inverse of (variance between seeds, summed over predictors) × (seconds).
"""

import subprocess

import numpy as np
import pandas as pd
from common import SCRATCH, once_compiled, peer, public, publish, run_parts
from problems import autoregressive

import dmcmc_cli as dm

PEER_SECONDS, PEER_SEEDS, OUR_SEEDS = 4, 4, 6


def real(name, response="y", kind="linear", **keys):
    return {"kind": f"{kind}_regression", "data": public(name), "response": response, **keys}


GENOTYPES = real("n3finemapping.csv", "y1", exclude=["y2"])


def as_frame(target):
    path = target["data"]
    frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    y = frame.pop(target["response"])
    frame = frame.drop(columns=target.get("exclude", []))
    return ((frame - frame.mean()) / frame.std()).copy().assign(y=y)


def distinct(target):
    """millipede fails on collinear columns, so both tools go without them."""
    x = as_frame(target).drop(columns="y")
    copies = x.columns[(np.tril(np.abs(np.corrcoef(x.T)), -1) > 0.99).any(axis=1)]
    return target | {"exclude": [*target["exclude"], *copies]}


def inefficiency(pips, seconds):
    return np.var(pips, axis=0, ddof=1).sum() * np.mean(seconds)


def against_millipede(name, target, goal):
    kind, frame = target["kind"].split("_")[0], as_frame(target)
    if kind == "linear":  # millipede's g-prior covers the intercept, where ours is flat.
        frame["y"] -= frame["y"].mean()
    frame.to_csv(SCRATCH / "frame.csv", index=False)
    try:
        theirs = peer("run_millipede.py", SCRATCH / "frame.csv", kind, PEER_SECONDS, PEER_SEEDS, 10)
    except subprocess.CalledProcessError:
        return {"Problem": f"{name}: millipede fails"}
    prior = {"inclusion": {"expected": 10}} | ({"sd": 2} if kind == "logistic" else {})
    runs = [
        dm.sample({"seed": seed, "target": target | {"prior": prior}}) for seed in range(OUR_SEEDS)
    ]
    pips = [run.inclusion["probability"] for run in runs]
    seconds = [run.seconds["inference"] for run in runs]
    return {
        "Problem": name,
        "millipede: s": np.mean(theirs["seconds"]),
        "its gap between seeds": np.abs(np.subtract(*theirs["pips"][:2])).max(),
        "dmcmc: s": np.mean(seconds),
        "our gap": np.abs(pips[0] - pips[1]).max(),
        "gap between tools": np.abs(np.mean(pips, axis=0) - np.mean(theirs["pips"], axis=0)).max(),
        "Ratio": inefficiency(theirs["pips"], theirs["seconds"]) / inefficiency(pips, seconds),
        "Goal": goal,
    }


def on_defaults(name, target):
    run = once_compiled("sample", {"seed": 1, "target": target})
    return {
        "Problem": name,
        "Converged": run["converged"],
        "Seconds": run["wall"],
        "Peak MB": run["megabytes"],
    }


def beside_peer():
    for kind in ("linear", "logistic"):  # Compiles.
        dm.sample({"target": autoregressive(100, 20, kind)})
    rows = [
        against_millipede("Linear, p = 1,000", autoregressive(500, 1000), 500),
        against_millipede("Linear, p = 5,000", autoregressive(500, 5000), 1000),
        against_millipede("Logistic, p = 200", autoregressive(1000, 200, "logistic"), 500),
        against_millipede("Genotypes, without near copies", distinct(GENOTYPES), np.nan),
        against_millipede("Riboflavin, 71 × 4,088", real("riboflavin.csv"), np.nan),
    ]
    publish("selection", rows)


def scale():
    problems = {
        "Genotypes, 574 × 1,001": lambda: GENOTYPES,
        "Riboflavin, 71 × 4,088": lambda: real("riboflavin.csv"),
        "Breast cancer, logistic, 569 × 30": lambda: real("cancer.csv", kind="logistic"),
        "Linear, 2,000 × 50,000": lambda: autoregressive(2000, 50_000),
        "Linear, 1,000,000 × 100": lambda: autoregressive(10**6, 100),
        "Logistic, 2,000 × 50,000": lambda: autoregressive(2000, 50_000, "logistic"),
        "Logistic, 1,000,000 × 100": lambda: autoregressive(10**6, 100, "logistic"),
    }
    publish("selection-scale", [on_defaults(name, make()) for name, make in problems.items()])


if __name__ == "__main__":
    run_parts(beside_peer, scale)
