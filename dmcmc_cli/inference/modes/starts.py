"""Where probes start. A narrow mode is seldom reached from a random state, so most do not."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.inference.modes.atlas import MOST_MODES, Atlas
from dmcmc_cli.inference.modes.probes import LEAST_CHANCE, Probe, Recipe
from dmcmc_cli.inference.modes.space import SiteSpace

DIAGONAL_POINTS = 1024
HOTTEST, COLDEST, GREEDY = 1e-3, 8.0, 1e6  # values of β
HELD_SHARE = 4  # of the first sweeps, one in so many are needed where a site is held


class Starts:
    def __init__(self, space: SiteSpace, sweeps: int, rng: np.random.Generator) -> None:
        self.space, self.sweeps, self.rng = space, sweeps, rng
        self.low, self.sizes = space.box.low, space.box.high - space.box.low + 1
        self.is_tried = np.zeros(len(self.low), bool)  # by site, whether it has been held

    def constants(self, log_target: Callable[[Array], float]) -> list[Recipe]:
        """Along the box's diagonal: every state of categories, or the peaks of ordered values."""
        count = int(min(self.sizes.max(), DIAGONAL_POINTS))
        points = [self._on_diagonal(share) for share in np.linspace(0, 1, count)]
        if count > 2:
            logs = np.array([log_target(x) for x in points])
            if self.space.radius:
                is_peak = (np.diff(logs, prepend=-np.inf) > 0) & ~(np.diff(logs, append=np.nan) > 0)
                points, logs = [points[i] for i in np.flatnonzero(is_peak)], logs[is_peak]
            points = [points[i] for i in np.argsort(-logs, kind="stable")[: MOST_MODES // 2]]
        return [Recipe(x) for x in points]

    def _on_diagonal(self, share: float) -> Array:
        if self.space.radius:
            return self.low + np.round(share * (self.sizes - 1)).astype(int)
        return self.low + np.minimum(round(share * (self.sizes.max() - 1)), self.sizes - 1)

    def unguided(self) -> Iterator[Recipe]:
        """From random states: annealed, frozen until they take some order, and quenched."""
        while True:
            hot = HOTTEST ** (0.15 + 0.85 * self.rng.random() ** 3)
            for first, last in ((hot, 1.0), (0.5, COLDEST), (1.0, 1.0)):
                yield self.cooled(self.low + self.rng.integers(self.sizes), first, last)

    def cooled(self, x: Array, first: float, last: float, *, is_typical: bool = False) -> Recipe:
        reach = self.sizes.max() ** self.rng.uniform(0.5, 1)
        betas = np.geomspace(first, last, self.sweeps)
        return Recipe(x, betas, reach=reach, is_typical=is_typical)

    def guided(self, atlas: Atlas, typical: Probe, others: Sequence[Array]) -> Iterator[Recipe]:
        """From the modes that are known, in turn with more from nowhere."""
        unguided = self.unguided()
        for turn, rank in enumerate(cycle(range(min(atlas.depth, 8)))):
            x = atlas.state(rank if turn % 2 else 0)
            yield self._forced(x, atlas)
            yield self._spliced(x, others[int(self.rng.integers(len(others)))])
            yield next(unguided)
            if not self.space.radius:
                yield self._underrated(atlas.law(rank) if turn % 2 else typical.law)
            if self.space.n_colours and turn % 2 == 0:
                yield Recipe(self.rng.permutation(self.space.n_colours)[x])

    def _forced(self, x: Array, atlas: Atlas) -> Recipe:
        """In each part, hold one site at a value that the known modes rule out, while the rest
        adapt. The sites that most firmly refuse it, such as a disease among its symptoms, go first.
        """
        best = np.max([atlas.law(rank) for rank in range(min(atlas.depth, 8))], axis=0)
        firmness: Floats = -np.log(best + 1e-40) * self.rng.uniform(1, 1.2, len(best))
        firmness[self.is_tried[atlas.owners] | (self.sizes[atlas.owners] == 1)] *= 1e-9
        parts = atlas.labels[atlas.owners]
        tops = np.zeros(parts.max() + 1)
        np.maximum.at(tops, parts, firmness)
        places = np.flatnonzero((firmness == tops[parts]) & (firmness > 0))
        sites, x = atlas.owners[places], x.copy()
        x[sites], self.is_tried[sites] = places - self.space.box.offsets[sites], True
        betas = np.ones(math.ceil(self.sweeps / (1 if self.space.radius else HELD_SHARE)))
        return Recipe(x, betas, sites, self.sizes.max())

    def _underrated(self, law: Floats) -> Recipe:
        """Climb the ratio of the target to a mode's law. That takes away the mode's own pull, and
        leaves any other's, however faint. Where none is felt, wander where the law is least."""
        repulsion = 1 + self.rng.uniform(1, 4) / GREEDY
        log_law = repulsion * np.log(np.maximum(law, LEAST_CHANCE, dtype=float))
        start = self.low + self.rng.integers(self.sizes)
        return Recipe(start, np.full(2 * self.sweeps, GREEDY), log_law=log_law)

    def _spliced(self, x: Array, other: Array) -> Recipe:
        """A ball of another state, about a site where the two differ."""
        differing = np.flatnonzero(x != other)
        centre = int(self.rng.choice(differing)) if len(differing) else 0
        ball, x = self._ball(centre, math.ceil(len(x) ** self.rng.uniform(0.3, 0.95))), x.copy()
        x[ball] = other[ball]
        return Recipe(x)

    def _ball(self, centre: int, size: int) -> Ints:
        """With no graph, sites are taken to be near those with nearby numbers."""
        if self.space.graph is None or self.rng.random() < 0.25:
            return np.arange(max(centre - size // 2, 0), min(centre + size // 2 + 1, len(self.low)))
        graph, is_in, front = self.space.graph(), np.zeros(len(self.low), bool), np.array([centre])
        while len(front) and size > 0:
            is_in[front[:size]], size = True, size - len(front)
            degrees = graph.starts[front + 1] - graph.starts[front]
            shifts = np.repeat(graph.starts[front] - np.cumsum(degrees) + degrees, degrees)
            front = np.unique(graph.others[shifts + np.arange(degrees.sum())])
            front = front[~is_in[front]]
        return np.flatnonzero(is_in)
