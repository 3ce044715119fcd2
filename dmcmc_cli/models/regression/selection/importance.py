"""Weighing every model of a family whose evidence has no closed form, by importance sampling."""

from dataclasses import replace

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.inference.observer import Estimates
from dmcmc_cli.inference.variational.grid import grid_over
from dmcmc_cli.inference.variational.importance import importance_sample
from dmcmc_cli.inference.variational.mixture import Mixture
from dmcmc_cli.inference.variational.natural import fit_natural
from dmcmc_cli.inference.variational.sample import Sample
from dmcmc_cli.models.regression.posterior import RegressionPosterior
from dmcmc_cli.models.regression.selection.space import Space
from dmcmc_cli.models.regression.selection.weighed import Weighed
from dmcmc_cli.models.regression.settings import COEFFICIENT_DRAWS

LEAST_DRAWS = 1000
MOST_KEPT = 2**25  # numbers, of all the models' coefficients
MOST_UNSOUND = 1e-4  # probability, of the models whose importance weights cannot be trusted


def sample_of(posterior: RegressionPosterior, rng: np.random.Generator) -> Sample:
    """Of the coefficients, and then the logs of any hyperparameters."""
    if not posterior.hyperparameters:
        return importance_sample(posterior, fit_natural(posterior).q, rng, LEAST_DRAWS)
    mixture = Mixture(posterior, grid_over(posterior))
    return mixture.read(importance_sample(mixture, mixture.start, rng, LEAST_DRAWS))


def weigh_models(space: Space, whole: RegressionPosterior, rng: np.random.Generator) -> Weighed:
    models, width = space.models(), space.n_columns
    evidences, errors, sizes, is_unsound = np.zeros((4, len(models)))
    moments = np.zeros((len(models), 2, width))
    each = max(4, min(COEFFICIENT_DRAWS, MOST_KEPT // moments.size))
    unknowns = np.zeros((len(models), each, width + len(whole.hyperparameters)), np.float32)
    for i, x in enumerate(models):
        columns = np.sort(space.columns_in(x))
        sample, k = sample_of(whole.of_columns(columns), rng), len(columns)
        evidences[i], errors[i], sizes[i] = sample.log_evidence, sample.mcse, sample.ess
        is_unsound[i] = not sample.is_sound
        moments[i][:, columns] = [
            sample.weights @ sample.points[:, :k] ** power for power in (1, 2)
        ]
        unknowns[i, :, :k], unknowns[i, :, width:] = np.hsplit(sample.resampled(each, rng), [k])
    found = Weighed.of_list(
        space, models, evidences, moments.reshape(len(models), -1), errors, sizes
    )

    # A model has as many snapshots as it is likely to be asked for, each with coefficients.
    chances = np.exp(evidences + space.prior.log_probability(models) - found.log_evidence)
    counts = np.minimum(np.ceil(chances * COEFFICIENT_DRAWS), each).astype(int)
    rows, draws = np.nonzero(np.arange(each) < counts[:, None])
    snapshots = np.hstack([space.packed(models)[rows], unknowns[rows, draws].view(np.uint8)])
    weights = chances[rows] / counts[rows]

    def mcse_of_events(events: Array, count: int) -> Floats:
        """An error in one model's evidence moves its own event, and all the rest against it."""
        shares = np.bincount(events, weights, count)[:count]
        own = np.bincount(events, weights * (chances * errors**2)[rows], count)[:count]
        return np.sqrt((own * (1 - 2 * shares) + shares**2 * (chances**2 @ errors**2)).clip(0))

    return replace(
        found,
        estimates=Estimates(
            found.estimates.features, snapshots, weights, mcse_of_events=mcse_of_events
        ),
        log_targets=np.log(chances[rows]) + found.log_evidence,
        hyperparameters=np.exp(unknowns[rows, draws, width:].astype(float)),
        is_sound=chances @ is_unsound < MOST_UNSOUND,
    )
