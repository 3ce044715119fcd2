"""Record linkage beside Splink, on a real survey, and at scale."""

import sys

import numpy as np
import pandas as pd
from common import SCRATCH, command, peer, public, publish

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


def measured(name, target, n_true, splink=False):
    run = command("sample", {"seed": 1, "target": target})
    links = dm.load(run["out"]).links
    row = {
        "Problem": name,
        "Converged": run["converged"],
        "Seconds": run["wall"],
        "Peak MB": run["megabytes"],
    }
    row["F1"] = f1(*(links.loc[links["linked"], side] for side in ("left", "right")), n_true)
    row["Splink's F1"] = np.nan
    if splink:
        row["Splink's F1"] = f1(
            *zip(*peer("run_splink.py", target["left"], target["right"])["pairs"]), n_true
        )
    row["Bound on pruned links"] = run["pruned_links_bound"]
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


def main(parts=("files", "compare")):
    left, right = (pd.read_csv(public(f"febrl4{s}.csv"), dtype=str) for s in "ab")
    left, right = (
        frame.iloc[np.argsort(entity(frame["rec_id"]).astype(int))] for frame in (left, right)
    )
    if "files" in parts:
        dm.sample({"target": saved(left[:500], right[:500])})  # Compiles.
        whole = measured("FEBRL 4", saved(left, right), 5000, splink=True)[0]
        half, links = measured(
            "FEBRL 4, half unmatched", saved(left[:3333], right[1667:]), 1666, splink=True
        )
        bins = links.groupby(
            pd.cut(links["probability"], [0, 0.1, 0.5, 0.9, 0.99, 1.01]).astype(str)
        )
        columns = {
            "Pairs": ("true", "size"),
            "Expected true": ("probability", "sum"),
            "True": ("true", "sum"),
        }
        publish("calibration", bins.agg(**columns).rename_axis("Probability").reset_index())
        italy = measured("Italian survey, 20 regions", survey(block_on=["IREG"]), 7453)[0]
        large = measured(
            "100,000 records, 100 blocks",
            saved(*population(left, right), block_on=["district"]),
            50_000,
        )
        publish("linkage", [whole, half, italy, large[0]])
    if "compare" in parts:
        frames = (pd.read_csv(survey()[side], dtype=str) for side in ("left", "right"))
        region = saved(
            *(frame[frame["IREG"] == "3"] for frame in frames),
            id="id",
            model="hit_miss",
            fields=SURVEY,
        )
        table = dm.compare({"seed": 1, "target": region}).compare
        publish(
            "linkage-compare",
            table[["name", "acceptance_rate", "steps_per_second", "ess_per_second", "speedup"]],
        )


if __name__ == "__main__":
    main(*filter(None, [sys.argv[1:]]))
