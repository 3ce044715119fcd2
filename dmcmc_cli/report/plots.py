"""One function for each plot. Each returns None if the run has nothing for it to show."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from dmcmc_cli.report.canvas import CROSSES, MOST_BARS, Plot, Subject, label_rows, new_figure, short
from dmcmc_cli.report.group_plots import comparison, sweep
from dmcmc_cli.report.linkage_plots import clusters, links, weights
from dmcmc_cli.report.locus_plot import locus
from dmcmc_cli.report.regression_plots import (
    calibration,
    coefficients,
    elbo,
    inclusion,
    inclusion_in_order,
)

MOST_PANELS, MOST_STACKS, MOST_POINTS = 4, 120, 1500
LETTERS_A_ROW = 90


def traces(subject: Subject) -> Plot | None:
    draws, summary = subject.table("draws"), subject.table("summary")
    if draws is None or summary is None:
        return None
    slowest = summary.dropna(subset="ess").sort_values("ess")["variable"]
    if not (names := [name for name in slowest if name in draws][:MOST_PANELS]):
        return None
    figure, axes = new_figure(len(names), 2, 1.9, width_ratios=[2, 1])
    for (trace, ranks), name in zip(axes, names):
        # Ties are broken at random, or a discrete variable would fill only a few bins.
        values = (draws[name] / draws[name].std()).round(6)  # Rounding error must not break them.
        shares = values.sample(frac=1, random_state=0).rank(method="first", pct=True)
        for _, chain in draws.sort_values("draw").groupby("chain"):
            shown = chain[:: 1 + 2 * (len(chain) // (2 * MOST_POINTS))]
            trace.plot(shown["step"], shown[name], linewidth=0.5, alpha=0.7)
            heights, edges = np.histogram(shares[chain.index], 12, (0, 1), density=True)
            ranks.stairs(heights, edges, baseline=None)
        trace.set_ylabel(short(name))
        ranks.axhline(1, color="grey", linestyle=":")
        ranks.set(ylim=(0, max(2, ranks.get_ylim()[1])), yticks=[])
    axes[-1, 0].set_xlabel("step")
    axes[-1, 1].set_xlabel("rank among all chains")
    caption = "A colour for each chain. When they mix, traces overlap and rank histograms are flat."
    return Plot("Traces and ranks", caption, figure)


def marginals(subject: Subject) -> Plot | None:
    if (table := subject.table("marginals")) is None:
        return None
    truth, groups = subject.truth("marginals"), table.groupby("variable", sort=False)
    caption = "Bars show ± 2 standard errors." + CROSSES * (truth is not None)
    if groups.ngroups <= MOST_PANELS:
        figure, axes = new_figure(1, groups.ngroups)
        for axis, (name, rows) in zip(axes[0], groups):
            rows = rows if len(rows) <= 100 else rows.nlargest(100, "probability").sort_index()
            numeric = rows["value"].dtype.kind in "fi"
            x = rows["value"] if numeric else np.arange(len(rows))
            axis.bar(x, rows["probability"], yerr=2 * rows["mcse"], alpha=0.6)
            if truth is not None:
                axis.plot(x, truth[rows.index], "x", color="C3")
            axis.set(xlabel=short(name), ylabel="probability")
            axis.xaxis.set_major_locator(MaxNLocator(integer=True))
            if not numeric:
                labels = list(map(short, rows["value"][:MOST_BARS]))
                axis.set_xticks(x[:MOST_BARS], labels, rotation=90)
        return Plot("Marginal probabilities", caption, figure)
    figure, ((axis,),) = new_figure()
    if truth is not None:
        errors = table["probability"] - truth
        axis.errorbar(truth, errors, 2 * table["mcse"], fmt=".", linewidth=0.6)
        axis.axhline(0, color="C3", linewidth=0.8)
        axis.set(xlabel="exact probability", ylabel="estimate − exact")
        return Plot("Marginals against exact values", "Bars show ± 2 standard errors.", figure)
    if groups.ngroups <= MOST_STACKS and table["value"].dtype.kind not in "fi":
        return _stacked_marginals(table)
    axis.hist(groups["probability"].max(), 40, range=(0, 1))
    axis.set(xlabel="probability of the likeliest value", ylabel="variables")
    return Plot("Marginal probabilities", "How certain each variable is.", figure)


def _stacked_marginals(table: pd.DataFrame) -> Plot:
    rows, names = pd.factorize(table["variable"])
    chances = table["probability"].groupby(rows)
    figure, ((axis,),) = new_figure(height=1 + 0.25 * len(names))
    lefts, colours = chances.cumsum() - table["probability"], "C" + chances.cumcount().astype(str)
    bars = axis.barh(rows, table["probability"], left=lefts, color=colours, alpha=0.4)
    fits = table["probability"] > table["value"].astype(str).str.len() / LETTERS_A_ROW
    axis.bar_label(bars, table["value"].where(fits, ""), label_type="center", size=8)
    axis.set(xlim=(0, 1), xlabel="probability")
    label_rows(axis, pd.Series(names))
    return Plot("Marginal probabilities", "Each value is named where there is room.", figure)


def lattice(subject: Subject) -> Plot | None:
    shape, table = subject.run.config["target"].get("lattice"), subject.table("marginals")
    if not shape or table is None:
        return None

    def by_site(rows: pd.DataFrame, values: pd.Series) -> np.ndarray:
        sites = rows["variable"].str.extract(r"(\d+)", expand=False).astype(int)
        return np.bincount(sites, values).reshape(shape)

    images = {
        "Mean of each site": by_site(table, table["value"] * table["probability"]),
        "Best state seen": by_site(subject.run.best, subject.run.best["value"]),
    }
    figure, axes = new_figure(1, 2, 4.0 if len(shape) > 1 else 1.5)
    middle = tuple(side // 2 for side in shape[:-2])
    for axis, (title, image) in zip(axes[0], images.items()):
        lowest, highest = table["value"].agg(["min", "max"])
        plane, aspect = np.atleast_2d(image[middle]), "equal" if len(shape) > 1 else "auto"
        shown = axis.imshow(plane, cmap="cividis", vmin=lowest, vmax=highest, aspect=aspect)
        axis.set(title=title, xticks=[], yticks=[])
    figure.colorbar(shown, ax=axes[0])
    return Plot("The lattice", "The middle plane of the last two axes." * bool(middle), figure)


PLOTS: tuple[Callable[[Subject], Plot | None], ...] = (
    comparison, sweep, locus, inclusion, inclusion_in_order, coefficients, clusters, links,
    weights, lattice, marginals, elbo, traces, calibration,
)  # fmt: skip
