"""The plots of runs that hold other runs."""

from typing import Any

import pandas as pd

from dmcmc_cli.report.canvas import Plot, Subject, label_rows, new_figure, short

MOST_PANELS = 8
WIDE = 30  # times, over which a setting gets a log scale


def comparison(subject: Subject) -> Plot | None:
    if (table := subject.table("compare")) is None:
        return None
    measures = ["ess_per_second", "ess_per_step", "steps_per_second"]
    measures = measures if "speedup" in table else ["log_bayes_factor"]
    figure, axes = new_figure(1, len(measures), 1 + 0.35 * len(table), sharey=True)
    for axis, measure in zip(axes[0], measures):
        bars = axis.barh(table.index, table[measure].fillna(0), alpha=0.6)
        axis.bar_label(bars, fmt="{:.3g}", padding=2)
        axis.set(xlabel=measure.replace("_", " ").replace("ess", "ESS"), xticks=[])
        axis.margins(x=0.3)
    label_rows(axes[0, 0], table["name"])
    return Plot("Side by side", "Longer is better.", figure)


def sweep(subject: Subject) -> Plot | None:
    if not (keys := subject.run.run.get("sweep")):
        return None
    table = subject.run.table().rename(columns={"se": "mcse"})
    panels, lines = _sweep_panels(table, keys)
    figure, axes = new_figure(-(-len(panels) // 2), min(2, len(panels)), 2.6)
    for axis, (title, (rows, measure)) in zip(axes.flat, panels.items()):
        for label, line in rows.groupby(lines, sort=False) if lines else [((), rows)]:
            x = line[keys[0]] if line[keys[0]].dtype.kind in "fi" else line[keys[0]].map(short)
            errors = 2 * line["mcse"].fillna(0) if "mcse" in line else None
            name = short(", ".join(map(str, label)))
            axis.errorbar(x, line[measure], errors, marker=".", label=name)
        axis.set(xlabel=keys[0], ylabel=short(title))
        if rows[measure].isna().all():  # A log scale needs something to show.
            continue
        if (x := rows[keys[0]]).dtype.kind in "fi" and x.max() > WIDE * x.min() > 0:
            axis.set_xscale("log")
        if measure == "probability":
            axis.set_ylim(-0.03, 1.03)
        if measure.startswith("ess"):
            axis.set_yscale("log")
            axis.yaxis.set_major_formatter("{x:g}")
            axis.yaxis.set_minor_formatter("")
    for axis in axes.flat[len(panels) :]:
        axis.set_visible(False)
    if lines:
        axes[0, 0].legend(fontsize=8)
    caption = "Bars show ± 2 standard errors." * ("mcse" in table)
    if "variable" in table and table["variable"].nunique() > MOST_PANELS:
        caption += " These variables change the most, or are the likeliest. The table has the rest."
    return Plot("The sweep", caption, figure)


def _sweep_panels(table: pd.DataFrame, keys: list[str]) -> tuple[dict[str, Any], list[str]]:
    """The rows and the column for each panel; and the columns that tell its lines apart."""
    if "name" in table:
        measures = [m for m in ("ess_per_second", "ess_per_step", "log_bayes_factor") if m in table]
        return {m.replace("_", " "): (table, m) for m in measures}, [*keys[1:], "name"]
    if "metric" in table:
        scores = table.groupby("metric", sort=False)
        return {str(name): (rows, "value") for name, rows in scores}, keys[1:]
    if "linked" in table:
        counts = table.groupby(keys, sort=False)["linked"].sum().reset_index()
        return {"links": (counts, "linked")}, keys[1:]
    if "cluster" in table:
        counts = table.groupby(keys, sort=False)["cluster"].nunique().reset_index()
        return {"clusters": (counts, "cluster")}, keys[1:]
    measure = "mean" if "mean" in table else "probability"
    named = table["variable"].astype(str)
    if "value" in table:
        named += " = " + table["value"].astype(str)
    groups = table.groupby(named, sort=False)
    chosen = _importance(groups, measure).nlargest(MOST_PANELS).index
    return {str(name): (rows, measure) for name, rows in groups if name in chosen}, keys[1:]


def _importance(groups: Any, measure: str) -> pd.Series:
    """A probability matters if it is high or changes. A mean does if it moves by many sds."""
    highest, lowest = groups[measure].max(), groups[measure].min()
    if measure == "probability":
        return highest - lowest + highest / 2
    # A derived row, such as a specific heat, has no sd. There are few, and they are always wanted.
    sds = groups["sd"].mean()
    return ((highest - lowest) / sds).fillna(0).mask(sds.isna(), float("inf"))
