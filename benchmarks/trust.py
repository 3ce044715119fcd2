"""Error bars that cover, runs that survive a crash, and what the bookkeeping costs."""

import signal
import subprocess
import time

import numpy as np
import pandas as pd
import yaml
from common import DMCMC, ROOT, SCRATCH, command, publish
from problems import GAUSSIAN, autoregressive, lattice

import dmcmc_cli as dm
from dmcmc_cli.commands.draw_store import DrawStore
from dmcmc_cli.commands.executors.chains import Local
from dmcmc_cli.commands.jobs import build_job
from dmcmc_cli.compiled.saving import parts
from dmcmc_cli.config import load_config
from dmcmc_cli.files.checkpoint import write_checkpoint
from dmcmc_cli.inference.kernels.kernel import Every
from dmcmc_cli.inference.simulation import Simulation

DIABETES = {
    "kind": "linear_regression",
    "data": ROOT / "configs" / "data" / "diabetes.csv",
    "response": "progression",
}


def coverage(target, seeds=200):
    exact, hits = dm.exact({"target": target}), []
    name = "inclusion" if "inclusion" in exact.table_names else "marginals"
    truth = exact.table(name)["probability"]
    for seed in range(seeds):
        method = "tempered_gibbs" if name == "inclusion" else "scan"  # `auto` would be exact.
        result = dm.sample({"seed": seed, "target": target, "sampler": {"method": method}})
        table, summary = result.table(name), result.summary
        hits += list(
            ((table["probability"] - truth).abs() <= 2 * table["mcse"])[truth.between(0.01, 0.99)]
        )
        hits += list((summary["mean"] - exact.summary["mean"]).abs() <= 2 * summary["mcse"])
    return 100 * np.mean(hits)


def survives_kills(kills=20):
    config = {"seed": 1, "target": GAUSSIAN, "run": {"steps": 7 * 10**8}}
    unbroken, out, rng = command("sample", config), SCRATCH / "killed", np.random.default_rng(0)
    (SCRATCH / "killed.yaml").write_text(yaml.safe_dump(config))
    landed = 0
    for _ in range(kills):
        begun = (out / "run.json").exists()
        words = ["resume", out] if begun else ["sample", SCRATCH / "killed.yaml", "--out", out]
        process = subprocess.Popen([*DMCMC, *words, "-q"], stdout=subprocess.DEVNULL)
        time.sleep(rng.uniform(0.5, 5.5))
        process.kill()
        landed += process.wait() == -signal.SIGKILL
    dm.resume(out)
    same = (out / "draws.csv").read_bytes() == (unbroken["out"] / "draws.csv").read_bytes()
    return f"{'yes' if same else 'no'}, after {landed} kills"


def bookkeeping_share(target):
    """A chain as it runs, against one that is never read; plus a checkpoint every 3 seconds."""
    initial = 1 if "lattice" in target else None
    config = load_config({"seed": 1, "target": target, "run": {"steps": 10**7, "initial": initial}})
    simulation = Simulation.begun(job := build_job(config))
    rounds = simulation.rounds(Local(map, DrawStore(job, None)))
    while not simulation.sampling:
        next(rounds)
    ensemble = simulation.ensemble
    silent = ensemble.chains[1]
    beside = [kernel.countdown.ticks for kernel in parts(silent.kernel, Every)]
    factor = min([1000, *(ticks.stride for ticks in beside)])
    silent.clock.length *= factor
    for ticks in beside:  # Those kernels are sampling, and stay as frequent.
        ticks.stride = max(1, round(ticks.stride / factor))
    silent.recorder.until_features.ticks.stride = 2**40
    steps = int(5e7 / job.step_cost(ensemble.plan))

    def seconds(index):
        start = time.perf_counter()
        ensemble.advance_one(ensemble.chains[index].clock.steps + steps, None, index)
        return time.perf_counter() - start

    share = 1 - np.median([seconds(1) / seconds(0) for _ in range(21)])
    start = time.perf_counter()
    write_checkpoint(SCRATCH / "state.npz", simulation.save())
    return 100 * (share + min((time.perf_counter() - start) / 3, 0.03))


def main():
    targets = {
        "small Gaussian": GAUSSIAN,
        "diabetes selection": DIABETES,
        "4 × 4 Ising, β = 0.4": lattice(4, 0.4),
    }
    rows = {
        f"Coverage of ± 2 MCSE, 200 seeds, {name}": f"{coverage(t):.1f}%"
        for name, t in targets.items()
    }
    rows["Killed and resumed, the draws are the unbroken run's"] = survives_kills()
    for thin, powers in ((None, (7, 8)), (1, (6, 7))):
        runs = [
            command("sample", {"target": GAUSSIAN, "run": {"steps": 10**k, "thin": thin}})
            for k in powers
        ]
        label = (
            f"Peak MB at 10^{powers[0]} and 10^{powers[1]} steps a chain"
            + ", `thin: 1`" * bool(thin)
        )
        rows[label] = ", ".join(f"{run['megabytes']:.0f}" for run in runs)
    costs = {"small Gaussian": GAUSSIAN, "selection, p = 1,000": autoregressive(500, 1000)}
    costs |= {f"256² Ising, β = {beta}": lattice(256, beta) for beta in (0.3, 1.0)}
    rows |= {
        f"Share of time in bookkeeping, {n}": f"{bookkeeping_share(t):.0f}%"
        for n, t in costs.items()
    }
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 26))).rename(columns={25: "y"})
    noise.to_csv(SCRATCH / "noise.csv", index=False)
    settings = {
        "target": {"kind": "linear_regression", "data": SCRATCH / "noise.csv", "response": "y"}
    }
    walls = [command("exact", settings)["wall"] for _ in range(2)]
    rows["Seconds for `exact` on 2^25 regression models"] = f"{walls[1]:.1f}"
    publish("trust", {"Measure": list(rows), "Result": list(rows.values())})


if __name__ == "__main__":
    main()
