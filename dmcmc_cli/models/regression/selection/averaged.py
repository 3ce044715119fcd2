"""The table of coefficients, averaged over models. Each counts as 0 where its predictor is out."""

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Floats
from dmcmc_cli.inference.observer import Estimates
from dmcmc_cli.models.regression.family import interval_ranks
from dmcmc_cli.models.regression.selection.space import Space
from dmcmc_cli.models.regression.selection.tables import moments, probabilities
from dmcmc_cli.models.regression.settings import COEFFICIENT_DRAWS
from dmcmc_cli.models.regression.units import Units


def coefficients(
    space: Space, units: Units, ratios: tuple[str, ...], estimates: Estimates, draws: pd.DataFrame
) -> pd.DataFrame:
    """Means and sds come from every reading, and what needs more than moments from `draws`."""
    p, k, intercept = space.n_predictors, space.n_columns, units.intercept
    names = units.names[: max(k, (intercept or 0) + 1)]
    features, padding = estimates.features, np.zeros(len(units.names) - k)

    def in_units(rows: Floats) -> Floats:
        slopes = np.pad(rows[:, p : p + k], ((0, 0), (0, len(padding))))
        return units.of_rows(slopes)[:, : len(names)]

    mean, mcse = in_units(features.mean[None])[0], features.mcse_of(in_units)
    sd = np.append(moments(space, estimates)[1], padding) * units.per_unit
    chances = np.append(space.by_column(probabilities(space, estimates), 1.0), 1 + padding)
    if intercept is not None:
        mean[intercept] += units.response_centre or 0.0
        sd[intercept] = draws.loc[draws["variable"] == names[intercept], "value"].std()
    (low, high), share_above = _from_draws(draws, names)
    sd, chances = sd[: len(names)], chances[: len(names)]
    columns = {"mean": mean, "sd": sd, "low": low, "high": high}
    with np.errstate(all="ignore"):
        columns |= dict(zip(ratios, np.exp([mean, low, high])))
        if_included = np.where(chances > 0, mean / chances, np.nan)
    is_above = np.where(np.isnan(share_above), mean > 0, share_above)  # if it was never drawn
    columns |= {"p_positive": chances * is_above, "mean_if_included": if_included, "mcse": mcse}
    return pd.DataFrame({"variable": names} | columns)


def _from_draws(draws: pd.DataFrame, names: list[str]) -> tuple[Floats, Floats]:
    """Each interval, with a 0 for every draw that lacks the variable; and of those that have it,
    the share above 0."""
    draws = draws[draws["value"] != 0]
    codes, values = pd.Index(names).get_indexer(pd.Index(draws["variable"])), draws["value"]
    ordered = np.append(values.to_numpy()[np.lexsort((values, codes))], 0.0)
    counts = np.bincount(codes, minlength=len(names))
    n_below = np.bincount(codes[values < 0], minlength=len(names))
    starts, n_zeros = np.cumsum(counts) - counts, COEFFICIENT_DRAWS - counts
    ranks = interval_ranks(COEFFICIENT_DRAWS)[:, None]
    places = np.where(ranks < n_below, ranks, ranks - n_zeros)
    is_zero = (ranks >= n_below) & (places < n_below)
    with np.errstate(invalid="ignore"):
        return ordered[np.where(is_zero, -1, starts + places)], 1 - n_below / counts
