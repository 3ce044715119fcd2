"""Black-box variational inference as Ranganath, Gerrish & Blei (2014) gave it.

The score-function gradient, with a control variate for each component, drives AdaGrad from the
prior. Scales are stepped in their logs, since AdaGrad's first step is ±1 and would take an sd of 1
to 0. A small step does not prove convergence, so the fit is also asked what it has left to gain.
"""

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.inference.variational.gaussian import Fit, Gaussian
from dmcmc_cli.inference.variational.posterior import Posterior
from dmcmc_cli.inference.variational.progress import FIT_SHARE, Meter, haltable
from dmcmc_cli.inference.variational.score import log_weights
from dmcmc_cli.inference.variational.settings import ViSettings
from dmcmc_cli.limits import require_memory

BATCH, RATE, SMALL_STEP = 1000, 1.0, 0.001


def fit_adagrad(posterior: Posterior, settings: ViSettings, rng: np.random.Generator) -> Fit:
    """`converged` says only that the steps became small."""
    d, batch = len(posterior.start.mean), settings.batch_size or BATCH
    below = np.tril_indices(d if settings.family == "full" else 0, -1)
    require_memory(40.0 * batch * (2 * d + len(below[0])), "vi.optimizer: adagrad", "Use natural")
    start, meter = posterior.start, Meter("fitting")
    log_sds = np.log(start.root.diagonal())
    parameters = np.concatenate([start.mean, log_sds, np.zeros(len(below[0]))])
    squares, trace = np.zeros_like(parameters), []
    with haltable(FIT_SHARE):
        for _ in range(settings.max_iterations):
            q, z = _unpacked(parameters, d, below), rng.standard_normal((batch, d))
            f, h = log_weights(posterior, q, z), _scores(q, z, below)
            trace.append(float(f.mean()))
            meter.report_elbo(trace, settings.max_iterations)
            gradient = _controlled_mean(h * f[:, None], h)
            squares += gradient**2
            step = (settings.learning_rate or RATE) * gradient / np.sqrt(squares + 1e-20)
            parameters += step
            if np.abs(step).max() < (settings.tolerance or SMALL_STEP):
                return Fit(_unpacked(parameters, d, below), trace, True)
    return Fit(_unpacked(parameters, d, below), trace, False)


def _unpacked(parameters: Floats, d: int, below: tuple[Ints, ...]) -> Gaussian:
    mean, log_scales, couplings = np.split(parameters.copy(), [d, 2 * d])
    root = np.diag(np.exp(log_scales))
    root[below] = couplings
    return Gaussian(mean, root)


def _scores(q: Gaussian, z: Floats, below: tuple[Ints, ...]) -> Floats:
    """The gradient of log q in each parameter, at each draw."""
    pull = z @ np.linalg.inv(q.root)
    return np.hstack([pull, pull * z * q.root.diagonal() - 1, pull[:, below[0]] * z[:, below[1]]])


def _controlled_mean(values: Floats, controls: Floats) -> Floats:
    """Of each column, less the best multiple of a control whose true mean is 0."""
    centred = controls - controls.mean(axis=0)
    multiple = (centred * values).sum(axis=0) / (centred**2).sum(axis=0)
    return values.mean(axis=0) - multiple * controls.mean(axis=0)
