"""What the families for counts share. A row's mean is its exposure times e^η."""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from dmcmc_cli.arrays import Floats
from dmcmc_cli.errors import InputError, suggestion
from dmcmc_cli.files.table import Column, Table
from dmcmc_cli.models import COUNTS
from dmcmc_cli.models.regression.family import (
    ExponentialFamily,
    LinearPredictor,
    Response,
    interval_of,
    read_counts,
    refuse_rows,
)
from dmcmc_cli.models.regression.settings import GlmSettings
from dmcmc_cli.schema import Label

MOST_COUNT = 1e12
# In a predicted mean, no draw counts for more than so many times the top of its interval. With few
# events, one draw from the far tail of the prior would otherwise outweigh all the rest.
MOST_EXCESS = 10.0
_MOST_MEAN = 1e18  # that numpy will draw a count for


def _known(name: str) -> str:
    if name not in COUNTS:
        raise ValueError(f"there is no distribution {name!r}. {suggestion(name, COUNTS)}")
    return name


class CountsSettings(GlmSettings):
    distribution: Annotated[Label, AfterValidator(_known)] = "negative_binomial"
    exposure: Label | None = None


class Counts(ExponentialFamily):
    size_key = "exposure"
    usual_sd = 1.0  # A count says more than a yes or a no, and a wider prior drops real effects.

    def read_response(self, table: Table, settings: CountsSettings) -> Response:
        column = table.column(settings.response, "target.response")
        counts = read_counts(column)
        refuse_rows(column, counts > MOST_COUNT, f"a count must be at most {MOST_COUNT:g}")
        if settings.exposure is None:
            return Response([column.name], counts, np.ones(len(counts)))
        exposures = table.column(settings.exposure, "target.exposure")
        if exposures.name == column.name:
            raise InputError("target.exposure: it is the response. Name another column.")
        sizes = self.read_sizes(exposures)
        refuse_rows(exposures, (sizes == 0) & (counts > 0), "there are events with no exposure")
        return Response([column.name, exposures.name], counts, sizes)

    def read_sizes(self, column: Column) -> Floats:
        sizes = column.numbers()
        problem = "an exposure must be a number from 0 up, and not its log"
        refuse_rows(column, np.isinf(sizes) | (sizes < 0), problem)
        return sizes

    def frailties(self, noise: Floats | None, rng: np.random.Generator) -> Floats | float:
        """For each draw, the factor by which a row's own rate differs from its mean."""
        return 1.0

    def predict(
        self, eta: LinearPredictor, sizes: Floats, noise: Floats | None
    ) -> dict[str, Floats]:
        """The interval of a new count, and then that of its mean."""
        rng = np.random.default_rng(0)
        with np.errstate(over="ignore"):
            means = sizes[:, None] * np.exp(eta.middle + eta.offsets)
            mean_low, mean_high = sizes * np.exp(eta.interval())
        rates = np.nan_to_num(means * self.frailties(noise, rng)).clip(max=_MOST_MEAN)
        low, high = interval_of(rng.poisson(rates).astype(float))
        ends = {"low": low, "high": high, "mean_low": mean_low, "mean_high": mean_high}
        return {"mean": np.minimum(means, MOST_EXCESS * mean_high[:, None]).mean(axis=1)} | ends
