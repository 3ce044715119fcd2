"""`predict`."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from dmcmc_cli.errors import InputError
from dmcmc_cli.files.folder import load
from dmcmc_cli.files.result import Result
from dmcmc_cli.files.source import Source
from dmcmc_cli.models.regression.prediction import predictions


def predict(run: Result | str | os.PathLike[str], data: Any) -> pd.DataFrame:
    """A mean and a 95% interval for each row of `data`, which is a path or a DataFrame.

    For logistic regression they are those of the event's probability. For linear regression the
    interval is for a new observation, and `mean_low` and `mean_high` bound its expectation.
    """
    return predictions(run if isinstance(run, Result) else load(run), _source(data))


def _source(data: Any) -> Source:
    if isinstance(data, pd.DataFrame):
        return Source.of_frame(data)
    if data != "-" and not Path(data).exists():
        raise InputError(f"{data}: there is no such file.")
    return Source.of_stdin() if data == "-" else Source.at(Path(data))
