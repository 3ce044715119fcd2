"""`report`: one self-contained page."""

import base64
import io
import os
import warnings
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd
import yaml
from matplotlib.figure import Figure

from dmcmc_cli.config import config_of_run
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.folder import EXACT_METHODS, folder_of, load, table_suffix
from dmcmc_cli.files.result import Result
from dmcmc_cli.files.saved_config import with_inputs
from dmcmc_cli.files.writing import cell_text, write_text
from dmcmc_cli.models import KINDS
from dmcmc_cli.report.canvas import STYLE, Plot, Subject
from dmcmc_cli.report.plots import PLOTS

FIRST_ROWS, MOST_CELLS = 20, 10_000  # of a table
_FURTHER_TABLES = (
    "coefficients",
    "hyperparameters",
    "credible_sets",
    "review",
    "weights",
    "suspects",
    "sizes",
    "loci",
    "models",
    "summary",
    "chains",
    "ladder",
)
_LEGENDS = {
    "inclusion": "mcse is the probability's Monte Carlo error. Any coefficients are per unit of "
    "the data, averaged over models, and 0 where a predictor is out.",
    "coefficients": "Per unit of the data, with 95% intervals. From a selection they are averaged "
    "over models, and 0 where a predictor is out. From a fit, q_mean and q_sd are those of the "
    "Gaussian, before importance sampling corrected it.",
    "credible_sets": "With probability coverage, at least one of a set is in. min_abs_corr is the "
    "weakest correlation within it.",
    "clusters": "probability is a record's mean chance of being the same entity as the others of "
    "its cluster, or else of being alone.",
    "review": "The most doubtful pairs. A log_ratio above 0 speaks for a link.",
    "weights": "How often each level of agreement occurs among links and among other pairs. "
    "field_weight is under 1 for a field that overlaps others.",
    "scores": "On held-out rows, with standard errors. log_score is the mean log of the predicted "
    "probability or density, so higher is better. A calibration_slope under 1 means that "
    "predictions are too extreme. coverage is that of the 95% intervals.",
    "summary": "log_target is the log of the unnormalised probability. mcse is the mean's Monte "
    "Carlo error, and ess the effective sample size.",
}
MOST_CHECKED = 2000  # probabilities, against the exact ones


def write_report(run: Result | str | os.PathLike[str]) -> Path:
    """Write `report.html` in the run's folder, and return its path."""
    run = folder_of(run)
    result, path = load(run), run / "report.html"
    if not result.table_names:
        raise InputError(f"{run}: the run has no tables yet. Finish it with `dmcmc resume`.")
    names = dict.fromkeys([result.run["main_table"], *_FURTHER_TABLES])
    if result.run.get("method") in EXACT_METHODS:
        del names["chains"]
    suffix = table_suffix(result.run)
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    page = environment.get_template("page.html").render(
        name=run.resolve().name,
        run=result.run,
        plots=list(map(_embedded, _plots(Subject(result, _exact_answer(result))))),
        tables=[_listed(n, result.table(n), suffix) for n in names if n in result.table_names],
        other_files=[name + suffix for name in result.table_names if name not in names],
        config=yaml.safe_dump(
            with_inputs(result.config, result.run["inputs"], lambda _, file: Path(file).name),
            sort_keys=False,
            allow_unicode=True,
            default_flow_style=None,
        ),
    )
    write_text(path, page)
    return path


class Figures(dict[str, Figure]):
    def _repr_html_(self) -> str:
        images = (_embedded(Plot(title, "", figure)) for title, figure in self.items())
        return "".join(
            f'<h4>{escape(i["title"])}</h4><img src="data:image/png;base64,{i["png"]}">'
            for i in images
        )


def plots(run: Result) -> Figures:
    """The plots of a run's report, by title."""
    return Figures({plot.title: plot.figure for plot in _plots(Subject(run, None))})


def _plots(subject: Subject) -> list[Plot]:
    with matplotlib.rc_context(STYLE):
        return [plot for make in PLOTS if (plot := make(subject))]


def _exact_answer(result: Result) -> Result | None:
    """Where it takes a moment, and the inputs are as they were. A user's code is never run."""
    run, folder = result.run, result.folder
    if run["command"] != "sample" or "sweep" in run or run["method"] in EXACT_METHODS or not folder:
        return None
    if run["kind"] not in KINDS or KINDS[run["kind"]].runs_user_code:
        return None
    plotted = [name for name in ("marginals", "inclusion") if name in result.table_names]
    is_by_position = "sizes" in result.table_names  # That plot has no place for it.
    if not plotted or is_by_position or len(result.table(plotted[0])) > MOST_CHECKED:
        return None
    with suppress(InputError):
        from dmcmc_cli.commands.exact import exact_if_quick
        from dmcmc_cli.commands.jobs import model_of

        config = config_of_run(folder)
        return exact_if_quick(config, model_of(config))
    return None


def _embedded(plot: Plot) -> dict[str, str]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plot.figure.savefig(image := io.BytesIO(), format="png", dpi=130)
    return {
        "title": plot.title,
        "caption": plot.caption,
        "png": base64.b64encode(image.getvalue()).decode(),
    }


def _listed(name: str, table: pd.DataFrame, suffix: str) -> dict[str, Any]:
    """Its first rows are shown, many more can be opened, and a file has them all."""
    order = ""
    if len(table) > FIRST_ROWS and name == "inclusion" and table.columns[0] == "variable":
        table = table.sort_values("probability", ascending=False, kind="stable")
        order = "The likeliest come first."
    elif len(table) > FIRST_ROWS and name == "clusters" and table.columns[0] == "record":
        is_alone = ~table["cluster"].duplicated(keep=False)
        table = table.iloc[np.lexsort([table["cluster"], is_alone])]
        order = "Records that are alone come last."
    shown = table.head(MOST_CELLS // max(table.shape[1], 1))
    rows = [list(map(cell_text, row)) for row in shown.itertuples(index=False)]
    first = len(rows) if len(rows) <= 2 * FIRST_ROWS else FIRST_ROWS
    return {
        "name": name.replace("_", " "),
        "file": name + suffix,
        "legend": f"{order} {_LEGENDS.get(name, '')}",
        "columns": list(shown.columns),
        "is_text": [dtype.kind not in "fiu" for dtype in shown.dtypes],
        "rows": rows,
        "first": first,
        "total": len(table),
    }
