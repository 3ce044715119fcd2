"""The README's picture: the report's plot of inclusion, for ten signals among 1,000 columns."""

import matplotlib
from common import ROOT
from problems import autoregressive

import dmcmc_cli as dm
from dmcmc_cli.report import plots

if __name__ == "__main__":
    target = autoregressive(500, 1000) | {"prior": {"inclusion": {"expected": 10}}}
    subject = plots.Subject(dm.sample({"seed": 1, "target": target}), None)
    with matplotlib.rc_context(plots.STYLE):
        plots.inclusion(subject).figure.savefig(ROOT / "docs" / "inclusion.png", dpi=100)
