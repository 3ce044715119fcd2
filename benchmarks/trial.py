"""A standing trial of the verdict, on random problems whose answers are known.

    python benchmarks/trial.py [--each N] [--first SEED] [--large] [FAMILY ...]

Each runs on the defaults, but for a limit of one minute and one core. A trial of every family
from the first seed rewrites the table in the docs.
"""

import argparse
import json
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from common import publish
from problems_with_answers import FAMILIES

import dmcmc_cli as dm
from dmcmc_cli.limits import cores

EACH, SECONDS = 88, 60
STANDARD_ERRORS, DIFFERENCE = 5, 0.01  # An estimate is wrong if it is off by both.


def problem_for(family, seed, folder):
    """Those of odd seeds are large."""
    rng = np.random.default_rng([seed, *family.encode()])
    problem = FAMILIES[family](rng, Path(folder), seed % 2 == 1)
    config = json.loads(json.dumps(problem.config, default=lambda number: number.item()))
    return problem._replace(config=config | {"seed": seed})


def attempt(family, seed):
    quiet = warnings.catch_warnings(action="ignore", category=dm.ConvergenceWarning)
    with tempfile.TemporaryDirectory() as folder, quiet:
        problem = problem_for(family, seed, folder)
        result = dm.sample(problem.config | {"run": {"max_seconds": SECONDS, "workers": 1}})
        table = result.table(problem.table)
    keys = zip(*(table[name] for name in table.columns[: len(next(iter(problem.truth), [0]))]))
    column = "mean" if problem.table == "summary" else "probability"
    rows = {tuple(map(str, key)): row for key, row in zip(keys, table[[column, "mcse"]].to_numpy())}
    found = [(*rows.get(tuple(map(str, key)), (0, 0)), p) for key, p in problem.truth.items()]
    n_rows = len(found)
    if problem.log_evidence is not None and result.run.get("log_evidence") is not None:
        found.append((result.log_evidence, result.log_evidence_mcse, problem.log_evidence))
    estimates, mcse, truth = np.reshape(found, (-1, 3)).T
    errors, is_sampled = np.abs(estimates - truth), not result.verdict.startswith("Exact")
    is_judged = is_sampled & result.converged & (np.arange(len(found)) < n_rows)
    is_judged &= (np.abs(truth - 0.5) < 0.45) & (column == "probability")
    is_wrong = (errors > STANDARD_ERRORS * mcse) & (errors > DIFFERENCE)
    return {
        "family": family,
        "seed": seed,
        "sampled": is_sampled,
        "tempered": "temperatures" in result.run,
        "converged": result.converged,
        "wrong": result.converged and is_wrong.any(),
        "judged": is_judged.sum(),
        "covered": (is_judged & (errors <= 2 * mcse)).sum(),
        "seconds": result.seconds["inference"],
        "note": str(np.reshape(found, (-1, 3))[is_wrong][:3].tolist()) + result.verdict,
    }


def summarised(runs):
    sampled = runs[runs["sampled"]]
    return {
        "Problems": len(runs),
        "Sampled": len(sampled),
        "Tempered": runs["tempered"].sum(),
        "Wrong": runs["wrong"].sum(),
        "Not converged": (~runs["converged"]).sum(),
        "Within 2 MCSE, %": 100 * runs["covered"].sum() / (runs["judged"].sum() or np.nan),
        "Median s": sampled["seconds"].median(),
        "Most s": runs["seconds"].max(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", choices=list(FAMILIES))
    parser.add_argument("--each", type=int, default=EACH)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--large", action="store_true", help="leave out the small problems")
    asked = parser.parse_args()
    seeds = [s for s in range(asked.first, asked.first + asked.each) if s % 2 or not asked.large]
    tasks, outcomes = [(f, s) for s in seeds for f in asked.families or FAMILIES], []
    with ProcessPoolExecutor(cores()) as pool:
        for run in pool.map(attempt, *zip(*tasks)):
            outcomes.append(run)
            if run["wrong"] or not run["converged"]:
                print(
                    run["family"],
                    run["seed"],
                    "WRONG" if run["wrong"] else "",
                    run["note"],
                    flush=True,
                )
    runs = pd.DataFrame(outcomes)
    groups = [*runs.groupby("family", sort=False), ("all", runs)]
    rows = [{"Family": name.replace("_", " ")} | summarised(group) for name, group in groups]
    if asked.families or asked.large or asked.first:
        print(pd.DataFrame(rows).round(2).to_string(index=False))
    else:
        publish("trial", rows)
