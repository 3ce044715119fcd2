"""The plots of a selection, a fit and a cross-validation."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator, NullFormatter

from dmcmc_cli.report.canvas import CROSSES, MOST_BARS, Plot, Subject, label_rows, new_figure, short

MANY = 60  # predictors, beyond which only the likelier are plotted
LEAST_SHOWN = 0.02  # probability
FEWEST_BARS, MOST_EXTRA_DIGITS = 10, 4
UNLIKE_SCALES = 30  # times, between the widest interval and the narrowest


def _predictors(subject: Subject) -> pd.DataFrame | None:
    """The likeliest first. A factor or a spline has many rows, but is one predictor."""
    if (table := subject.table("inclusion")) is None or "set" in table:
        return None
    if (truth := subject.truth("inclusion")) is not None:
        table = table.assign(exact=truth)
    names, terms = table["variable"], subject.table("terms")
    if terms is not None:
        owners = terms[terms["variable"].isin(names)].set_index("variable")["predictor"]
        names = names.map(owners).fillna(names)
    table = table.assign(predictor=names).drop_duplicates("predictor")
    return table.sort_values("probability", ascending=False, kind="stable")


def _notable(predictors: pd.DataFrame) -> pd.DataFrame:
    if len(predictors) <= MANY:
        return predictors
    count = (predictors["probability"] >= LEAST_SHOWN).sum()
    return predictors[: np.clip(count, FEWEST_BARS, MOST_BARS)]


def inclusion(subject: Subject) -> Plot | None:
    if (predictors := _predictors(subject)) is None:
        return None
    table = _notable(predictors)
    figure, ((axis,),) = new_figure(height=1 + 0.25 * len(table))
    rows = range(len(table))
    axis.barh(rows, table["probability"], xerr=2 * table["mcse"], alpha=0.6)
    axis.plot(table["prior"], rows, "|", color="grey")
    if "exact" in table:
        axis.plot(table["exact"], rows, "x", color="C3")
    axis.set(xlim=(0, 1.02), xlabel="inclusion probability")
    label_rows(axis, table["predictor"])
    caption = "Black lines show ± 2 standard errors, and grey ticks the prior."
    caption += CROSSES * ("exact" in table)
    if len(table) < len(predictors):
        caption += f" These are the likeliest {len(table)} of {len(predictors):,} predictors."
    return Plot("Inclusion", caption, figure)


def inclusion_in_order(subject: Subject) -> Plot | None:
    """Among many columns, neighbours are often alike, and share a signal."""
    if (predictors := _predictors(subject)) is None or len(predictors) <= MANY:
        return None
    figure, ((axis,),) = new_figure(height=3.0)
    visible, width = predictors[predictors["probability"] > 1e-3], predictors.index.max() + 1
    axis.vlines(visible.index, 0, visible["probability"], linewidth=1)
    labelled: list[int] = []
    for place, name, chance in zip(
        visible.index[:15], visible["predictor"], visible["probability"]
    ):
        if chance > 0.1 and all(abs(place - other) > width / 60 for other in labelled):
            axis.text(place, chance + 0.02, short(name), rotation=90, ha="center", size=8)
            labelled.append(place)
    axis.set(xlim=(-0.01 * width, 1.01 * width), ylim=(0, 1.3), yticks=[0, 0.5, 1])
    axis.set(xlabel="column", ylabel="inclusion probability")
    return Plot("Inclusion along the columns", "", figure)


def _effects(subject: Subject, table: pd.DataFrame) -> pd.DataFrame:
    """The rows to plot: those of the predictors that have bars, or else the clearest."""
    terms = subject.table("terms")
    if terms is not None and len(table) > 1:
        table = table[table["variable"] != "intercept"]
    if terms is not None and (predictors := _predictors(subject)) is not None:
        wanted = _notable(predictors)[["predictor"]].merge(terms[["predictor", "variable"]])
        return wanted[["variable"]].merge(table)[:MANY]
    clarity = (table["mean"].abs() / table["sd"]).fillna(0)
    return table.loc[clarity.nlargest(MOST_BARS).index].sort_index()


def coefficients(subject: Subject) -> Plot | None:
    """A forest plot, with the table's own numbers."""
    if (whole := subject.table("coefficients")) is None or (
        table := _effects(subject, whole)
    ).empty:
        return None
    ratio = next((n for n in table if str(n).endswith("_ratio") and table[n].notna().any()), "")
    ends, rows = table[["mean", "low", "high"]].to_numpy().T, range(len(table))
    figure, ((axis,),) = new_figure(height=1 + 0.25 * len(table))
    widths = (ends[2] - ends[1])[ends[2] > ends[1]]
    caption = "Posterior means and 95% intervals."
    if ratio:
        ends = np.exp(ends.clip(-700, 700))
        axis.set_xscale("log")
        axis.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
        if (shown := ends.max() / ends.min()) < 10:
            axis.xaxis.set_minor_formatter("{x:g}" if shown < 4 else NullFormatter())
    elif len(widths) and widths.max() > UNLIKE_SCALES * np.median(widths):
        axis.set_xscale("asinh", linear_width=np.median(widths))
        caption += " The axis is stretched near 0, since the units differ."
    axis.hlines(rows, ends[1], ends[2])
    axis.plot(ends[0], rows, "o")
    axis.axvline(1 if ratio else 0, color="grey", linestyle=":")
    is_regression = subject.table("terms") is not None
    what = str(ratio).replace("_", " ") or "effect"
    axis.set_xlabel(f"{what} for one unit, or for a level" if is_regression else "value")
    label_rows(axis, table["variable"])
    numbers = axis.secondary_yaxis("right")
    numbers.set_ticks(rows, [_in_figures(*row) for row in ends.T])
    numbers.tick_params(length=0)
    numbers.spines["right"].set_visible(False)
    if "mean_if_included" in table:
        caption += " They are averaged over models, so an unlikely predictor shows no effect."
    if len(table) < len(whole) - is_regression:
        caption += f" These are {len(table)} of the table's {len(whole):,} rows."
    return Plot("Effects" if is_regression else "Coefficients", caption, figure)


