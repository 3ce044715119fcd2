"""The plots of a linkage and of a de-duplication."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from dmcmc_cli.report.canvas import Plot, Subject, label_rows, new_figure, short

MOST_LEVELS = 60


def links(subject: Subject) -> Plot | None:
    if (table := subject.table("links")) is None:
        return None
    figure, ((axis,),) = new_figure()
    axis.hist(table["probability"], np.linspace(0, 1, 41), log=True)
    axis.axvline(0.5, color="C3", linestyle=":")
    axis.set(xlabel="probability of a link", ylabel="pairs")
    _count_plainly(axis)
    caption = f"{table['linked'].sum():,} pairs are above one half, and are taken as links."
    return Plot("Link probabilities", caption, figure)


def clusters(subject: Subject) -> Plot | None:
    if (table := subject.table("clusters")) is None:
        return None
    counts = table["cluster"].value_counts().value_counts()
    figure, ((axis,),) = new_figure(height=2.6)
    axis.bar(counts.index, counts, log=True)
    axis.set(xlabel="records in a cluster", ylabel="clusters", ylim=(0.7, 2 * counts.max()))
    axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _count_plainly(axis)
    caption = f"{len(table):,} records are in {counts.sum():,} clusters."
    return Plot("Sizes of the clusters", caption, figure)


def weights(subject: Subject) -> Plot | None:
    if (table := subject.table("weights")) is None:
        return None
    table = table.head(MOST_LEVELS)
    figure, ((axis,),) = new_figure(height=1 + 0.22 * len(table))
    axis.barh(table.index, table["log_ratio"], color=np.where(table["log_ratio"] > 0, "C0", "C3"))
    axis.axvline(0, color="grey", linewidth=0.8)
    axis.set_xlabel("log likelihood ratio for a link")
    label_rows(axis, table["field"].map(lambda name: short(name, 14)) + ": " + table["level"])
    caption = "For values of the usual rarity. Agreeing on a rarer value counts for more."
    return Plot("What agreement counts for", caption, figure)


def _count_plainly(axis: Any) -> None:
    axis.yaxis.set_major_formatter("{x:,.0f}")
    axis.yaxis.set_minor_formatter("")
