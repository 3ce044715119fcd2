"""Fine-mapping beside susieR, on loci simulated from real genotypes; and at scale."""

import os
import shutil
import warnings

import numpy as np
import pandas as pd
from common import SCRATCH, once_compiled, peer, public, publish, run_parts
from scipy.signal import lfilter

import dmcmc_cli as dm

LOCI, STUDY = int(os.environ.get("DMCMC_LOCI", 300)), 400_000
FIRST_SEED = 5000  # Lower ones served to build the model.
# The people in the panel, the number that is declared, and how far their ancestry is shifted.
SCENARIOS = {
    "In sample": (None, "in_sample", 0),
    "A panel of 500": (500, 500, 0),
    "A panel of 150, declared as 500": (150, 500, 0),
    "A panel of 500, declared as the study's own": (500, "in_sample", 0),
    "A panel of 500, of a related ancestry": (500, 500, 0.7),
    "A panel of 500, of a distant ancestry": (500, 500, 1.5),
}


def unit(columns):
    centred = columns - columns.mean(axis=0)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)


def simulated(genotypes, scenario, seed):
    """z, the LD, n, and up to four causal variants. In half of the loci some are strong."""
    size, _, shift = SCENARIOS[scenario]
    rng, x, people = np.random.default_rng([seed, 2027]), unit(genotypes), len(genotypes)
    causal = rng.choice(x.shape[1], seed % 5, replace=False)
    is_strong = (np.arange(len(causal)) % 2 == 0) & bool(seed // 5 % 2)
    ranges = np.log(np.where(is_strong[:, None], [7, 40 if size else 15], [3, 7]))
    effects = np.exp(rng.uniform(*ranges.T)) * rng.choice([-1, 1], len(causal))
    y = x[:, causal] @ effects + rng.normal(size=people)
    if size is None:
        r = x.T @ unit(y)
        return r * np.sqrt((people - 2) / (1 - r * r)), x.T @ x, people, causal
    # Another ancestry is mimicked by drawing people unevenly along the first principal component.
    component = np.linalg.eigh(x @ x.T)[1][:, -1] if shift else np.zeros(people)
    odds = np.exp(shift * people**0.5 * component)
    panel = unit(genotypes[rng.choice(people, size, p=odds / odds.sum())])
    ld = panel.T @ panel
    np.fill_diagonal(ld, 1.0)
    return x.T @ y, ld, STUDY, causal


def written(genotypes, scenario, seeds, as_text=False):
    """The folder, a target for all the loci, and the causal variants of each."""
    shutil.rmtree(folder := SCRATCH / "loci", ignore_errors=True)
    folder.mkdir()
    truths = []
    for i, seed in enumerate(seeds):
        z, ld, n, causal = simulated(genotypes, scenario, seed)
        pd.DataFrame({"snp": range(len(z)), "z": z}).to_csv(folder / f"{i}.z", sep=" ", index=False)
        ld.tofile(folder / f"{i}.bin")
        with open(folder / f"{i}.ld", "wb") as file:
            np.savetxt(file, ld, "%.6g") if as_text else np.save(file, ld)
        truths.append(set(causal.tolist()))
    rows = [(i, f"{i}.z", f"{i}.ld") for i in range(len(truths))]
    pd.DataFrame(rows, columns=["locus", "data", "ld"]).to_csv(folder / "loci.csv", index=False)
    target = {"kind": "fine_mapping", "loci": folder / "loci.csv", "n": n}
    return folder, target | {"panel": SCENARIOS[scenario][1]}, truths


def scored(sets, truths):
    false = sum(not truth & set(own) for found, truth in zip(sets, truths) for own in found)
    hits = sum(len(truth & set().union(*found)) for found, truth in zip(sets, truths))
    return f"{false} of {sum(map(len, sets))}", hits


def against_susie(genotypes, scenario, count):
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for R, as ours has one core
    folder, target, truths = written(genotypes, scenario, range(FIRST_SEED, FIRST_SEED + count))
    run = dm.sample({"seed": 1, "target": target, "run": {"workers": 1}})
    theirs = peer("run_susie.R", folder, count, target["n"])["loci"]
    sets = [[] for _ in truths]
    is_sound = (run.loci["status"] == "converged").to_numpy()
    for (name, _), own in run.credible_sets.groupby(["locus", "set"])["variable"]:
        sets[int(name)] += [own.astype(int).tolist()] * bool(is_sound[int(name)])
    row = {"LD": scenario, "Causal": sum(map(len, truths))}
    row["susieR: false sets"], row["it found"] = scored([own["sets"] for own in theirs], truths)
    row["dmcmc: false sets"], row["we found"] = scored(sets, truths)
    row["Loci that exit 3"] = f"{(~is_sound).sum()} of {count}"
    ours, seconds = run.loci["seconds"].mean(), np.mean([own["seconds"] for own in theirs])
    return row, {"susieR: s a locus": seconds, "dmcmc: s": ours, "Ratio": seconds / ours}


def real_genotypes():
    return pd.read_csv(public("n3finemapping.csv")).filter(like="snp").to_numpy(float)


def large_locus(p=10_000, people=2000):
    rng = np.random.default_rng(0)
    x = unit(lfilter([1], [1, -0.98], rng.normal(size=(2 * people, p)), axis=1))
    z = x.T @ (x[:, [2000, 5000, 7000]] @ [12, -7, 6] + rng.normal(size=2 * people))
    pd.DataFrame({"snp": range(p), "z": z}).to_csv(SCRATCH / "large.z", index=False)
    panel = unit(x[rng.integers(2 * people, size=people)])
    np.savetxt(SCRATCH / "large.ld", panel.T @ panel, "%.6g")
    files = {"data": SCRATCH / "large.z", "ld": SCRATCH / "large.ld"}
    return {"kind": "fine_mapping", "n": STUDY, "panel": people} | files


def accuracy():
    found = [against_susie(real_genotypes(), name, LOCI) for name in list(SCENARIOS)[:2]]
    publish("fine-mapping", [sets | times for sets, times in found])


def misdeclared():
    found = [against_susie(real_genotypes(), name, LOCI // 3) for name in list(SCENARIOS)[2:]]
    publish("fine-mapping-misdeclared", [sets for sets, _ in found])


def scale():
    def loci(as_text):
        return written(real_genotypes(), "A panel of 500", range(100), as_text)[1]

    targets = {"One locus of 10,000 variants, as text": large_locus}
    targets["100 loci of 1,001, as text"] = lambda: loci(True)
    targets["100 loci of 1,001, as npy"] = lambda: loci(False)
    rows = []
    for name, target in targets.items():
        run = once_compiled("sample", {"seed": 1, "target": target()})
        size = sum(path.stat().st_size for path in run["out"].rglob("*")) / 1e6
        rows.append((name, run["converged"], run["wall"], run["megabytes"], size))
    columns = "Problem", "Converged", "Seconds", "Peak MB of the main process", "Folder MB"
    publish("fine-mapping-scale", [dict(zip(columns, row)) for row in rows])


if __name__ == "__main__":
    warnings.simplefilter("ignore", dm.ConvergenceWarning)
    run_parts(accuracy, misdeclared, scale)
