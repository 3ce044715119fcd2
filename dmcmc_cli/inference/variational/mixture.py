"""A posterior with hyperparameters, in coordinates that make it nearly a standard normal.

The last coordinate picks a node of the grid, by its normal quantile. The others are the
coefficients, whitened by that node's own fit. So a funnel between a scale and its coefficients is
gone, and importance sampling goes on as for any other posterior.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.inference.variational.gaussian import Gaussian
from dmcmc_cli.inference.variational.grid import Grid
from dmcmc_cli.inference.variational.posterior import Posterior
from dmcmc_cli.inference.variational.sample import Sample

# A node is drawn in proportion to this power of its mass, which an ELBO may have underrated.
FLATTENING = 0.85


class Mixture(Posterior):
    has_gradients = True

    def __init__(self, whole: Posterior, grid: Grid) -> None:
        from scipy.special import ndtr, ndtri, softmax

        self.whole, self.grid, self.cost = whole, grid, whole.cost
        self.parts = [whole.given(node.logs) for node in grid.nodes]
        self.logs = np.array([node.logs for node in grid.nodes])
        heights = np.array([node.height for node in grid.nodes])
        self.masses, self.shares = softmax(heights), softmax(FLATTENING * heights)
        self.cumulative, self.cdf = np.append(0.0, np.cumsum(self.shares)), ndtr
        self.edges = ndtri(self.cumulative[1:-1])
        scales = [node.q.log_scale for node in grid.nodes]
        self.constants = grid.log_masses(scales) - np.log(self.shares) - math.log(2 * math.pi) / 2
        self.start = Gaussian(np.zeros(d := len(grid.nodes[0].q.mean) + 1), np.eye(d))
        self.fitted = pooled([node.q for node in grid.nodes], self.masses)

    @property
    def names(self) -> list[str]:  # type: ignore[override]
        return [*self.whole.names, self.whole.hyperparameters[-1].name]

    def _by_node(self, points: Floats) -> Iterator[tuple[int, Ints, Floats]]:
        """Each node, its rows among the points, and their coefficients."""
        nodes = np.searchsorted(self.edges, points[:, -1])
        order = np.argsort(nodes, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(nodes[order])) + 1):
            node = nodes[rows[0]]
            yield node, rows, self.grid.nodes[node].q.at(points[rows, :-1])

    def log_joint(self, thetas: Floats) -> Floats:
        values = -0.5 * thetas[:, -1] ** 2
        for node, rows, coefficients in self._by_node(thetas):
            values[rows] += self.parts[node].log_joint(coefficients) + self.constants[node]
        return values

    def with_gradient(self, thetas: Floats) -> tuple[Floats, Floats]:
        values, gradients = -0.5 * thetas[:, -1] ** 2, -thetas
        for node, rows, coefficients in self._by_node(thetas):
            own, slopes = self.parts[node].with_gradient(coefficients)
            values[rows] += own + self.constants[node]
            gradients[rows, :-1] = slopes @ self.grid.nodes[node].q.root
        return values, gradients

    def read(self, sample: Sample) -> Sample:
        """The coefficients, and then the logs of the hyperparameters. Those are spread out between
        the nodes, and shrunk so that they keep their mean and variance."""
        points, (count, d) = sample.points, sample.points.shape
        found = np.zeros((count, d - 1 + self.logs.shape[1]))
        for node, rows, coefficients in self._by_node(points):
            within = (self.cdf(points[rows, -1]) - self.cumulative[node]) / self.shares[node]
            # A second axis takes its place in the cell from the first one's later digits.
            offsets = np.outer(within, 16.0 ** np.arange(self.logs.shape[1])) % 1 - 0.5
            found[rows] = np.hstack([coefficients, self.logs[node] + offsets * self.grid.spacing])
        mean = self.masses @ self.logs
        variance, blur = self.masses @ (self.logs - mean) ** 2, self.grid.spacing**2 / 12
        found[:, d - 1 :] = mean + (found[:, d - 1 :] - mean) * np.sqrt(
            variance / (variance + blur)
        )
        root = np.diag(np.append(np.zeros(d - 1), np.sqrt(variance + blur)))
        root[: d - 1, : d - 1] = self.fitted.root
        frame = Gaussian(np.append(self.fitted.mean, mean), root)
        return Sample(found, sample.log_weights, replace(sample.proposal, frame=frame), False)

    def in_data_units(self, thetas: Floats) -> Floats:
        """Of what `read` gives."""
        d = len(self.fitted.mean)
        return np.concatenate([self.whole.in_data_units(thetas[..., :d]), thetas[..., d:]], axis=-1)


def pooled(fits: Sequence[Gaussian], weights: Floats) -> Gaussian:
    """With the mean and the covariance of their mixture."""
    mean = weights @ np.array([q.mean for q in fits])
    root = np.zeros((len(mean), 0))
    for weight, q in zip(weights, fits):
        part = math.sqrt(weight) * np.column_stack([q.root, q.mean - mean])
        root = Gaussian.with_any_root(mean, np.hstack([root, part])).root
    return Gaussian(mean, root)
