"""A number with normal errors. Under a g-prior its coefficients and its sd integrate out."""

from typing import Any

import numpy as np
from pydantic import Field

from dmcmc_cli.arrays import Floats
from dmcmc_cli.files.table import Table
from dmcmc_cli.models.regression.family import Family, LinearPredictor, Response, refuse_rows
from dmcmc_cli.models.regression.settings import NOISE, GPriorSettings, RegressionSettings


class NormalSettings(RegressionSettings):
    prior: GPriorSettings = Field(default_factory=GPriorSettings)


class Normal(Family):
    noise_column = NOISE

    def read_response(self, table: Table, settings: NormalSettings) -> Response:
        column = table.column(settings.response, "target.response")
        values = column.numbers(
            ", or name it in `missing_values`. For a yes/no response, use logistic_regression"
        )
        refuse_rows(column, np.isinf(values), "the value is infinite")
        return Response([column.name], values, np.ones(len(values)))

    def unit(self, noise: Any) -> float:
        return noise.mean()

    def log_densities(self, eta: Floats, y: Floats, sizes: Floats, noise: Any) -> Floats:
        return -0.5 * ((y - eta) / noise) ** 2 - np.log(noise * np.sqrt(2 * np.pi))

    def predict(self, eta: LinearPredictor, sizes: Floats, noise: Any) -> dict[str, Floats]:
        """The interval of a new response, and then that of its mean."""
        errors = np.random.default_rng(0).standard_normal(len(noise), np.float32)
        errors *= noise / eta.unit
        ends = *eta.interval(errors), *eta.interval()
        return {"mean": eta.middle[:, 0]} | dict(
            zip(("low", "high", "mean_low", "mean_high"), ends)
        )
