"""The machine; the output and pictures of the manual; and the README's summary of the tables."""

import io
import os
import platform
import re
import textwrap
from importlib.metadata import version
from pathlib import Path

import matplotlib
from common import ROOT, publish, published, rewrite, run_parts

import dmcmc_cli as dm
from dmcmc_cli.cli.display import print_frame
from dmcmc_cli.limits import cores
from dmcmc_cli.report import canvas

README, DOCS, CONFIGS = ROOT / "README.md", ROOT / "docs", ROOT / "configs"
ODDS = ["variable", "mean", "sd", "odds_ratio", "or_low", "or_high"]
# By page: a command, its config, the rows to show, and a plot.
GUIDES = {
    "selection": ("sample", "selection", lambda r: r.inclusion, "Inclusion"),
    "regression": ("vi", "logistic", lambda r: r.coefficients[ODDS], "Effects"),
    "fine-mapping": ("sample", "fine_mapping", lambda r: r.credible_sets, "The locus"),
    "linkage": ("sample", "deduplication", lambda r: r.weights[:8], "Link probabilities"),
    "spins": (
        "sample",
        "ising_sweep",
        lambda r: r.summary.query("variable == 'abs_magnetization'"),
        "The sweep",
    ),
    "own-model": ("sample", "change_point", lambda r: r.summary, "Marginal probabilities"),
}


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


def as_printed(table, *lines):
    os.environ["COLUMNS"], screen = "110", io.StringIO()
    print_frame(table, screen)
    shown = [line.rstrip() for line in screen.getvalue().splitlines()]
    return "\n".join(["```text", *shown, *textwrap.wrap(" ".join(lines), 110), "```\n"])


def output():
    result = dm.compare(CONFIGS / "permeability.yaml")
    rewrite("output", as_printed(result.compare, result.verdict), README)


def guides():
    for page, (verb, name, table, title) in GUIDES.items():
        result = getattr(dm, verb)(CONFIGS / f"{name}.yaml")
        rewrite("output", as_printed(table(result), result.verdict), DOCS / f"{page}.md")
        with matplotlib.rc_context(canvas.STYLE):
            result.plots()[title].savefig(DOCS / "pictures" / f"{page}.png", dpi=80)


def headline():
    def span(ratios):
        ends = dict.fromkeys(float(f"{ratio:.2g}") for ratio in (ratios.min(), ratios.max()))
        return " to ".join(f"{end:,g}" for end in ends)

    selection = published("selection").query("Extrapolated == 'no'")["Ratio"]
    rows = [
        ("Selection among tens of predictors", "BoomSpikeSlab", selection),
        ("Regression, the whole command", "PyMC's NUTS", published("studies-speed")["Ratio"]),
        ("Fine-mapping", "susieR", published("fine-mapping")["Ratio"]),
        ("The critical Ising model", "peapods", published("critical")["Ratio"]),
        ("Other Ising models", "dwave-samplers", published("spins")["Ratio"]),
        ("A change point, as your own model", "PyMC", published("change-point")["Times"]),
    ]
    table = [{"Job": job, "Against": peer, "Times faster": span(x)} for job, peer, x in rows]
    publish("headline", table, README)


if __name__ == "__main__":
    run_parts(machine, output, guides, headline)
