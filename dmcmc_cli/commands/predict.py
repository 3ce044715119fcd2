"""`predict`."""

import os
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from dmcmc_cli.errors import ConvergenceWarning, InputError
from dmcmc_cli.files.folder import load
from dmcmc_cli.files.result import Result
from dmcmc_cli.files.source import Source
from dmcmc_cli.limits import sharing_cores
from dmcmc_cli.models.regression.prediction import predictions


def predict(
    run: Result | str | os.PathLike[str],
    data: Any,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """A mean and a 95% interval for each row of `data`, which is a path or a DataFrame.

    For logistic regression they are those of the event's probability. For linear regression the
    interval is for a new observation, and `mean_low` and `mean_high` bound its expectation.
    Rows keep their order, index and ids. The `encoding` is by default that of the run's data.
    """
    run, source = run if isinstance(run, Result) else load(run), _source(data)
    source.encoding = encoding or run.config["target"].get("encoding")
    with sharing_cores(run.config["run"]["workers"]):
        table = predictions(run, source, sheet)
    if not run.run["converged"]:
        warnings.warn(
            f"The run behind these predictions says: {run.verdict}", ConvergenceWarning, 2
        )
    return table


def _source(data: Any) -> Source:
    if isinstance(data, pd.DataFrame):
        return Source.of_frame(data)
    if data != "-" and not Path(data).exists():
        raise InputError(f"{data}: there is no such file.")
    return Source.of_stdin() if data == "-" else Source.at(Path(data))
