"""The tables of a variational fit, in the data's units."""

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import LEVELS, Floats
from dmcmc_cli.inference.variational.inference import Inference
from dmcmc_cli.inference.variational.posterior import Posterior
from dmcmc_cli.inference.variational.sample import Sample, lengths

DRAWS = 4000


def tables(
    posterior: Posterior, found: Inference, rng: np.random.Generator
) -> dict[str, pd.DataFrame]:
    names, sampled, q = list(posterior.names), found.sampled, found.fit.q
    sample, d = sampled.read(found.sample), len(names)
    points, root = sampled.in_data_units(sample.points), posterior.in_data_units(q.root.T)
    mean, sd, mcse, _ = (column[:d] for column in found.spread)
    low, high = _interval(sampled, sample, points)[:, :d]
    columns = {"mean": mean, "sd": sd, "low": low, "high": high}
    with np.errstate(over="ignore"):
        ratios = (
            np.exp([mean, low, high]) if posterior.has_ratios else np.full((3, len(mean)), np.nan)
        )
    columns |= dict(zip(posterior.ratio_columns, ratios))
    columns |= {"q_mean": posterior.in_data_units(q.mean), "q_sd": lengths(root), "mcse": mcse}
    draws = sampled.in_data_units(sample.resampled(min(DRAWS, len(points)), rng))
    others = dict(zip((prior.name for prior in posterior.hyperparameters), np.exp(draws[:, d:].T)))
    return {
        "coefficients": pd.DataFrame({"variable": names} | columns),
        **({"hyperparameters": summary_of(others)} if others else {}),
        **matrix_tables(names, root.T @ root, draws[:, :d], others),
        "elbo": pd.DataFrame({"iteration": range(len(found.fit.trace)), "elbo": found.fit.trace}),
    }


def summary_of(draws: dict[str, Floats]) -> pd.DataFrame:
    rows = [(name, x.mean(), x.std(), *np.quantile(x, LEVELS)) for name, x in draws.items()]
    return pd.DataFrame(rows, columns=["variable", "mean", "sd", "low", "high"])


def matrix_tables(
    names: list[str], covariance: Floats, draws: Floats, others: dict[str, Floats]
) -> dict[str, pd.DataFrame]:
    """`others` are further columns of the draws."""
    return {
        "covariance": _labelled({"variable": names}, covariance, names),
        "draws": _labelled({"chain": 0, "draw": range(len(draws)), **others}, draws, names),
    }


def _labelled(labels: dict[str, object], matrix: Floats, names: list[str]) -> pd.DataFrame:
    values = pd.DataFrame(matrix, columns=[f"x[{n}]" if n in labels else n for n in names])
    return pd.concat([pd.DataFrame(labels), values], axis=1)


def _interval(posterior: Posterior, sample: Sample, points: Floats) -> Floats:
    order = np.argsort(points.T, axis=1)
    rows = np.take_along_axis(points.T, order, axis=1)
    ends = np.array([
        np.interp(LEVELS, np.cumsum(weights) - weights / 2, row)
        for row, weights in zip(rows, sample.weights[order])
    ]).T  # fmt: skip
    proposal = sample.proposal
    if sample.is_close:
        from scipy.special import stdtrit

        scale = lengths(posterior.in_data_units(proposal.frame.root.T))
        centre = posterior.in_data_units(proposal.frame.mean)
        exact = centre + np.outer(stdtrit(proposal.dof, LEVELS), scale)
        ends += exact - np.quantile(points, LEVELS, axis=0, method="hazen")
    return ends
