"""Spin models beside dwave-samplers and peapods, their growth, and networks beside pyAgrum."""

import time

import numba
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from common import SCRATCH, command, once_compiled, peer, public, publish, run_parts
from problems import lattice

import dmcmc_cli as dm
from dmcmc_cli.commands.jobs import model_of
from dmcmc_cli.config import load_config

WINDOW = 500
# Kaufman's exact energy a site of the critical torus, as tabulated by todo-group/exact.
CRITICAL_ENERGY = {64: -1.423938389833014, 256: -1.416644954196845}


@numba.njit
def metropolis_energies(starts, others, couplings, h, beta, sweeps):
    """Sequential Metropolis, dwave's algorithm, with the trace that dwave does not give."""
    spins, fields, energy, trace = np.ones(len(h)), h.copy(), 0.0, np.zeros(sweeps)
    flips = 0
    for i in range(len(h)):
        fields[i] += couplings[starts[i] : starts[i + 1]].sum()
    for sweep in range(sweeps):
        for i in range(len(h)):
            change = 2 * spins[i] * fields[i]
            if change <= 0 or np.random.random() < np.exp(-beta * change):
                spins[i], energy, flips = -spins[i], energy + change, flips + 1
                for edge in range(starts[i], starts[i + 1]):
                    fields[others[edge]] += 2 * spins[i] * couplings[edge]
        trace[sweep] = energy
    return trace, flips / (sweeps * len(h))


def glass(n=1000, beta=0.8):
    i, j = np.triu_indices(n, 1)
    values = np.random.default_rng(0).normal(size=len(i)) / n**0.5
    pd.DataFrame({"i": i, "j": j, "value": values}).to_csv(SCRATCH / "glass.csv", index=False)
    return {"kind": "ising", "edges": SCRATCH / "glass.csv", "beta": beta}


