"""The machine, and the README's output, picture, and summary of the other scripts' tables."""

import io
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import matplotlib
from common import ROOT, publish, published, rewrite
from problems import autoregressive

import dmcmc_cli as dm
from dmcmc_cli.cli.display import print_frame
from dmcmc_cli.limits import cores
from dmcmc_cli.report import canvas, plots

README = ROOT / "README.md"


def machine():
    cpu = Path("/proc/cpuinfo").read_text()
    row = {
        "Processor": re.search(r"model name\s*: (.*)", cpu)[1],
        "AVX-512": "avx512f" in cpu,
        "Cores": cores(),
        "GB": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
        "Python": platform.python_version(),
    }
    publish("machine", [row | {name: version(name) for name in ("numpy", "numba")}])


def output():
    os.environ["COLUMNS"], screen = "120", io.StringIO()
    result = dm.compare(ROOT / "configs" / "gaussian.yaml")
    print_frame(result.compare, screen)
    lines = [line.rstrip() for line in screen.getvalue().splitlines()]
    rewrite("output", "\n".join(["```text", *lines, result.verdict, "```\n"]), README)


def picture():
    target = autoregressive(500, 1000) | {"prior": {"inclusion": {"expected": 10}}}
    subject = canvas.Subject(dm.sample({"seed": 1, "target": target}), None)
    with matplotlib.rc_context(canvas.STYLE):
        plots.inclusion_in_order(subject).figure.savefig(ROOT / "docs" / "inclusion.png", dpi=100)


def headline():
    def span(ratios):
        return " to ".join(f"{float(f'{ratio:.2g}'):,g}" for ratio in (ratios.min(), ratios.max()))

    selection, fits, spins = map(published, ("selection", "vi", "spins"))
    rows = [
        ("Variable selection, three synthetic problems", "millipede", selection["Ratio"][:3]),
        ("The same, on two real wide data sets", "millipede", selection["Ratio"][3:]),
        ("Logistic regression, the fit", "NumPyro, BlackJAX", fits["Fit ratio"]),
        ("The same, the whole command", "NumPyro, BlackJAX", fits["Process ratio"]),
        ("Ising models", "dwave-samplers (C++, one core)", spins["Ratio, two cores"]),
    ]
    table = [{"Job": job, "Against": peer, "Times faster": span(x)} for job, peer, x in rows]
    publish("headline", table, README)


if __name__ == "__main__":
    machine()
    output()
    picture()
    headline()
