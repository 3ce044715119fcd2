"""From coefficients on the design's scale to those in the data's own units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Floats, Ints


@dataclass(frozen=True)
class Units:
    """Each slope is rescaled, and the intercept gives up what centring moved into it."""

    names: list[str]
    per_unit: Floats
    centre: Floats
    intercept: int | None  # its place among the names
    response_centre: float | None = None  # where the response was centred and scaled too

    def of_rows(self, thetas: Floats) -> Floats:
        """A linear map of the last axis, for a response that is as it was."""
        thetas = thetas * self.per_unit
        if self.intercept is not None:
            thetas[..., self.intercept] -= thetas @ self.centre
        return thetas

    def long_table(self, draws: Ints, columns: Ints, values: Floats) -> pd.DataFrame:
        """A row for each coefficient that a draw's model has."""
        order = np.argsort(draws, kind="stable")
        draws, columns = draws[order], columns[order]
        values = values[order] * self.per_unit[columns]
        if self.intercept is not None:
            shifts = (self.response_centre or 0.0) - np.bincount(
                draws, values * self.centre[columns]
            )
            values[columns == self.intercept] += shifts
        variables = pd.array(self.names, dtype="str").take(columns)
        return pd.DataFrame({"draw": draws, "variable": variables, "value": values})
