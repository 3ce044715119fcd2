"""Reading files, using both cores, and where informed proposals win and lose."""

import numpy as np
import pandas as pd
from commands import own_model
from common import ROOT, SCRATCH, command, median_of, publish, run_parts, seconds_of
from problems import GAUSSIAN, autoregressive, lattice

import dmcmc_cli as dm
from dmcmc_cli.files.head import Layout
from dmcmc_cli.files.reading import read_table
from dmcmc_cli.files.source import Source


def against_pandas(rows, columns):
    values = np.random.default_rng(0).normal(size=(rows, columns))
    header, path = ",".join(f"x{j}" for j in range(columns)), SCRATCH / "numbers.csv"
    np.savetxt(path, values, "%.6f", ",", header=header, comments="")

    def ours():
        table = read_table(Source.at(path), Layout(["x0"]))
        return [column.numbers() for column in table.columns(table.names)]

    ratio = median_of(7, lambda: seconds_of(ours) / seconds_of(lambda: pd.read_csv(path)))
    return {
        "CSV": f"{rows:,} × {columns:,}",
        "MB": path.stat().st_size / 1e6,
        "Our time over pandas'": ratio,
    }


def two_cores(name, target, steps):
    def sampling(workers):
        run = {"steps": steps, "workers": workers, "warmup": steps // 10}
        return dm.sample({"seed": 1, "target": target, "run": run}).seconds["sampling"]

    return {"Target": name, "Two workers over one": median_of(7, lambda: sampling(1) / sampling(2))}


def two_processes(bits, steps):
    """The whole command too, since starting the processes is part of the cost."""
    config = {"seed": 1, "target": own_model(bits, plain=True), "run": {"steps": steps}}

    def ratios():
        one, two = (command("sample", config, "--set", f"run.workers={n}") for n in (1, 2))
        assert len({(run["out"] / "draws.csv").read_bytes() for run in (one, two)}) == 1
        return one["seconds"]["sampling"] / two["seconds"]["sampling"], one["wall"] / two["wall"]

    names = f"Plain Python, {bits} bits", "The same, the whole command"
    medians = np.median([ratios() for _ in range(3)], axis=0)
    return [{"Target": name, "Two workers over one": m} for name, m in zip(names, medians)]


def informed_against_naive(name, target):
    methods = ("naive", "informed", "rejection_free", "auto")
    variants = [{"name": m, "sampler": {"method": m, "tempering": "off"}} for m in methods]
    run = {"seconds": 1.5, "mcse": 0.05}
    table = dm.compare({"seed": 1, "target": target, "compare": variants, "run": run}).compare
    is_sound = table["converged"] & table["converged"][0]
    table.loc[~is_sound, ["ess_per_step", "speedup"]] = np.nan
    row = {"Target": name, "Naive acceptance": table["acceptance_rate"][0]}
    row["informed, a step"] = table["ess_per_step"][1] / table["ess_per_step"][0]
    return row | {
        f"{m}, a second": speedup for m, speedup in zip(methods[1:], table["speedup"][1:])
    }


def reading():
    publish("reading", [against_pandas(530_000, 20), against_pandas(530, 20_000)])


def cores():
    spins = two_cores("256² lattice", lattice(256, 0.3), 5 * 10**7)
    selection = two_cores("Selection", autoregressive(500, 1000), 10**5)
    publish("cores", [spins, selection, *two_processes(20, 200_000)])


def informed():
    weights = np.random.default_rng(0).normal(size=(100, 100))
    diabetes = {"data": ROOT / "configs" / "data" / "diabetes.csv", "response": "progression"}
    targets = {
        "Small Gaussian": GAUSSIAN,
        "1,000 bits, p = 0.001": {"kind": "binary", "probabilities": [0.001] * 1000},
        "32² lattice, β = 0.3": lattice(32, 0.3),
        "32² lattice, β = 0.3, field + 10": lattice(32, 0.3) | {"field": 10},
        "Permutation of 100, λ = 1": {"kind": "permutation", "log_weights": weights},
        "Permutation of 100, λ = 3": {"kind": "permutation", "log_weights": 3 * weights},
        "Selection, p = 10": {"kind": "linear_regression"} | diabetes,
        "Selection, p = 1,000": autoregressive(500, 1000),
    }
    publish("informed", [informed_against_naive(*item) for item in targets.items()])


if __name__ == "__main__":
    run_parts(reading, cores, informed)
