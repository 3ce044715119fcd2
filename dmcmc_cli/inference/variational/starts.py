"""A search for other modes of a density that may have several, by climbing from far away."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.errors import ModelError
from dmcmc_cli.inference.variational.gaussian import Gaussian
from dmcmc_cli.inference.variational.posterior import Posterior
from dmcmc_cli.inference.variational.progress import Meter
from dmcmc_cli.inference.variational.sample import Sample

REACHES = (3.0, 10.0, 30.0, 100.0)  # of the starts from the fit, in its sds
MOST_ITERATIONS = 60
NUDGE, STEP = 1.5e-8, 1e-2  # of the differences that give a slope, and a curvature
OUTSIDE = 4.0  # sds of the fit. However many coefficients it has, few draws go so far in one way.
LEAST_SHARE = 0.005  # of the fitted mode's weight
DRAWS = 200


class Mode(NamedTuple):
    laplace: Gaussian
    log_evidence: float


def other_mode(posterior: Posterior, sample: Sample, rng: np.random.Generator) -> Mode | None:
    """The weightiest that the sample misses, if any matters."""
    from scipy.optimize import minimize

    frame, meter = sample.proposal.frame, Meter("searching for other modes")

    def loss(z: Floats) -> tuple[float, Floats]:
        """With its gradient, from one batch. Far out, the user's code may overflow."""
        steps = NUDGE * np.maximum(np.abs(z), 1.0)
        with suppress(ModelError):
            points = frame.at(np.vstack([z, z + np.diag(steps)]))
            values = np.minimum(-posterior.log_joint(points), 1e100)
            return values[0], (values[1:] - values[0]) / steps
        return 1e100, 0 * z

    def stop_inside(z: Floats) -> None:
        if np.linalg.norm(z) < OUTSIDE / 2:
            raise StopIteration

    starts = _starts(frame, posterior.start, rng)
    peaks: list[Floats] = []
    modes: list[Mode] = []
    for number, start in enumerate(starts):
        meter.report(number, len(starts), f"{len(modes)} found")
        with np.errstate(all="ignore"):
            options = {"maxiter": MOST_ITERATIONS}
            z = minimize(
                loss, start, method="BFGS", jac=True, callback=stop_inside, options=options
            ).x
        if np.linalg.norm(z) > OUTSIDE and all(np.linalg.norm(z - peak) > 1 for peak in peaks):
            peaks.append(z)
            with suppress(ModelError, np.linalg.LinAlgError), np.errstate(all="ignore"):
                modes.append(_weighed(posterior, frame, z, rng))
    least = sample.log_evidence + math.log(LEAST_SHARE)
    return max((m for m in modes if m.log_evidence > least), key=lambda m: m[1], default=None)


def _starts(frame: Gaussian, first: Gaussian, rng: np.random.Generator) -> Floats:
    """In the fit's whitened coordinates. They come in opposite pairs, and include the fit's mirror
    image, its entries in another order, and points about the user's own guess."""
    d, reaches = len(frame.mean), np.array(REACHES)[:, None]
    around_fit = reaches * rng.standard_normal((len(reaches), d))
    ways = reaches * np.sign(rng.standard_normal((len(reaches), d))), reaches * np.ones(d)
    points = [*first.at(np.vstack([*ways, *np.negative(ways)])), -frame.mean, frame.mean[::-1]]
    whitened = np.linalg.solve(frame.root, (np.array(points) - frame.mean).T).T
    return np.vstack([around_fit, -around_fit, whitened])


def _weighed(posterior: Posterior, frame: Gaussian, peak: Floats, rng: np.random.Generator) -> Mode:
    """By importance sampling from its Laplace fit. Draws near the known mode do not count."""
    d, steps = len(peak), STEP * np.eye(len(peak))

    def at(offsets: Floats) -> Floats:
        return posterior.log_joint(frame.at(peak + offsets.reshape(-1, d))).reshape(d, d)

    sums, differences = steps[:, None] + steps, steps[:, None] - steps
    curvature = (at(differences) + at(-differences) - at(sums) - at(-sums)) / (4 * STEP**2)
    local, noise = Gaussian.with_precision(peak, curvature), rng.standard_normal((DRAWS, d))
    z = local.at(noise)
    logs = posterior.log_joint(frame.at(z)) - local.log_density(noise) + frame.log_scale
    logs[z @ peak < OUTSIDE * np.linalg.norm(peak)] = -np.inf
    laplace = Gaussian.with_any_root(frame.at(peak), frame.root @ local.root)
    return Mode(laplace, float(np.logaddexp.reduce(logs)) - math.log(DRAWS))
