"""Black-box variational inference: only values of the log joint are asked for.

With f = log p - log q, the ELBO's gradient is E[f · ∇ log q] (Ranganath, Gerrish & Blei 2014). In
coordinates z that whiten q, the natural gradient is E[z f] for the mean and -E[(z zᵀ - I) f] for
the precision. Antithetic pairs separate the two: the odd part of f gives one, the even part the
other. Both vanish at the optimum, and their size there predicts the nats that are left to gain.

The batch grows whenever noise makes up most of that prediction. The fit stops when the prediction,
noise included, is under the tolerance, so a noisy gradient can never pass for a small one.
"""

from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.variational.gaussian import Fit, Gaussian
from dmcmc_cli.inference.variational.posterior import Posterior
from dmcmc_cli.inference.variational.progress import FIT_SHARE, Meter, haltable
from dmcmc_cli.inference.variational.settings import ViSettings

TOLERANCE = 0.01  # nats left to gain
# With a long tail the noise falls slowly. So a batch grows only this much, and after so many noisy
# steps at that size, a fit within a multiple of the tolerance will do.
GROWTH, MOST_NOISY, ROUGHLY = 32, 3, 30
_CHUNK = 2**13
LEAST_DRAWS, DRAWS_A_DIMENSION, RATE = 1000, 64, 0.8  # of a step, by default
NEAR = 10  # nats a dimension from the best fit. Further off, even a noisy step gains.
NOISY_GAIN, NOISY_TOLERANCE = 0.3, 0.5  # A slope is noisy if its noise is above both these shares.


class Slope(NamedTuple):
    """The natural gradient at q, in whitened coordinates."""

    elbo: float
    elbo_se: float
    mean: Floats
    precision: Floats
    gain: float  # predicted
    noise: float  # the part of `gain` that is Monte Carlo error


def log_weights(posterior: Posterior, q: Gaussian, z: Floats) -> Floats:
    values = posterior.log_joint(q.at(z))
    if not np.isfinite(values).all():
        theta = np.array2string(q.at(z)[np.isfinite(values).argmin()], precision=4, threshold=12)
        raise InputError(
            f"log_joint is -inf at {theta}, where a Gaussian has mass. Give bounded parameters on "
            "an unbounded scale, such as the log of an sd, or lower initial_sd if it overflowed."
        )
    return values - q.log_density(z)


