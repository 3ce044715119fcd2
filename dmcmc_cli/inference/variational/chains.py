"""A check of the corrected fit, by short chains on the exact density.

Weights cannot show a region that the proposal never reaches, such as the neck of a funnel. Chains
that start from the corrected draws stay as they are distributed only if no such region is near.
"""

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.inference.variational.posterior import Posterior
from dmcmc_cli.inference.variational.progress import Meter
from dmcmc_cli.inference.variational.sample import Sample, error_of_sum

CHAINS = 256
# Steps of each. A density that is known to be log-concave has no neck, and needs only a few.
STEPS, CONCAVE_STEPS = 600, 4
LOOKS = 16
TAIL, WEIGHTLESS = 0.005, 1e-3  # a probability; and a share of the mean weight
SHORTEST, LONGEST = 0.1, 6.0  # a step along one axis, in the fit's sds given the other axes
FAR_SHARE, FARTHEST = 0.25, 60.0  # of the steps, which may be longer; and their limit
# Chains that stray beyond every draw count if there are so many, with this share of a variance.
LEAST_STRAYS, STRAY_VARIANCE = 2, 0.1
# A drift counts if it is so many standard errors, and such a share of an sd.
LEAST_ERRORS, LEAST_DRIFT = 4.5, 0.05


def drift(posterior: Posterior, sample: Sample, rng: np.random.Generator) -> str | None:
    """What moved, if anything did."""
    starts = sample.resampled(CHAINS, rng)
    logs = posterior.log_joint(starts)
    centre = sample.weights @ sample.points
    scale = np.sqrt(sample.weights @ (sample.points - centre) ** 2) + 1e-300

    def readings(points: Floats, log_joints: Floats) -> Floats:
        z = (points - centre) / scale
        return np.column_stack([z, np.abs(z), (log_joints - logs.mean()) / (logs.std() + 1e-9)])

    run = _hamiltonian if posterior.has_gradients else _by_axes
    looks = run(posterior, sample, starts.copy(), rng)
    if len(looks) > 1:
        path = np.array([points for points, _ in looks])
        is_out = _spills(sample, path) | _strays(sample, path, ((path - centre) / scale) ** 2)
        if is_out.any():
            return posterior.names[int(is_out.argmax())]
    later = np.mean([readings(*look) for look in looks], axis=0)
    changes = later - readings(starts, logs)
    # The starts are draws from a sample that has an error of its own, which the chains work off.
    first = readings(sample.points, 0 * sample.weights)
    own = error_of_sum(sample.weights[:, None] * (first - sample.weights @ first))
    own[-1] = sample.ess**-0.5
    errors = np.hypot(changes.std(axis=0) / CHAINS**0.5, own)
    excess = np.abs(changes.mean(axis=0)) / np.maximum(LEAST_ERRORS * errors, LEAST_DRIFT)
    names = [*posterior.names, *posterior.names, "the log density"]
    return names[excess.argmax()] if excess.max() > 1 else None


def _spills(sample: Sample, path: Floats) -> Array:
    """By coefficient, whether chains spend too long in a tail. It shows before a mean moves."""
    levels = [TAIL, 1 - TAIL]
    low, high = np.quantile(sample.points, levels, 0, method="inverted_cdf", weights=sample.weights)
    shares = np.maximum((path < low).mean(axis=(0, 1)), (path > high).mean(axis=(0, 1)))
    return shares > TAIL + LEAST_ERRORS * np.sqrt(TAIL * (1 / CHAINS + 1 / sample.ess))


def _strays(sample: Sample, path: Floats, squares: Floats) -> Array:
    """The same for a plateau, which is too light to count in a tail but far enough to matter."""
    reached = sample.points[sample.weights > WEIGHTLESS / len(sample.weights)]
    is_beyond = (path < reached.min(axis=0)) | (path > reached.max(axis=0))
    is_weighty = (squares * is_beyond).mean(axis=(0, 1)) > STRAY_VARIANCE
    return is_weighty & (is_beyond.any(axis=0).sum(axis=0) >= LEAST_STRAYS)


def _hamiltonian(
    posterior: Posterior, sample: Sample, points: Floats, rng: np.random.Generator
) -> list[tuple[Floats, Floats]]:
    proposal = sample.proposal
    z = np.linalg.solve(proposal.frame.root, (points - proposal.frame.mean).T).T
    z, excess = proposal.wander(posterior, z, CONCAVE_STEPS, rng)
    return [(proposal.frame.at(z), excess + proposal.log_density(z))]


def _by_axes(
    posterior: Posterior, sample: Sample, points: Floats, rng: np.random.Generator
) -> list[tuple[Floats, Floats]]:
    """Metropolis steps of many lengths, since a neck is narrower than the fit can tell."""
    root, meter = sample.proposal.frame.root, Meter("checking the fit")
    axes = np.vstack([np.diag(1 / np.linalg.norm(np.linalg.inv(root), axis=0)), root.T])
    logs, looks = posterior.log_joint(points), []
    for step in range(1, STEPS + 1):
        longest = FARTHEST if rng.random() < FAR_SHARE else LONGEST
        lengths = (
            SHORTEST * (longest / SHORTEST) ** rng.random(CHAINS) * rng.choice([-1, 1], CHAINS)
        )
        proposed = points + lengths[:, None] * axes[rng.integers(len(axes), size=CHAINS)]
        values = posterior.log_joint(proposed)
        accepted = values - logs > -rng.exponential(size=CHAINS)
        points[accepted], logs[accepted] = proposed[accepted], values[accepted]
        if 2 * step > STEPS and step % (STEPS // (2 * LOOKS)) == 0:
            looks.append((points.copy(), logs.copy()))
        meter.report(step, STEPS, f"{CHAINS} chains")
    return looks
