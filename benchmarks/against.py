"""Usage: REVISION [WORD ...]. This checkout's time over an earlier commit's, in the same run.

It takes the problems of the other benchmarks whose names hold any of the words, or all of them.
The two take turns, and a ratio is that of the medians over seeds. It prints, and publishes nothing.
"""

import os
import subprocess
import sys

import commands
import linkage
import numpy as np
import selection
import spins
from common import ROOT, SCRATCH, command, public
from problems import GAUSSIAN, autoregressive, lattice

SECONDS_A_PROBLEM, LEAST_SEEDS, MOST_SEEDS = 10, 5, 9


def fixed(target, method, steps, **run):
    return {
        "target": target,
        "sampler": {"method": method},
        "run": {"steps": steps, "warmup": 0} | run,
    }


def on_defaults(target):
    return {"target": target}


def problems():
    """Each name, with a command and a function that makes its config."""
    for name, (sizes, make) in commands.TARGETS.items():
        for size in sizes:
            yield name.format(size), "sample", lambda m=make, s=size: commands.config_for(m(s))
    rates = {
        "informed step": lambda: fixed(GAUSSIAN, "informed", 4 * 10**6),
        "informed step, plain": lambda: fixed(commands.own_model(5, True), "informed", 10**5),
        "scan, 256²": lambda: fixed(lattice(256, 0.3), "scan", 2 * 10**8),
        "scan, dense glass": lambda: fixed(spins.glass(), "scan", 5 * 10**6),
        "jumps, 256²": lambda: fixed(lattice(256, 1.0), "rejection_free", 10**6, initial=1),
        "jumps, 1024²": lambda: fixed(lattice(1024, 1.0), "rejection_free", 10**6, initial=1),
        "informed, permutation": lambda: fixed(
            {"kind": "permutation", "log_weights": {"size": 500}}, "informed", 20_000
        ),
    }
    targets = {
        "selection, p = 1,000": lambda: autoregressive(500, 1000),
        "selection, p = 5,000": lambda: autoregressive(500, 5000),
        "selection, logistic": lambda: autoregressive(1000, 200, "logistic"),
        "selection, genotypes": lambda: selection.GENOTYPES,
        "selection, riboflavin": lambda: selection.real("riboflavin.csv"),
        "selection, breast cancer": lambda: selection.real("cancer.csv", kind="logistic"),
        "selection, 2,000 × 50,000": lambda: autoregressive(2000, 50_000),
        "selection, 1,000,000 × 100": lambda: autoregressive(10**6, 100),
        "selection, logistic, 2,000 × 50,000": lambda: autoregressive(2000, 50_000, "logistic"),
        "selection, logistic, 1,000,000 × 100": lambda: autoregressive(10**6, 100, "logistic"),
        "network, grid": lambda: {"kind": "markov_network", "file": public("Grids_11.uai")},
        "network, segments": lambda: {
            "kind": "markov_network",
            "file": public("Segmentation_11.uai"),
        },
        "linkage, FEBRL": lambda: linkage.starter(linkage.files.febrl()),
        "linkage, survey": lambda: linkage.starter(linkage.files.survey(), block_on=["IREG"]),
    }
    fits = {"vi, breast cancer": lambda: selection.real("cancer.csv", kind="logistic")}
    fits["vi, 10,000 × 1,000"] = lambda: autoregressive(10_000, 1000, "logistic", rho=0.5)
    yield from ((name, "sample", make) for name, make in rates.items())
    for verb, group in (("sample", targets), ("vi", fits)):
        yield from ((name, verb, lambda m=make: on_defaults(m())) for name, make in group.items())
    yield "exact, 2^25 models", "exact", lambda: on_defaults(autoregressive(100, 25))


def timed(tree, verb, config):
    """Seconds of the whole command and of its inference, once it has nothing to compile."""
    os.environ["PYTHONPATH"] = str(tree)
    for _ in range(3):
        if (run := command(verb, config))["seconds"]["compile"] < 0.8:
            break
    return run["wall"], run["seconds"]["inference"]


def compared(trees, verb, config):
    rounds = []
    while len(rounds) < MOST_SEEDS:
        rounds.append([timed(tree, verb, config | {"seed": len(rounds)}) for tree in trees])
        if len(rounds) >= LEAST_SEEDS and np.sum(rounds, axis=(0, 1))[0] > SECONDS_A_PROBLEM:
            break
    then, now = np.median(rounds, axis=0)
    return len(rounds), then[0], now[0] / then[0], then[1], now[1] / then[1]


def main(revision, *words):
    (earlier := SCRATCH / "earlier").mkdir()
    archive = subprocess.check_output(["git", "archive", revision, "dmcmc_cli"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=earlier, check=True)
    print(f"{'':44} seeds  command: s then, ratio  inference: s then, ratio")
    for name, verb, make in problems():
        if not words or any(word in name for word in words):
            row = compared((earlier, ROOT), verb, make())
            print("{:44} {:5} {:16.2f} {:6.2f} {:18.3f} {:6.2f}".format(name, *row), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