def measure_slope(
    posterior: Posterior, q: Gaussian, pairs: int, rng: np.random.Generator, guide: Floats | None
) -> Slope:
    """For the diagonal family, `guide` is a root of the full covariance, to scale the mean by."""
    d = len(q.mean)
    halves = [_half_batch(posterior, q, -(-pairs // 2), rng) for _ in range(2)]
    elbos, variances, means, precisions = (np.array(part) for part in zip(*halves))
    if guide is not None:
        means, precisions = (means / q.root.diagonal()) @ guide, precisions * np.eye(d)

    def gain(mean: Floats, precision: Floats) -> float:
        return float(mean @ mean / 2 + (precision**2).sum() / 4)

    mean, precision = means.mean(axis=0), precisions.mean(axis=0)
    noise = gain(means[0] - mean, precisions[0] - precision)
    se = np.sqrt(variances.mean() / pairs)
    return Slope(elbos.mean(), se, mean, precision, gain(mean, precision), noise)


def _half_batch(
    posterior: Posterior, q: Gaussian, pairs: int, rng: np.random.Generator
) -> tuple[float, float, Floats, Floats]:
    d, evens = len(q.mean), []
    gram, odd_moment, even_moment = np.zeros((d, d)), np.zeros(d), np.zeros((d, d))
    for chunk in np.diff(np.linspace(0, pairs, -(-pairs // _CHUNK) + 1).astype(int)):
        z = rng.standard_normal((chunk, d))
        plus, minus = np.split(log_weights(posterior, q, np.vstack([z, -z])), 2)
        even = (plus + minus) / 2
        baselined = (even - even.mean()) * chunk / (chunk - 1)  # Each leaves itself out.
        gram += z.T @ z
        odd_moment += z.T @ (plus - minus) / 2
        even_moment += (z.T * baselined) @ z
        evens.append(even)
    # Least squares gets a steep linear part exactly, where the plain average would be all noise.
    mean = np.linalg.solve(gram, odd_moment) if pairs > 2 * d else odd_moment / pairs
    even = np.concatenate(evens)
    return even.mean(), even.var(), mean, -even_moment / pairs


def fit_score(
    posterior: Posterior,
    settings: ViSettings,
    rng: np.random.Generator,
    full: Gaussian | None = None,
    start: Gaussian | None = None,
) -> Fit:
    """Fit the full family; or, given that `full` fit, the diagonal one."""
    q, guide, meter = start or posterior.start, None, Meter("fitting")
    if full is not None:
        sd = (np.linalg.inv(full.root) ** 2).sum(axis=0) ** -0.5
        q, guide = Gaussian(full.mean, np.diag(sd)), full.root
    pairs = (settings.batch_size or max(LEAST_DRAWS, DRAWS_A_DIMENSION * len(q.mean))) // 2
    tolerance, rate = settings.tolerance or TOLERANCE, min(settings.learning_rate or RATE, 1.0)
    slope = measure_slope(posterior, q, pairs, rng, guide)
    trace, trust, calm, noisy = [slope.elbo], 1.0, 0, 0
    most_pairs = GROWTH * pairs * max(1, int(TOLERANCE / tolerance))
    with haltable(FIT_SHARE):
        for _ in range(settings.max_iterations):
            calm = calm + 1 if slope.gain < tolerance else 0
            if calm == 2:  # Once could be luck, in few dimensions.
                return Fit(_stepped(q, slope, rate / 2, trust, guide), trace, True)
            if _is_noisy(slope, tolerance) and slope.gain < NEAR * len(q.mean):
                pairs = min(2 * pairs, most_pairs)
            new_q = _stepped(q, slope, rate, trust, guide)
            new = measure_slope(posterior, new_q, pairs, rng, guide)
            if new.elbo > slope.elbo - 3 * np.hypot(new.elbo_se, slope.elbo_se):
                q, slope, trust = new_q, new, min(1.5 * trust, 1e4)
            else:
                slope, trust = measure_slope(posterior, q, pairs, rng, guide), min(trust, 4.0) / 4
            trace.append(slope.elbo)
            meter.report_elbo(trace)
            if pairs >= most_pairs and _is_noisy(slope, tolerance):
                noisy += 1
                if noisy == MOST_NOISY:
                    return Fit(q, trace, slope.gain < ROUGHLY * tolerance)
    return Fit(q, trace, False)


def _stepped(
    q: Gaussian, slope: Slope, rate: float, trust: float, guide: Floats | None
) -> Gaussian:
    """A step clipped so that no precision more than triples, and the mean stays within `trust`."""
    if guide is None:
        changes, axes = np.linalg.eigh(slope.precision)
    else:
        changes, axes = slope.precision.diagonal(), np.eye(len(q.mean))
    rate = min(rate, rate * trust, 2.0 / max(np.abs(changes).max(initial=0.0), 1e-300))
    changes = rate * changes
    scales = np.where(changes > 0, 1 / (1 + np.abs(changes)), 1 + np.abs(changes)) ** 0.5
    step = rate * (slope.mean if guide is not None else axes @ (scales**2 * (slope.mean @ axes)))
    step *= min(1.0, 3 * trust / max(float(np.linalg.norm(step)), 1e-300))
    if guide is not None:
        return Gaussian(q.mean + guide @ step, q.root * scales)
    return Gaussian.with_any_root(q.mean + q.root @ step, q.root @ axes * scales)


def _is_noisy(slope: Slope, tolerance: float) -> bool:
    return slope.noise > max(NOISY_GAIN * slope.gain, NOISY_TOLERANCE * tolerance)
