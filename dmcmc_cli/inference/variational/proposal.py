"""A Student t proposal, and annealing from it toward the posterior (Neal 2001)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.inference.variational.gaussian import Gaussian
from dmcmc_cli.inference.variational.posterior import Posterior
from dmcmc_cli.inference.variational.progress import heed

STRETCHED, STRETCH = 0.3, 4.0  # the share of draws along spokes, and by how much
GUIDED_ACCEPTANCE, BLIND_ACCEPTANCE = 0.65, 0.35  # that moves aim at, with a gradient and without


@dataclass
class Proposal:
    """Draws are `frame.at(z)` for a standard t variable z, then moved through `stages` laws."""

    frame: Gaussian
    dof: float
    stages: int = 0
    angle: float = 0.6  # of each move; π/2 would be an independent draw
    # Whether some draws are stretched along one coordinate. The t's own tails widen all at once,
    # so in many dimensions they miss a long tail in one, as the log of a small variance has.
    has_spokes: bool = False

    @property
    def _spokes(self) -> Floats:
        """By coordinate, the direction of z in which it changes fastest."""
        return self.frame.root / np.hypot.reduce(self.frame.root, axis=1, initial=0.0)[:, None]

    def _log_ratio_to_t(self, z: Floats) -> Floats | float:
        if not self.has_spokes:
            return 0.0
        shrinking = (
            (1 - STRETCH**-2) * (z @ self._spokes.T) ** 2 / (self.dof + _squared(z))[:, None]
        )
        logs = -(self.dof + z.shape[1]) / 2 * np.log1p(-shrinking)
        top = logs.max(axis=1)
        spokes = top + np.log(np.exp(logs - top[:, None]).mean(axis=1) * STRETCHED / STRETCH)
        return np.logaddexp(math.log1p(-STRETCHED), spokes)

    def log_density(self, z: Floats) -> Floats:
        d, dof = z.shape[1], self.dof
        constant = (
            math.lgamma((dof + d) / 2) - math.lgamma(dof / 2) - d / 2 * math.log(dof * math.pi)
        )
        of_t = constant - self.frame.log_scale - (dof + d) / 2 * np.log1p(_squared(z) / dof)
        return of_t + self._log_ratio_to_t(z)

    def draw(
        self, posterior: Posterior, count: int, rng: np.random.Generator, *, tune: bool = False
    ) -> tuple[Floats, Floats]:
        """Points and their log weights. Rows 2i and 2i + 1 start as mirror images."""
        z = _spread_normals(-(-count // 2), len(self.frame.mean), rng)
        z *= np.sqrt(self.dof / rng.chisquare(self.dof, (len(z), 1)))
        if self.has_spokes:
            rows = np.flatnonzero(rng.random(len(z)) < STRETCHED)
            along = self._spokes[rng.integers(z.shape[1], size=len(rows))]
            z[rows] += (STRETCH - 1) * np.einsum("ij,ij->i", z[rows], along)[:, None] * along
        z = np.stack([z, -z], axis=1).reshape(2 * len(z), -1)
        excess, slope = self._excess(posterior, z)
        log_weights = excess.copy()
        for stage in range(1, self.stages + 1):
            heat = stage / (self.stages + 1)
            moved = self._move(posterior, heat, (z, excess, slope), rng)
            log_weights += excess
            if tune:
                aim = GUIDED_ACCEPTANCE if posterior.has_gradients else BLIND_ACCEPTANCE
                self.angle = min(self.angle * math.exp(moved - aim), math.pi / 2)
        return self.frame.at(z), log_weights / (self.stages + 1)

    def wander(
        self, posterior: Posterior, z: Floats, steps: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Chains on the posterior itself. Gives where they end, and their log weights there."""
        mover = replace(self, stages=1)
        excess, slope = mover._excess(posterior, z)
        for _ in range(steps):
            mover._move(posterior, 1.0, (z, excess, slope), rng)
        return z, excess

    def _excess(self, posterior: Posterior, z: Floats) -> tuple[Floats, Floats]:
        """log posterior - log proposal, and its gradient in z where that is of use."""
        heed()
        if not (self.stages and posterior.has_gradients):
            values = posterior.log_joint(self.frame.at(z))
            return values - self.log_density(z), np.zeros((len(z), 1))
        values, slopes = posterior.with_gradient(self.frame.at(z))
        pull = (self.dof + z.shape[1]) / (self.dof + _squared(z))
        return values - self.log_density(z), slopes @ self.frame.root + pull[:, None] * z

    def _move(
        self, posterior: Posterior, heat: float, state: tuple[Floats, ...], rng: np.random.Generator
    ) -> float:
        """One Hamiltonian step for proposal · exp(heat · excess), in place. Gives the share moved.

        Given its scale the t is normal, and a rotation solves that part exactly. Without gradients
        the kicks are 0, which leaves the Crank–Nicolson step.
        """
        z, excess, slope = state
        variance = (self.dof + _squared(z)) / rng.chisquare(self.dof + z.shape[1], len(z))
        velocity = np.sqrt(variance)[:, None] * rng.standard_normal(z.shape)
        kick = self.angle / 2 * heat * variance[:, None]
        kicked, cos, sin = velocity + kick * slope, math.cos(self.angle), math.sin(self.angle)
        new_z = cos * z + sin * kicked
        new_excess, new_slope = self._excess(posterior, new_z)
        new_velocity = cos * kicked - sin * z + kick * new_slope
        energy = _squared(new_z) + _squared(new_velocity) - _squared(z) - _squared(velocity)
        with np.errstate(invalid="ignore"):
            log_ratio = heat * (new_excess - excess) - energy / (2 * variance)
        log_ratio += self._log_ratio_to_t(new_z) - self._log_ratio_to_t(z)
        accepted = log_ratio > -rng.exponential(size=len(z))
        for old, new in zip(state, (new_z, new_excess, new_slope)):
            old[accepted] = new[accepted]
        return float(accepted.mean())


def _squared(z: Floats) -> Floats:
    return np.einsum("ij,ij->i", z, z)


def _spread_normals(count: int, d: int, rng: np.random.Generator) -> Floats:
    """Standard normal rows, orthogonal within blocks, so that their covariance is nearly exact."""
    size = min(d, count)
    if size < 2:
        return rng.standard_normal((count, d))
    frames, triangles = np.linalg.qr(rng.standard_normal((-(-count // size), d, size)))
    frames *= np.sign(triangles.diagonal(axis1=1, axis2=2))[:, None, :]
    directions = frames.transpose(0, 2, 1).reshape(-1, d)[:count]
    return directions * np.sqrt(rng.chisquare(d, (count, 1)))
