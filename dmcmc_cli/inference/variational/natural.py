"""Deterministic natural-gradient ascent of the ELBO, from the Laplace fit.

At the optimum the expected gradient of the log joint is 0, and q's precision is the expected
curvature (its diagonal, for the diagonal family). Each step moves toward both, and is halved until
the ELBO rises.
"""

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.inference.variational.gaussian import Fit, Gaussian
from dmcmc_cli.inference.variational.posterior import Expectation, Posterior
from dmcmc_cli.inference.variational.progress import FIT_SHARE, Stage, haltable
from dmcmc_cli.inference.variational.settings import ViSettings

TOLERANCE = 1e-7  # nats gained by a step
_SMALLEST_STEP = 1e-6
_DEFAULTS = ViSettings.model_construct()


def laplace(posterior: Posterior) -> Gaussian:
    mean, precision = _mode(posterior)
    return Gaussian.with_precision(mean, precision)


def _mode(posterior: Posterior) -> tuple[Floats, Floats]:
    """A point well within one sd of the mode, by Newton's method; and the curvature near it."""
    mean = np.zeros_like(posterior.start.mean)
    here = posterior.expected(mean, None)
    for _ in range(100):
        step = np.linalg.solve(here.curvature, here.gradient)
        if step @ here.gradient < 1.0:
            return mean + step, here.curvature
        for _ in range(60):
            if (there := posterior.expected(mean + step, None)).value > here.value:
                break
            step /= 2
        mean, here = mean + step, there
    return mean, here.curvature


def _promised_gain(q: Gaussian, here: Expectation, family: str) -> float:
    """What a whole step would add to the ELBO, to second order. It costs no pass over the data."""
    mismatch = q.root.T @ here.curvature @ q.root - np.eye(len(q.mean))
    mismatch = mismatch.diagonal() if family == "diagonal" else mismatch.ravel()
    step = np.linalg.solve(here.curvature, here.gradient)
    return step @ here.gradient / 2 + mismatch @ mismatch / 4


def fit_natural(posterior: Posterior, settings: ViSettings = _DEFAULTS) -> Fit:
    def evaluate(mean: Floats, precision: Floats) -> tuple[Gaussian, Expectation, float]:
        if settings.family == "diagonal":
            q = Gaussian(mean, np.diag(precision.diagonal() ** -0.5))
        else:
            q = Gaussian.with_precision(mean, precision)
        expected = posterior.expected(*q)
        return q, expected, expected.value + q.entropy

    stage = Stage("fitting")
    mean, precision = _mode(posterior)
    q, here, elbo = evaluate(mean, precision)
    largest = size = min(settings.learning_rate or 1.0, 1.0)
    trace, tolerance = [elbo], max(settings.tolerance or TOLERANCE, 1e-13 * abs(elbo))
    with haltable(FIT_SHARE):
        while len(trace) <= settings.max_iterations:
            if _promised_gain(q, here, settings.family) < tolerance:
                return Fit(q, trace, True)
            blend = precision + size * (here.curvature - precision)
            step = size * np.linalg.solve(blend, here.gradient)
            new_q, there, elbo = evaluate(q.mean + step, blend)
            gain = elbo - trace[-1]
            if gain > 0:
                q, here, precision = new_q, there, blend
                trace.append(elbo)
                stage.report_elbo(trace)
            if abs(gain) < tolerance * size or size < _SMALLEST_STEP:
                return Fit(q, trace, True)
            size = min(largest, 1.2 * size) if gain > 0 else size / 2
    return Fit(q, trace, False)