def ess_per_draw(trace):
    """The median over windows. At β = 0.7 rare droplets flip, under any local sampler, and would
    otherwise make the figure depend on how long a trace happened to be."""
    windows = np.reshape(trace[: len(trace) // WINDOW * WINDOW], (-1, 1, WINDOW))
    return np.median([float(array_stats.ess(window, method="mean")) for window in windows]) / WINDOW


def energy_rate(target, sites, acceptance):
    """ESS a second, from draws about a sweep's worth of flips apart, as dwave is credited."""
    config = {"seed": 1, "target": target, "sampler": {"tempering": "off"}}
    method = dm.sample(config | {"run": {"initial": 1, "seconds": 9}}).method
    thin = round(sites * (1 if method == "scan" else acceptance))
    run = {"initial": 1, "chains": 1, "thin": thin, "warmup": 500 * thin, "steps": 3000 * thin}
    result = dm.sample(config | {"sampler": {"method": method}, "run": run})
    traces = [trace.to_numpy() for _, trace in result.draws.groupby("chain")["energy"]]
    seconds = result.seconds["sampling"]
    ess = sum(ess_per_draw(trace) * len(trace) for trace in traces)
    return ess / seconds, method, 1e9 * seconds / run["steps"]


def against_dwave(name, target):
    model = model_of(load_config({"target": target}))
    edges, (graph, couplings) = model.edges, model.edges.both_ways()
    arrays = {"first": edges.first, "second": edges.second, "values": edges.values, "h": model.h}
    np.savez(SCRATCH / "model.npz", **arrays)
    trace, acceptance = metropolis_energies(*graph, couplings, model.h, model.beta, 3500)
    per_sweep = ess_per_draw(trace[500:])
    sweeps = 10**8 // len(model.h) // (20 if "edges" in target else 1)
    sweep = peer("run_dwave.py", SCRATCH / "model.npz", model.beta, sweeps)["sweep"]
    one, method, step = energy_rate(target, len(model.h), acceptance)
    return {
        "Problem": name,
        "dwave: ns an attempt": 1e9 * sweep / len(model.h),
        "its ESS/s": per_sweep / sweep,
        "auto chose": method,
        "ns a step": step,
        "Ratio": one * sweep / per_sweep,
    }


def against_peapods(side, sweeps):
    target = {"kind": "ising", "lattice": [side, side], "beta": np.log(1 + 2**0.5) / 2}
    theirs = {mode: peer("run_peapods.py", side, mode, sweeps) for mode in ("wolff", "sw")}
    rates = [
        float(array_stats.ess(np.array([run["energies"]]), method="mean")) / sweeps / run["sweep"]
        for run in theirs.values()
    ]
    default = once_compiled("sample", {"seed": 1, "target": target})
    energy = dm.load(default["out"]).summary.set_index("variable").loc["energy"]
    start = time.process_time()
    long = dm.sample({"seed": 1, "target": target, "run": {"sweeps": sweeps / 2, "workers": 1}})
    sampling = (time.process_time() - start) * long.seconds["sampling"] / long.seconds["total"]
    ours = long.summary["ess"].min() / sampling
    return {
        "Torus": f"{side}²",
        "Converged": default["converged"],
        "Seconds": default["wall"],
        "Energy's error, in MCSE": (energy["mean"] - CRITICAL_ENERGY[side] * side**2)
        / energy["mcse"],
        "peapods' ESS/s: Wolff": rates[0],
        "Swendsen–Wang": rates[1],
        "Our ESS/s": ours,
        "Ratio": ours / max(rates),
    }


def critical():
    publish("critical", [against_peapods(64, 100_000), against_peapods(256, 12_000)])


def growth():
    rows = []
    jumps = {"sampler": {"method": "rejection_free"}}
    dm.sample(jumps | {"target": lattice(64, 1.0), "run": {"steps": 1}})  # Compiles.
    for side in (64, 256, 1024):
        run = {"steps": 2 * 10**6, "warmup": 10**6, "initial": 1, "workers": 1}
        config = jumps | {"target": lattice(side, 1.0)}
        few, many = (command("sample", config | {"run": run | {"chains": c}}) for c in (1, 3))
        per_site = 1e6 * (many["megabytes"] - few["megabytes"]) / 2 / side**2
        step = 1e9 * many["seconds"]["sampling"] / 6e6
        rows.append([f"{side}² lattice", step, per_site if side == 1024 else np.nan])
    for n in (50, 500):
        target = {
            "kind": "permutation",
            "log_weights": np.random.default_rng(0).normal(size=(n, n)),
        }
        run = {"steps": 20_000, "warmup": 0, "chains": 1}
        result = dm.sample({"target": target, "sampler": {"method": "informed"}, "run": run})
        rows.append([f"Permutation of {n}", 1e9 * result.seconds["sampling"] / 20_000, np.nan])
    columns = ["Target", "ns a jump or informed step", "Bytes a site a chain"]
    publish("spin-growth", pd.DataFrame(rows, columns=columns))


def network(name, log_z, seeds=20):
    """A method is named, since `auto` would solve these exactly."""
    target = {"kind": "markov_network", "file": public(f"{name}.uai")}
    config = {"target": target, "sampler": {"method": "scan", "tempering": "auto"}}
    runs = [dm.sample(config | {"seed": seed}) for seed in range(seeds)]
    numbers = public(f"{name}.uai.MAR").read_text().split()[2:]
    truth = np.array(numbers, float).reshape(-1, 3)[:, 1:].ravel()
    errors = np.abs([run.marginals["probability"] - truth for run in runs])
    mcse = np.array([run.marginals["mcse"] for run in runs])
    seconds = [run.seconds["inference"] for run in runs]
    return {
        "Network": name,
        "Converged": f"{sum(run.converged for run in runs)} of {seeds}",
        "Median s": np.median(seconds),
        "Most s": max(seconds),
        "Wrong": ((errors > 5 * mcse) & (errors > 0.01)).any(axis=1).sum(),
        "Within 2 MCSE, %": 100 * (errors <= 2 * mcse)[:, np.abs(truth - 0.5) < 0.45].mean(),
        "Worst log Z, in MCSE": max(
            abs(r.log_evidence - log_z) / r.log_evidence_mcse for r in runs
        ),
        "Exactly, s": dm.sample({"target": target}).seconds["inference"],
    }


def networks():
    publish("networks", [network("Grids_11", 390.07717), network("Segmentation_11", -55.25304, 60)])


def against_pyagrum(name):
    config = {"target": {"kind": "markov_network", "file": (path := public(f"{name}.bif"))}}
    theirs, ours = [peer("run_pyagrum.py", path) for _ in range(3)], dm.sample(config).marginals
    found = ours.groupby("variable")["probability"]
    gap = max(np.abs(rows - theirs[0]["marginals"][key]).max() for key, rows in found)
    runs = [command("sample", config) for _ in range(3)]
    return {
        "Network": name,
        "Variables": found.ngroups,
        "Largest difference": gap,
        "pyAgrum: inference s": np.median([run["seconds"] for run in theirs]),
        "its process": np.median([run["process"] for run in theirs]),
        "dmcmc: inference s": np.median([run["seconds"]["inference"] for run in runs]),
        "our command": np.median([run["wall"] for run in runs]),
    }


def bayesian():
    names = "hailfinder", "win95pts", "pathfinder", "pigs", "andes"
    publish("bayesian", list(map(against_pyagrum, names)))


def beside_peer():
    rows = [against_dwave(f"256², β = {b}", lattice(256, b)) for b in (0.3, 0.7, 1.0)]
    publish("spins", [*rows, against_dwave("Dense glass of 1,000, β = 0.8", glass())])


if __name__ == "__main__":
    run_parts(beside_peer, critical, growth, networks, bayesian)
