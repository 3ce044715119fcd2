"""Small jobs, the first time and after."""

import os
import subprocess
import sys
import tempfile

import commands
from common import ROOT, SCRATCH, command, median_of, publish, seconds_of, wall
from problems import autoregressive

CONFIGS = ROOT / "configs"
DATA = CONFIGS / "data"


def jobs():
    locus = {"data": DATA / "locus.z", "ld": DATA / "locus.ld", "n": 20_000, "panel": 500}
    targets = {
        "Selection among 15 predictors, exactly": autoregressive(50, 15),
        "Selection among 40": autoregressive(100, 40),
        "Logistic selection among 20": autoregressive(300, 20, "logistic"),
        "Fine-mapping": {"kind": "fine_mapping"} | locus,
        "Ising, 32 × 32": {"kind": "ising", "lattice": [32, 32], "beta": 0.3},
        "Linkage": commands.people(500),
        "De-duplication": commands.one_file_of_people(500),
        "Your own model, 30 bits": commands.own_model(30, plain=False),
    }
    yield from ((name, "sample", commands.config_for(target)) for name, target in targets.items())
    yield "`vi`, logistic", "vi", {"target": autoregressive(300, 20, "logistic")}


def main():
    def importing():
        return seconds_of(lambda: subprocess.run([sys.executable, "-c", "import pandas"]))

    rows = []
    for name, verb, config in jobs():
        os.environ["DMCMC_CACHE_DIR"] = tempfile.mkdtemp(dir=SCRATCH)
        first = command(verb, config)["wall"]
        later = median_of(5, lambda v=verb, c=config: command(v, c)["wall"])
        rows.append({"Job": name, "First run": first, "Later runs": later})
    rows.append({"Job": "`dmcmc --help`", "Later runs": median_of(5, lambda: wall("--help"))})
    rows.append({"Job": "`import pandas` alone", "Later runs": median_of(5, importing)})
    publish("start-up", rows)


if __name__ == "__main__":
    main()
