"""The plot of a fine-mapping run."""

import numpy as np
import pandas as pd

from dmcmc_cli.report.canvas import Plot, Subject, new_figure, short

MOST_LOCI = 6
NAMED = 0.5  # the probability from which a variant in no set is labelled


def locus(subject: Subject) -> Plot | None:
    table = subject.table("inclusion")
    if table is None or "set" not in table:
        return None
    names = table.get("locus", pd.Series("", table.index))
    ranked = table["set"].groupby(names, sort=False).nunique().nlargest(MOST_LOCI).index
    figure, axes = new_figure(2 * len(ranked), 1, 2.2)
    for name, (upper, lower) in zip(ranked, axes.reshape(-1, 2)):
        rows = table[names == name]
        is_placed = "position" in rows and rows["position"].notna().all()
        rows = rows.assign(x=rows["position"] / 1e6 if is_placed else np.arange(len(rows)) + 1)
        for number, own in rows.groupby(rows["set"].fillna(0).astype(int)):
            style = (
                {"color": f"C{(number - 1) % 10}", "s": 26} if number else {"color": "0.7", "s": 8}
            )
            lead = short(own["variable"][own["probability"].idxmax()])
            upper.scatter(
                own["x"], own["z"].abs(), label=f"set {number}: {lead}" if number else None, **style
            )
            lower.scatter(own["x"], own["probability"], **style)
        for _, row in rows[rows["set"].isna() & (rows["probability"] > NAMED)].iterrows():
            lower.text(row["x"], row["probability"], f" {short(row['variable'])}", size=8)
        upper.set(title=short(name), ylabel="|z|")
        lower.sharex(upper)
        lower.set(ylim=(-0.04, 1.04), ylabel="probability of being causal")
        lower.set_xlabel("position, Mb" if is_placed else "variant")
        if rows["set"].notna().any():
            upper.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    caption = "A colour for each 95% credible set, named by its likeliest variant. Grey is in none."
    if names.nunique() > MOST_LOCI:
        caption += f" These are the {MOST_LOCI} loci with the most sets, of {names.nunique():,}."
    return Plot("The locus" if len(ranked) == 1 else "The loci", caption, figure)
