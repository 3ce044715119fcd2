"""Variable selection beside BoomSpikeSlab, over many seeds, and at scale.

Efficiency is the inverse of (variance between seeds, summed over predictors) × (seconds).
"""

import numpy as np
import pandas as pd
from common import SCRATCH, once_compiled, peer, public, publish, run_parts
from problems import autoregressive

import dmcmc_cli as dm

PEER_SECONDS, SEEDS, TAIL_SEEDS = 3, 5, 10
MIXED = 0.1  # a gap between seeds, beyond which a ratio is an extrapolation


def real(name, response="y", kind="linear", **keys):
    return {"kind": f"{kind}_regression", "data": public(name), "response": response, **keys}


GENOTYPES = real("n3finemapping.csv", "y1", exclude=["y2"])
HARD = {
    "Breast cancer, logistic, 569 × 30": real("cancer.csv", kind="logistic"),
    "Riboflavin, 71 × 4,088": real("riboflavin.csv"),
    "Colon cancer, logistic, 62 × 2,000": real("alon.csv.gz", kind="logistic"),
    "Leukaemia, logistic, 38 × 7,129": real("golub_train.csv.gz", kind="logistic", positive="AML"),
}


def as_frame(target):
    path = target["data"]
    frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    y = frame.pop(target["response"])
    frame = frame.drop(columns=target.get("exclude", []))
    return ((frame - frame.mean()) / frame.std()).copy().assign(y=y)


def inefficiency(pips, seconds):
    return np.var(pips, axis=0, ddof=1).sum() * np.mean(seconds)


def against_boom(name, target, expected):
    """Each tool has one core."""
    kind, frame = target["kind"].split("_")[0], as_frame(target)
    frame.to_csv(SCRATCH / "frame.csv", index=False)
    chance = expected / (frame.shape[1] - 1)
    theirs = peer("run_boom.R", SCRATCH / "frame.csv", kind, PEER_SECONDS, SEEDS, chance)
    config = {"target": target | {"prior": {"inclusion": chance}}, "run": {"workers": 1}}
    runs = [dm.sample(config | {"seed": seed}) for seed in range(SEEDS)]
    pips = [run.inclusion["probability"] for run in runs]
    seconds = [run.seconds["inference"] for run in runs]
    gap = np.abs(np.subtract(*theirs["pips"][:2])).max()
    return {
        "Problem": name,
        "BoomSpikeSlab: s": np.mean(theirs["seconds"]),
        "its gap between seeds": gap,
        "dmcmc: s": np.mean(seconds),
        "our gap": np.abs(pips[0] - pips[1]).max(),
        "gap between tools": np.abs(np.mean(pips, axis=0) - np.mean(theirs["pips"], axis=0)).max(),
        "Ratio": inefficiency(theirs["pips"], theirs["seconds"]) / inefficiency(pips, seconds),
        "Extrapolated": gap > MIXED,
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
        against_boom("Growth, 72 × 41", real("fls_growth.csv"), 7),
        against_boom("Breast cancer, logistic, 569 × 30", real("cancer.csv", kind="logistic"), 7),
        against_boom("Synthetic, 500 × 1,000", autoregressive(500, 1000), 10),
    ]
    publish("selection", rows)


def tails():
    rows = []
    for name, target in HARD.items():
        runs = [dm.sample({"seed": seed + 1, "target": target}) for seed in range(TAIL_SEEDS)]
        seconds = [run.seconds["inference"] for run in runs]
        row = {"Problem": name, "Converged": f"{sum(r.converged for r in runs)} of {TAIL_SEEDS}"}
        rows.append(
            row | {"Least s": min(seconds), "Median": np.median(seconds), "Most": max(seconds)}
        )
    publish("tails", rows)


def scale():
    problems = {
        "Genotypes, 574 × 1,001": lambda: GENOTYPES,
        "Linear, 2,000 × 50,000": lambda: autoregressive(2000, 50_000),
        "Linear, 1,000,000 × 100": lambda: autoregressive(10**6, 100),
        "Logistic, 2,000 × 50,000": lambda: autoregressive(2000, 50_000, "logistic"),
        "Logistic, 1,000,000 × 100": lambda: autoregressive(10**6, 100, "logistic"),
    }
    publish("selection-scale", [on_defaults(name, make()) for name, make in problems.items()])


if __name__ == "__main__":
    run_parts(beside_peer, tails, scale)
