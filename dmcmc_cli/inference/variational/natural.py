"""Deterministic natural-gradient ascent of the ELBO, from the Laplace fit.

At the optimum the expected gradient of the log joint is 0, and q's precision is the expected
curvature (its diagonal, for the diagonal family). Each step moves toward both, and is halved until
the ELBO rises.
"""

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.inference.variational.gaussian import Fit, Gaussian
from dmcmc_cli.inference.variational.posterior import Expectation, Posterior
from dmcmc_cli.inference.variational.progress import FIT_SHARE, Meter, haltable
from dmcmc_cli.inference.variational.settings import ViSettings

TOLERANCE = 1e-7  # nats gained by a step
_SMALLEST_STEP = 1e-6
_CLIFF = 10.0  # nats
_DEFAULTS = ViSettings.model_construct()


def laplace(posterior: Posterior) -> Gaussian:
    return laplace_with_evidence(posterior, None, 1.0)[0]


def laplace_with_evidence(
    posterior: Posterior, start: Gaussian | None, tolerance: float = 0.01
) -> tuple[Gaussian, float]:
    mean, precision, value = _mode(posterior, start, tolerance)
    q = Gaussian.with_precision(mean, precision)
    return q, value + q.entropy - len(mean) / 2


def _mode(
    posterior: Posterior, start: Gaussian | None, tolerance: float = 1.0
) -> tuple[Floats, Floats, float]:
    """A point well within `tolerance` variances of the mode, by Newton's method; and the curvature
    and the log joint near it."""
    mean = start.mean if start else np.zeros_like(posterior.start.mean)
    here = posterior.expected(mean, None)
    for _ in range(200):
        step = np.linalg.solve(here.curvature, here.gradient)
        if (gain := float(step @ here.gradient)) < tolerance:
            return mean + step, here.curvature, here.value + gain / 2
        for _ in range(60):
            if (there := posterior.expected(mean + step, None)).value > here.value:
                break
            step /= 2
        else:
            break
        mean, here = mean + step, there
    return mean, here.curvature, here.value


def _promised_gain(q: Gaussian, here: Expectation, family: str) -> float:
    """What a whole step would add to the ELBO, to second order. It costs no pass over the data."""
    mismatch = q.root.T @ here.curvature @ q.root - np.eye(len(q.mean))
    mismatch = mismatch.diagonal() if family == "diagonal" else mismatch.ravel()
    step = np.linalg.solve(here.curvature, here.gradient)
    return step @ here.gradient / 2 + mismatch @ mismatch / 4


def fit_natural(
    posterior: Posterior, settings: ViSettings = _DEFAULTS, start: Gaussian | None = None
) -> Fit:
    def evaluate(mean: Floats, precision: Floats) -> tuple[Gaussian, Expectation, float]:
        if settings.family == "diagonal":
            q = Gaussian(mean, np.diag(precision.diagonal() ** -0.5))
        else:
            q = Gaussian.with_precision(mean, precision)
        expected = posterior.expected(*q)
        return q, expected, expected.value + q.entropy

    meter = Meter("fitting")
    mean, precision, peak = _mode(posterior, start)
    q, here, elbo = evaluate(mean, precision)
    # Where only the prior bounds one tail, the Laplace fit spreads over a cliff on the other side.
    while (
        here.value < peak - len(mean) - _CLIFF
        and (narrower := evaluate(mean, 4 * precision))[2] > elbo
    ):
        (q, here, elbo), precision = narrower, 4 * precision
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
                meter.report_elbo(trace)
            if abs(gain) < tolerance * size or size < _SMALLEST_STEP:
                return Fit(q, trace, True)
            size = min(largest, 1.2 * size) if gain > 0 else size / 2
    return Fit(q, trace, False)
