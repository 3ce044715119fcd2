"""A number with normal errors. Under a g-prior its coefficients and its sd integrate out."""

from typing import Any

import numpy as np
from pydantic import Field

from dmcmc_cli.arrays import Floats
from dmcmc_cli.files.table import Table
from dmcmc_cli.models.regression.family import Family, LinearPredictor, Response, refuse_rows
from dmcmc_cli.models.regression.settings import GPriorSettings, RegressionSettings


class NormalSettings(RegressionSettings):
    prior: GPriorSettings = Field(default_factory=GPriorSettings)


class Normal(Family):
    def read_response(self, table: Table, settings: NormalSettings) -> Response:
        column = table.column(settings.response, "target.response")
        values = column.numbers(
            ", or name it in `missing_values`. For a yes/no response, use logistic_regression"
        )
        refuse_rows(column, np.isinf(values), "the value is infinite")
        return Response([column.name], values, np.ones(len(values)))

    def log_densities(self, eta: Floats, y: Floats, sizes: Floats, sd: Any) -> Floats:
        return -0.5 * ((y - eta) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))

    def predict(self, eta: LinearPredictor, errors: Floats | None) -> dict[str, Floats]:
        """The interval of a new response, and then that of its mean."""
        ends = *eta.interval(errors), *eta.interval()
        return {"mean": eta.middle[:, 0]} | dict(
            zip(("low", "high", "mean_low", "mean_high"), ends)
        )
