"""The variational family."""

import math
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Floats


class Gaussian(NamedTuple):
    """The law of mean + root @ z, for standard normal z. `root` is triangular, either way up."""

    mean: Floats
    root: Floats

    @classmethod
    def with_precision(cls, mean: Floats, precision: Floats) -> Gaussian:
        return cls(mean, np.linalg.inv(np.linalg.cholesky(precision)).T)

    @classmethod
    def with_any_root(cls, mean: Floats, root: Floats) -> Gaussian:
        """By QR, which does not square the condition number as forming the covariance would."""
        triangle = np.transpose(np.linalg.qr(root.T, mode="r"))
        return cls(mean, triangle * np.sign(np.diag(triangle)))

    @property
    def log_scale(self) -> float:
        return float(np.log(np.abs(self.root.diagonal())).sum())

    @property
    def entropy(self) -> float:
        return self.log_scale + 0.5 * len(self.mean) * (1 + math.log(2 * math.pi))

    def at(self, z: Floats) -> Floats:
        return self.mean + z @ self.root.T

    def log_density(self, z: Floats) -> Floats:
        """At the points `at(z)`."""
        return 0.5 * (len(self.mean) - np.einsum("ij,ij->i", z, z)) - self.entropy


class Fit(NamedTuple):
    q: Gaussian
    trace: list[float]  # of the ELBO
    converged: bool
