"""The README's output, its picture, and its summary of the tables that the other scripts wrote."""

import io
import os

import matplotlib
from common import ROOT, publish, published, rewrite
from problems import autoregressive

import dmcmc_cli as dm
from dmcmc_cli.cli.display import print_frame
from dmcmc_cli.report import canvas, plots

README = ROOT / "README.md"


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
        plots.inclusion(subject).figure.savefig(ROOT / "docs" / "inclusion.png", dpi=100)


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
    output()
    picture()
    headline()