def _in_figures(mean: float, low: float, high: float) -> str:
    """With enough digits for a narrow interval, such as that of a ratio near 1."""
    narrowness = abs(mean) / (high - low) if high > low else 0.0
    digits = 3 + min(int(np.log10(max(narrowness, 1.0))), MOST_EXTRA_DIGITS)
    return f"{mean:.{digits}g} ({low:.{digits}g} to {high:.{digits}g})"


def calibration(subject: Subject) -> Plot | None:
    if (table := subject.table("calibration")) is None:
        return None
    figure, ((axis,),) = new_figure(height=4.5)
    axis.errorbar(table["predicted"], table["observed"], 2 * table["se"], fmt="o")
    middle = table["predicted"].mean()
    axis.axline((middle, middle), slope=1, color="grey", linestyle=":")
    axis.set(xlabel="mean prediction", ylabel="mean outcome")
    caption = (
        "Held-out rows, in tenths by their prediction, with ± 2 standard errors. Points near the "
        "dotted line mean that the predictions can be taken as they stand."
    )
    return Plot("Calibration", caption, figure)


def elbo(subject: Subject) -> Plot | None:
    if (table := subject.table("elbo")) is None:
        return None
    figure, ((axis,),) = new_figure(height=2.6)
    evidence = subject.run.run["log_evidence"]
    axis.plot(table["iteration"], table["elbo"], ".-", label="ELBO, a lower bound")
    axis.axhline(evidence, color="C3", linestyle=":", label="log evidence")
    depth = max(2 * (evidence - table["elbo"][len(table) // 3 :].min()), 0.02)
    axis.set(xlabel="iteration", ylabel="nats", ylim=(evidence - depth, evidence + 0.3 * depth))
    axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    axis.ticklabel_format(axis="y", useOffset=False)
    axis.legend(loc="lower right")
    caption = "The gap shows how far the posterior is from a Gaussian. Estimates correct for it."
    return Plot("The fit", caption, figure)
