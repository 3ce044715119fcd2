"""Linkage and de-duplication beside Splink, from `init`'s own configs; and at scale."""

import subprocess
from functools import partial

import linkage_files as files
import numpy as np
import pandas as pd
import yaml
from common import DMCMC, SCRATCH, command, once_compiled, peer, publish, run_parts
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import dmcmc_cli as dm

BANDS = [0.01, 0.1, 0.5, 0.9, 0.99, 1]
# Each problem's files, and Splink's model for them.
PROBLEMS = {name: (partial(files.one_file, *keys), name) for name, keys in files.ONE_FILE.items()}
PROBLEMS |= {
    "Transactions, a fifth": (partial(files.transactions, 0.2), "transactions"),
    "Transactions, all": (partial(files.transactions, 1), "transactions"),
    "Abt–Buy": (files.products, None),
    "FEBRL 4": (files.febrl, "febrl"),
    "FEBRL 4, half unmatched": (partial(files.febrl, half_unmatched=True), "febrl"),
}
FIRST_LOOKS = {"historical_50k": 4, "Transactions, all": 15}  # seconds


def starter(known, **keys):
    kind = "deduplication" if len(known.paths) == 1 else "record_linkage"
    words = [*DMCMC, "init", kind, *(word for path in known.paths for word in ("--data", path))]
    return (
        yaml.safe_load(subprocess.run(words, capture_output=True, check=True).stdout)["target"]
        | keys
    )


def n_pairs(*labels):
    """That agree on all of them."""
    counts = pd.DataFrame(dict(enumerate(labels))).value_counts()
    return int((counts * (counts - 1) // 2).sum())


def n_true(known):
    first, *other = known.entities
    return int(np.isin(first, other[0]).sum()) if other else n_pairs(first)


def are_true(known, left, right):
    return known.entities[0][np.asarray(left, int)] == known.entities[-1][np.asarray(right, int)]


def splinks_best(known, model):
    """Its F1 at its best threshold, one-to-one for two files, and clustered if that helps one."""
    seconds = peer("run_splink.py", model, out := SCRATCH / "splink", *known.paths)["process"]
    pairs = pd.read_parquet(out).sort_values("match_weight", ascending=False)
    if len(known.paths) == 2:
        taken, kept = set(), []
        for place, (left, right) in enumerate(zip(pairs["row_id_l"], pairs["row_id_r"])):
            if taken.isdisjoint(ends := {left, ~right}):
                taken |= ends
                kept.append(place)
        pairs = pairs.iloc[kept]
    left, right, weights = pairs.to_numpy().T
    hits, total = are_true(known, left, right).cumsum(), n_true(known)
    scores = list(2 * hits / (np.arange(len(hits)) + 1 + total))
    for least in range(-4, 14) if len(known.paths) == 1 else ():
        ends, n = np.array([left, right], int)[:, weights > least], len(known.entities[0])
        labels = connected_components(coo_array((np.ones(ends.shape[1]), ends), (n, n)), False)[1]
        scores.append(2 * n_pairs(labels, known.entities[0]) / (n_pairs(labels) + total))
    return {"Splink's F1": max(scores), "its seconds": seconds}


def measured(name, known, budget=None, **keys):
    run = once_compiled("sample", {"seed": 1, "target": starter(known, **keys), "run": budget})
    result, truth = dm.load(run["out"]), n_true(known)
    links = result.links.assign(true=lambda d: are_true(known, d["left"], d["right"]))
    count = result.summary.iloc[0]
    row = {
        "Problem": name,
        "Converged": run["converged"],
        "Seconds": run["wall"],
        "Peak MB": run["megabytes"],
        "Entities or links": f"{count['mean']:,.0f} ± {count['sd']:.0f}",
        "Truly": truth if len(known.paths) == 2 else len(set(known.entities[0])),
        "F1": 2 * links.query("linked")["true"].sum() / (links["linked"].sum() + truth or np.nan),
    }
    bands = {"Problem": name}
    for band, own in links.groupby(pd.cut(links["probability"], BANDS), observed=False):
        said = f"{own['true'].sum():,} for {own['probability'].sum():,.0f} of {len(own):,}"
        bands[f"{band.left:g} to {band.right:g}"] = said
    return row, bands


def accuracy():
    rows, bands = [], []
    for name, (make, model) in PROBLEMS.items():
        row, own = measured(name, known := make())
        rows.append(row | (splinks_best(known, model) if model else {}))
        bands.append(own)
        if seconds := FIRST_LOOKS.get(name):
            again = f"The same, with `seconds: {seconds}`"
            rows.append(measured(again, known, {"seconds": seconds})[0])
    publish("linkage", rows)
    publish("calibration", bands)


def others():
    rows = [
        measured(f"{name}, one record an entity", files.one_file(*keys, only_firsts=True))[0]
        for name, keys in files.ONE_FILE.items()
    ]
    rows.append(measured("Italian survey, blocked by region", files.survey(), block_on=["IREG"])[0])
    rows += [measured(f"{n:,} synthetic records", files.population(n))[0] for n in (10**5, 10**6)]
    publish("linkage-others", rows)


def compare():
    region = starter(files.survey(region="3"), model="hit_miss", distortion=0.001)
    region["fields"] = list(region["fields"])
    variants = [{"name": m, "sampler": {"method": m}} for m in ("naive", "informed", "auto")]
    config = {"seed": 1, "target": region, "compare": variants, "run": {"seconds": 3}}
    table = dm.load(command("compare", config)["out"])
    publish("linkage-compare", table.compare.drop(columns=["ess_per_step", "speedup"]))


if __name__ == "__main__":
    run_parts(accuracy, others, compare)
