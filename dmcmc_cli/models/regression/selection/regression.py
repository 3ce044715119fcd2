"""Selection among the columns of a table, for any family."""

from functools import cache
from typing import Any

import numpy as np

from dmcmc_cli.inference.model import Report
from dmcmc_cli.inference.observer import Estimates
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.inference.variational.tables import summary_of
from dmcmc_cli.models.regression.design import Design, read_design
from dmcmc_cli.models.regression.selection import averaged, tables
from dmcmc_cli.models.regression.selection.coefficients import RegressionCoefficients
from dmcmc_cli.models.regression.selection.model import Selection
from dmcmc_cli.models.regression.selection.space import Space
from dmcmc_cli.models.regression.settings import GPriorSettings


class RegressionSelection(Selection):
    coefficients: RegressionCoefficients

    def __init__(self, settings: Any, neighborhood: NeighborhoodSettings, rows: Any = None) -> None:
        design = read_design(settings, selecting=True, rows=rows)
        sizes = len(design.rows), design.response.counts.sum()
        space = Space(design.encoder, design.always, settings.prior, *sizes, neighborhood)
        super().__init__(space, _coefficients(space, design, settings), design.description)
        self.notes = design.notes

    def report(self, estimates: Estimates) -> Report:
        space, coefficients = self.space, self.coefficients

        @cache
        def draws() -> Any:
            rng = np.random.default_rng(0)
            return coefficients.draws(tables.resampled(estimates, rng), rng)

        made = {
            "inclusion": tables.inclusion(space, coefficients.units, estimates),
            "coefficients": lambda: averaged.coefficients(
                space,
                coefficients.units,
                coefficients.design.family.ratio_columns,
                estimates,
                draws(),
            ),
            "models": lambda: tables.models(space, estimates),
            "credible_sets": lambda: tables.credible_sets(space, coefficients.gram, estimates),
            "coefficient_draws": draws,
            "terms": lambda: coefficients.design.terms_table(coefficients.units),
        }

        if names := list(coefficients.hyperparameters):
            made["hyperparameters"] = lambda: summary_of(
                {name: draws().groupby("draw")[name].first().to_numpy() for name in names}
            )

        def facts() -> dict[str, Any]:
            typical = space.typical(estimates.features.mean[: space.n_predictors])
            return {"notes": coefficients.notes_on(typical)}

        return Report(made, "inclusion", facts)


def _coefficients(space: Space, design: Design, settings: Any) -> RegressionCoefficients:
    """Each is imported only if it is needed, since one of them waits for scipy."""
    if isinstance(settings.prior, GPriorSettings):
        from dmcmc_cli.models.regression.selection.integrated import LinearCoefficients

        return LinearCoefficients(space, design, settings.prior)
    from dmcmc_cli.models.regression.selection.sampled import SampledCoefficients

    return SampledCoefficients(space, design, settings)
