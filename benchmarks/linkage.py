"""Record linkage beside Splink, on a real survey, and at scale."""

import numpy as np
import pandas as pd
from common import SCRATCH, command, peer, public, publish, run_parts

import dmcmc_cli as dm

FIELDS = {"given_name": "name", "surname": "name", "date_of_birth": "edit", "state": "exact"}
SURVEY = ["PARENT", "SEX", "ANASC", "NASCREG", "CIT", "ACOM4C", "STUDIO", "Q", "QUAL", "SETT"]


def entity(ids):
    return pd.Series(ids).astype(str).str.extract(r"(\d+)")[0].to_numpy()


def f1(left, right, n_true):
    return 2 * (entity(left) == entity(right)).sum() / (len(left) + n_true)


def saved(left, right, **keys):
    paths = {"left": SCRATCH / "left.csv", "right": SCRATCH / "right.csv"}
    for frame, path in zip((left, right), paths.values()):
        frame.to_csv(path, index=False)
    return {"kind": "record_linkage", "id": "rec_id", "fields": FIELDS} | paths | keys


def measured(name, target, n_true, seeds=3):
    runs = [command("sample", {"seed": seed, "target": target}) for seed in range(seeds)]
    run = max(runs, key=lambda run: run["wall"])
    links = dm.load(run["out"]).links
    row = {
        "Problem": name,
        "Converged": all(run["converged"] for run in runs),
        "Seconds": run["wall"],
        "Peak MB": run["megabytes"],
        "Bound on pruned links": run["pruned_links_bound"],
        "F1": f1(*(links.loc[links["linked"], side] for side in ("left", "right")), n_true),
    }
    if "block_on" not in target:
        files = target["left"], target["right"]
        found = [peer("run_splink.py", names, *files) for names in ("apart", "together")]
        best = max((f1(*zip(*one["pairs"]), n_true), one["process"]) for one in found)
        row["Splink's F1"], row["its seconds"] = best
    return row, links.assign(true=entity(links["left"]) == entity(links["right"]))


def population(left, right, n=100_000):
    """Half-overlapping files with FEBRL's values and errors, each field drawn on its own."""
    rng, files = np.random.default_rng(0), [{}, {}]
    for field in FIELDS:
        picks = rng.integers(len(left), size=3 * n // 2)
        files[0][field], files[1][field] = (
            left[field].to_numpy()[picks],
            right[field].to_numpy()[picks],
        )
    shared = {"rec_id": np.arange(3 * n // 2), "district": rng.integers(100, size=3 * n // 2)}
    return pd.DataFrame(files[0] | shared)[:n], pd.DataFrame(files[1] | shared)[n // 2 :]


def survey(**keys):
    files = {"left": public("shiw_2008.csv"), "right": public("shiw_2010.csv")}
    return (
        {"kind": "record_linkage", "id": "id", "model": "hit_miss", "fields": SURVEY} | files | keys
    )


def febrl():
    frames = (pd.read_csv(public(f"febrl4{side}.csv"), dtype=str) for side in "ab")
    return [frame.iloc[np.argsort(entity(frame["rec_id"]).astype(int))] for frame in frames]


def files():
    left, right = febrl()
    dm.sample({"target": saved(left[:500], right[:500])})  # Compiles.
    whole, _ = measured("FEBRL 4", saved(left, right), 5000)
    half, links = measured("FEBRL 4, half unmatched", saved(left[:3333], right[1667:]), 1666)
    bins = links.groupby(pd.cut(links["probability"], [0, 0.1, 0.5, 0.9, 0.99, 1]).astype(str))
    columns = {
        "Pairs": ("true", "size"),
        "Expected true": ("probability", "sum"),
        "True": ("true", "sum"),
    }
    publish("calibration", bins.agg(**columns).rename_axis("Probability").reset_index())
    italy, _ = measured("Italian survey, 20 regions", survey(block_on=["IREG"]), 7453)
    blocked = saved(*population(left, right), block_on=["district"])
    large, _ = measured("100,000 records, 100 blocks", blocked, 50_000, seeds=1)
    publish("linkage", [whole, half, italy, large])


def compare():
    frames = (pd.read_csv(survey()[side], dtype=str) for side in ("left", "right"))
    region = saved(*(f[f["IREG"] == "3"] for f in frames), id="id", model="hit_miss", fields=SURVEY)
    variants = [
        {
            "name": f"{method}, {pairs}",
            "target": {"prune": prune},
            "sampler": {"method": method},
            "run": {"seconds": 3 if prune else seconds},
        }
        for pairs, prune in (("every pair", 0), ("pruned", 0.001))
        for method, seconds in (("naive", 45), ("informed", 15), ("auto", 10))
    ]
    table = dm.load(command("compare", {"seed": 1, "target": region, "compare": variants})["out"])
    publish("linkage-compare", table.compare.drop(columns="ess_per_step"))


if __name__ == "__main__":
    run_parts(files, compare)
