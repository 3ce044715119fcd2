"""Tempering from a reference that is fitted to the modes (after Surjanovic et al. 2022).

With γ the target and q_k the law of mode k, the rung at β is γ^β · Σ_k c_k(β) q_k^(1 - β). No path
from a flat law can cross a first-order transition, but this one has none: c_k(β) is chosen so that
each mode keeps about its share all the way. Where the model has weakly tied parts, each has a sum
of its own, and the rung is γ^β times their product. A poor fit costs rungs, never accuracy.
"""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.compiled import Struct, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import exp, fill, unsigned
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.modes.annealing import distribution_functions
from dmcmc_cli.inference.modes.sites import Sites
from dmcmc_cli.inference.modes.space import SiteSpace


def log_mixing_weights(log_masses: Floats, log_shares: Floats, betas: Floats) -> Floats:
    """log c_k(β), from each mode's log Z_k(β) and the log of its share p_k of the target.

    Its share of a rung goes from w_k = (p_k + 1/K) / 2 to p_k. So a mode that the pilot underrated
    is still offered to the target.
    """
    offered = np.log((np.exp(log_shares) + 1 / len(log_shares)) / 2)
    return np.outer(offered, 1 - betas) + np.outer(log_shares, betas) - log_masses


class Mixture(Struct):
    """The compiled form of a reference, for one ladder of one chain."""

    sites: Sites
    parts: Graph  # the sites of each
    counts: Ints  # of each part's modes
    log_laws: Floats  # by mode
    by_value: Floats  # the same, transposed
    cumulative: Floats
    log_weights: Floats  # log c, by rung, part and mode
    colours: Ints  # scratch, for a target to which they are all alike; else empty
    scores: Floats  # log q_k(x), by replica, part and mode

    @classmethod
    def of(cls, reference: dict[str, Array], space: SiteSpace, betas: Sequence[float]) -> Self:
        labels, counts, grid = reference["labels"], reference["counts"], reference["betas"]
        order = np.argsort(labels, kind="stable")
        curves = reference["log_weights"].reshape(-1, len(grid))
        logs = np.transpose([np.interp(betas, grid, curve) for curve in curves])
        logs = logs.reshape(len(betas), len(counts), -1)
        logs[:, np.arange(logs.shape[2]) >= counts[:, None]] = -np.inf
        return cls(
            sites=Sites.of(space.box, space.radius),
            parts=Graph.of_sorted_edges(labels[order], order, len(counts)),
            counts=frozen(counts, np.int64),
            log_laws=frozen(np.log(reference["laws"])),
            by_value=frozen(np.log(reference["laws"]).T),
            cumulative=frozen(distribution_functions(reference["laws"], space.box)),
            log_weights=frozen(logs - np.logaddexp.reduce(logs, axis=2, keepdims=True)),
            colours=np.arange(space.n_colours),
            scores=np.zeros(logs.shape),
        )

    @outline
    def score(self, x: Array, replica: int) -> None:
        for part in range(len(self.counts)):
            sites = self.parts.others[self.parts.starts[part] : self.parts.starts[part + 1]]
            scores = self.scores[replica, part][: self.counts[part]]
            fill(scores, 0.0)
            for site in sites:
                logs = self.by_value[self.sites.place(site, x[unsigned(site)])]
                for k in range(len(scores)):
                    scores[k] += logs[k]

    def log_term(self, rung: int, beta: float, replica: int, part: int, k: int) -> float:
        return self.log_weights[rung, part, k] + (1.0 - beta) * self.scores[replica, part, k]

    @outline
    def log_sum(self, rung: int, beta: float, replica: int, part: int) -> float:
        top, total = -math.inf, 0.0
        for k in range(self.counts[part]):
            top = max(top, self.log_term(rung, beta, replica, part, k))
        for k in range(self.counts[part]):
            total += exp(self.log_term(rung, beta, replica, part, k) - top)
        return top + math.log(total)

    def log_factor(self, rung: int, beta: float, replica: int) -> float:
        """What a rung multiplies γ^β by."""
        total = 0.0
        for part in range(len(self.counts)):
            total += self.log_sum(rung, beta, replica, part)
        return total

    @outline
    def visit(
        self, walk: Any, rung: int, beta: float, replica: int, sweeps: int, rng: Variates
    ) -> None:
        """Each part draws its mode given its state, and moves given its mode. At the last rung it
        draws both afresh. The scores must be those of the walk's state."""
        is_last = rung == len(self.log_weights) - 1
        if not is_last:
            walk.restore()
        for part in range(len(self.counts)):
            sites = self.parts.others[self.parts.starts[part] : self.parts.starts[part + 1]]
            k = self.draw_mode(rung, 1.0 if is_last else beta, replica, part, rng)
            if is_last:
                self.sites.draw(walk.x, sites, self.cumulative[k], rng)
            else:
                for _ in range(sweeps):
                    self.sites.sweep(walk, sites, beta, self.log_laws[k], math.inf, rng)
        if is_last:
            walk.restore()

    def draw_mode(self, rung: int, beta: float, replica: int, part: int, rng: Variates) -> int:
        whole, left = self.log_sum(rung, beta, replica, part), rng.uniform()
        for k in range(self.counts[part] - 1):
            left -= exp(self.log_term(rung, beta, replica, part, k) - whole)
            if left < 0.0:
                return k
        return self.counts[part] - 1

    @outline
    def shuffle_colours(self, x: Array, rng: Variates) -> None:
        """A move of the target, by which it reaches the images of a mode that were not found."""
        colours = self.colours
        for i in range(len(colours)):
            j = rng.below(i + 1)
            colours[i] = colours[j]
            colours[j] = i
        for site in range(len(x) if len(colours) else 0):
            x[site] = colours[unsigned(x[site])]
