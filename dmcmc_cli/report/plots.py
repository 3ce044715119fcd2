"""One function for each plot. Each returns None if the run has nothing for it to show."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dmcmc_cli.files.result import Result

MOST_PANELS, MOST_BARS, MOST_POINTS = 4, 40, 1500
_CROSSES = " Crosses mark the exact values, found by enumeration."
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A dollar sign in a name is just that.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
    "legend.frameon": False,
}


class Plot(NamedTuple):
    title: str
    caption: str
    figure: Figure


class Subject(NamedTuple):
    """A run, and its exact answer if that is known."""

    run: Result
    exact: Result | None

    def table(self, name: str) -> Any:
        is_plain = name in self.run.table_names and "sweep" not in self.run.run
        return self.run.table(name) if is_plain and len(self.run.table(name)) else None

    def truth(self, name: str) -> Any:
        return self.exact and self.exact.table(name)["probability"]


def _axes(
    rows: int = 1, columns: int = 1, height: float = 3.0, **options: Any
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(9, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def _short(name: object) -> str:
    return text if len(text := str(name)) <= 32 else text[:31] + "…"


def _label_rows(axis: Any, names: Any) -> None:
    axis.set_yticks(range(len(names)), list(map(_short, names)))
    axis.set_ylim(len(names) - 0.5, -0.5)


def traces(subject: Subject) -> Plot | None:
    draws, summary = subject.table("draws"), subject.table("summary")
    if draws is None or summary is None:
        return None
    slowest = summary.dropna(subset="ess").sort_values("ess")["variable"]
    if not (names := [name for name in slowest if name in draws][:MOST_PANELS]):
        return None
    figure, axes = _axes(len(names), 2, 1.9, width_ratios=[2, 1])
    for (trace, ranks), name in zip(axes, names):
        # Ties are broken at random, or a discrete variable would fill only a few bins.
        values = (draws[name] / draws[name].std()).round(6)  # Rounding error must not break them.
        shares = values.sample(frac=1, random_state=0).rank(method="first", pct=True)
        for _, chain in draws.groupby("chain"):
            shown = chain[:: 1 + 2 * (len(chain) // (2 * MOST_POINTS))]
            trace.plot(shown["step"], shown[name], linewidth=0.5, alpha=0.7)
            ranks.stairs(
                *np.histogram(shares[chain.index], 12, (0, 1), density=True), baseline=None
            )
        trace.set_ylabel(_short(name))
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
    caption = "Bars show ± 2 standard errors." + _CROSSES * (truth is not None)
    if groups.ngroups <= MOST_PANELS:
        figure, axes = _axes(1, groups.ngroups)
        for axis, (name, rows) in zip(axes[0], groups):
            rows = rows if len(rows) <= 100 else rows.nlargest(100, "probability").sort_index()
            numeric = rows["value"].dtype.kind in "fi"
            x = rows["value"] if numeric else np.arange(len(rows))
            axis.bar(x, rows["probability"], yerr=2 * rows["mcse"], alpha=0.6)
            if truth is not None:
                axis.plot(x, truth[rows.index], "x", color="C3")
            axis.set(xlabel=_short(name), ylabel="probability")
            axis.xaxis.set_major_locator(MaxNLocator(integer=True))
            if not numeric:
                axis.set_xticks(
                    x[:MOST_BARS], list(map(_short, rows["value"][:MOST_BARS])), rotation=90
                )
        return Plot("Marginal probabilities", caption, figure)
    figure, ((axis,),) = _axes()
    if truth is not None:
        axis.errorbar(
            truth, table["probability"] - truth, 2 * table["mcse"], fmt=".", linewidth=0.6
        )
        axis.axhline(0, color="C3", linewidth=0.8)
        axis.set(xlabel="exact probability", ylabel="estimate − exact")
        return Plot("Marginals against exact values", "Bars show ± 2 standard errors.", figure)
    axis.hist(groups["probability"].max(), 40, range=(0, 1))
    axis.set(xlabel="probability of the likeliest value", ylabel="variables")
    return Plot("Marginal probabilities", "How certain each variable is.", figure)


def lattice(subject: Subject) -> Plot | None:
    shape, table = subject.run.config["target"].get("lattice"), subject.table("marginals")
    if not shape or table is None:
        return None
    means = (table["value"] * table["probability"]).to_numpy().reshape(*shape, -1).sum(axis=2)
    images = {
        "Mean of each site": means,
        "Best state seen": subject.run.best["value"].to_numpy().reshape(shape),
    }
    figure, axes = _axes(1, 2, 4.0)
    for axis, (title, image) in zip(axes[0], images.items()):
        shown = axis.imshow(
            image, cmap="cividis", vmin=table["value"].min(), vmax=table["value"].max()
        )
        axis.set(title=title, xticks=[], yticks=[])
    figure.colorbar(shown, ax=axes[0])
    return Plot("The lattice", "", figure)


def inclusion(subject: Subject) -> Plot | None:
    if (table := subject.table("inclusion")) is None:
        return None
    chances, truth = table["probability"], subject.truth("inclusion")
    if len(table) <= MOST_BARS:
        figure, ((axis,),) = _axes(height=1 + 0.25 * len(table))
        axis.barh(table.index, chances, xerr=2 * table["mcse"], alpha=0.6)
        axis.plot(table["prior"], table.index, "|", color="grey")
        if truth is not None:
            axis.plot(truth, table.index, "x", color="C3")
        axis.set(xlim=(0, 1.02), xlabel="inclusion probability")
        _label_rows(axis, table["variable"])
        caption = "Bars show ± 2 standard errors, and grey ticks the prior."
        return Plot("Inclusion", caption + _CROSSES * (truth is not None), figure)
    figure, ((axis,),) = _axes(height=3.5)
    visible = chances[chances > 1e-3]
    axis.vlines(visible.index, 0, visible, linewidth=1)
    labelled: list[int] = []
    for index in visible.nlargest(15).index:
        if chances[index] > 0.1 and all(abs(index - other) > len(table) / 60 for other in labelled):
            axis.text(
                index,
                chances[index] + 0.02,
                _short(table["variable"][index]),
                rotation=90,
                ha="center",
                size=8,
            )
            labelled.append(index)
    axis.set(xlim=(-0.01 * len(table), 1.01 * len(table)), ylim=(0, 1.3), yticks=[0, 0.5, 1])
    axis.set(xlabel="column", ylabel="inclusion probability")
    return Plot("Inclusion along the columns", "", figure)


def links(subject: Subject) -> Plot | None:
    if (table := subject.table("links")) is None:
        return None
    figure, ((axis,),) = _axes()
    axis.hist(table["probability"], np.linspace(0, 1, 41), log=True)
    axis.axvline(0.5, color="C3", linestyle=":")
    axis.set(xlabel="probability of a link", ylabel="pairs")
    axis.yaxis.set_major_formatter("{x:,.0f}")
    axis.yaxis.set_minor_formatter("")
    caption = f"{table['linked'].sum():,} pairs are above one half, and are taken as links."
    return Plot("Link probabilities", caption, figure)


def coefficients(subject: Subject) -> Plot | None:
    if (table := subject.table("coefficients")) is None:
        return None
    terms = subject.table("terms")
    scaled = terms is not None and len(table) > 1
    if scaled:  # In the data's units they cannot share an axis.
        table = table[table["variable"] != "intercept"]
        scales = table["variable"].map(
            terms.dropna(subset="spread").set_index("variable")["spread"]
        )
        table = table.assign(**{key: table[key] * scales for key in ("mean", "low", "high")})
    table = table.loc[
        (table["mean"] / (table["high"] - table["low"])).abs().nlargest(MOST_BARS).index
    ].sort_index()
    figure, ((axis,),) = _axes(height=1 + 0.25 * len(table))
    axis.hlines(range(len(table)), table["low"], table["high"])
    axis.plot(table["mean"], range(len(table)), "o")
    axis.axvline(0, color="grey", linestyle=":")
    axis.set_xlabel("log odds ratio for one sd of a number, or for a level" if scaled else "value")
    _label_rows(axis, table["variable"])
    return Plot(
        "Effects" if scaled else "Coefficients", "Posterior means and 95% intervals.", figure
    )


def elbo(subject: Subject) -> Plot | None:
    if (table := subject.table("elbo")) is None:
        return None
    figure, ((axis,),) = _axes(height=2.6)
    evidence = subject.run.run["log_evidence"]
    axis.plot(table["iteration"], table["elbo"], ".-", label="ELBO, a lower bound")
    axis.axhline(evidence, color="C3", linestyle=":", label="log evidence")
    depth = max(2 * (evidence - table["elbo"][len(table) // 3 :].min()), 0.02)
    axis.set(xlabel="iteration", ylabel="nats", ylim=(evidence - depth, evidence + 0.3 * depth))
    axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    axis.ticklabel_format(axis="y", useOffset=False)
    axis.legend(loc="lower right")
    return Plot(
        "The fit",
        "The gap shows how far the posterior is from a Gaussian. The reported estimates correct for it.",
        figure,
    )


def comparison(subject: Subject) -> Plot | None:
    if (table := subject.table("compare")) is None:
        return None
    measures = ["ess_per_second", "ess_per_step", "steps_per_second"]
    measures = measures if "speedup" in table else ["log_bayes_factor"]
    figure, axes = _axes(1, len(measures), 1 + 0.35 * len(table), sharey=True)
    for axis, measure in zip(axes[0], measures):
        axis.bar_label(
            axis.barh(table.index, table[measure].fillna(0), alpha=0.6), fmt="{:.3g}", padding=2
        )
        axis.set(xlabel=measure.replace("_", " ").replace("ess", "ESS"), xticks=[])
        axis.margins(x=0.3)
    _label_rows(axes[0, 0], table["name"])
    return Plot("Side by side", "Longer is better.", figure)


def sweep(subject: Subject) -> Plot | None:
    if not (keys := subject.run.run.get("sweep")):
        return None
    table = subject.run.table()
    panels, lines = _sweep_panels(table, keys)
    figure, axes = _axes(-(-len(panels) // 2), min(2, len(panels)), 2.6)
    for axis, (title, (rows, measure)) in zip(axes.flat, panels.items()):
        for label, line in rows.groupby(lines, sort=False) if lines else [((), rows)]:
            x = line[keys[0]] if line[keys[0]].dtype.kind in "fi" else line[keys[0]].map(_short)
            errors = 2 * line["mcse"].fillna(0) if "mcse" in line else None
            axis.errorbar(
                x, line[measure], errors, marker=".", label=_short(", ".join(map(str, label)))
            )
        axis.set(xlabel=keys[0], ylabel=_short(title))
        if measure.startswith("ess"):
            axis.set_yscale("log")
            axis.yaxis.set_major_formatter("{x:g}")
            axis.yaxis.set_minor_formatter("")
    for axis in axes.flat[len(panels) :]:
        axis.set_visible(False)
    if lines:
        axes[0, 0].legend(fontsize=8)
    return Plot("The sweep", "Bars show ± 2 standard errors." * ("mcse" in table), figure)


def _sweep_panels(table: pd.DataFrame, keys: list[str]) -> tuple[dict[str, Any], list[str]]:
    """The rows and the column for each panel; and the columns that tell its lines apart."""
    if "name" in table:
        measures = [m for m in ("ess_per_second", "ess_per_step", "log_bayes_factor") if m in table]
        return {m.replace("_", " "): (table, m) for m in measures}, [*keys[1:], "name"]
    if "linked" in table:
        counts = table.groupby(keys, sort=False)["linked"].sum().reset_index()
        return {"links": (counts, "linked")}, keys[1:]
    measure, groups = (
        "mean" if "mean" in table else "probability",
        table.groupby("variable", sort=False),
    )
    return {str(name): (rows, measure) for name, rows in list(groups)[:8]}, keys[1:]


PLOTS: tuple[Callable[[Subject], Plot | None], ...] = (
    comparison, sweep, inclusion, coefficients, links, lattice, marginals, elbo, traces,
)  # fmt: skip
