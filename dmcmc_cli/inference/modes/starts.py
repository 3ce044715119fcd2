"""Where probes start. A narrow mode is seldom reached from a random state, so most do not."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.inference.modes.atlas import MOST_MODES, Atlas, Mode
from dmcmc_cli.inference.modes.probes import LEAST_CHANCE, Recipe
from dmcmc_cli.inference.modes.residual import KnownModes
from dmcmc_cli.inference.modes.sites import HUMP_DEPTH, VALLEY
from dmcmc_cli.inference.modes.space import SiteSpace

DIAGONAL_POINTS, MOST_LINES, MOST_SCATTERED = 1024, 16, 4000
LEAST_GREED, MOST_GREED = 0.5, {np.float32: 6, np.float64: 11}  # as logs, by precision
HOTTEST, COLDEST = 1e-3, 8.0  # values of β
WAYPOINTS, LOCAL_STRIDES = (0.04, 0.12, 0.25, 0.5, 0.8), 10
SCREENED = 2  # random states for a probe, for each of its first sweeps
LEADERS = 8  # modes, from which further probes set out
HELD_SHARE = 4  # of the first sweeps, one in so many are needed where a site is held


def _peaks(logs: Floats) -> Array:
    padded = np.concatenate([[-np.inf], logs, [-np.inf]])
    return (logs > padded[:-2]) & (logs >= padded[2:])


class Starts:
    def __init__(
        self,
        space: SiteSpace,
        sweeps: int,
        log_target: Callable[[Array], float],
        rng: np.random.Generator,
    ) -> None:
        self.log_target = log_target
        self.space, self.sweeps, self.rng = space, sweeps, rng
        self.low, self.sizes = space.box.low, space.box.sizes()
        self.is_tried = np.zeros(self.sizes.sum(), bool)  # by value, whether a site was held at it

    def constants(self) -> list[Recipe]:
        """Along the box's diagonal: every state of categories, or the peaks of ordered values."""
        count = int(min(self.sizes.max(), DIAGONAL_POINTS))
        points = [self._on_diagonal(share) for share in np.linspace(0, 1, count)]
        if count > 2:
            logs = np.array([self.log_target(x) for x in points])
            if self.space.radius:
                is_peak = _peaks(logs)
                points, logs = [points[i] for i in np.flatnonzero(is_peak)], logs[is_peak]
            points = [points[i] for i in np.argsort(-logs, kind="stable")[: MOST_MODES // 2]]
        return [Recipe(x) for x in points]

    def other_peaks(self, x: Array) -> list[Recipe]:
        """Where one ordered value alone is changed, as to the zero of an inflated count."""
        found, here = [], self.log_target(x)
        for site in self.rng.permutation(len(x))[: MOST_LINES * bool(self.space.radius)]:
            count = min(self.sizes[site], DIAGONAL_POINTS)
            values = self.low[site] + np.linspace(0, self.sizes[site] - 1, count).round()
            is_site = np.arange(len(x)) == site
            logs = np.array([self.log_target(np.where(is_site, value, x)) for value in values])
            own = np.abs(values - x[site]).argmin()
            for peak in np.flatnonzero(_peaks(logs) & (logs > here - HUMP_DEPTH)):
                between = logs[min(peak, own) : max(peak, own) + 1]
                if between.min() < min(logs[peak], logs[own]) - VALLEY:
                    found.append((logs[peak], np.where(is_site, values[peak], x)))
        return [Recipe(y) for _, y in sorted(found, key=lambda pair: -pair[0])[:MOST_LINES]]

    def with_another_value(self, site: int, anchors: Sequence[Array]) -> Recipe | None:
        """A possible state in which a site differs from the first of `anchors`. Constraints are
        most often kept near a known state or a constant one, so those are scattered by degrees."""
        anchors, n = [*anchors, self.low, self.space.box.high], len(self.low)
        for _ in range(MOST_SCATTERED):
            is_scattered = self.rng.random(n) < n ** -self.rng.random()
            x = anchors[self.rng.integers(len(anchors))]
            x = np.where(is_scattered, self.low + self.rng.integers(self.sizes), x)
            shift = anchors[0][site] - self.low[site] + self.rng.integers(1, self.sizes[site])
            x[site] = self.low[site] + shift % self.sizes[site]
            if self.log_target(x) > -math.inf:
                return Recipe(x, np.ones(self.sweeps), np.array([site]))
        return None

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

    def guided(self, atlas: Atlas, others: Sequence[Array]) -> Iterator[Recipe]:
        """From the modes that are known, in turn with more from nowhere."""
        unguided, laws = self.unguided(), [atlas.law(k) for k in range(min(atlas.depth, LEADERS))]
        known = np.max(laws, axis=0)
        leaders = [atlas.state(rank) for rank in range(len(laws))]
        for turn in count():
            x = leaders[(turn // 2 + 1) % len(leaders) if turn % 2 else 0]
            yield self._forced(x, atlas, known)
            yield self._spliced(x, others[int(self.rng.integers(len(others)))])
            yield next(unguided)
            # A sum of tables is seldom a mixture, but a user's code often is.
            for _ in range(1 if self.space.graph else 4):
                if self.space.radius:
                    yield self._beyond_a_valley(leaders)
                else:
                    yield self._underrated(atlas.widest_modes()[:LEADERS])
            if self.space.n_colours and turn % 2 == 0:
                yield Recipe(self.rng.permutation(self.space.n_colours)[x])

    def _forced(self, x: Array, atlas: Atlas, known: Floats) -> Recipe:
        """In each part, hold one site at a value that the known modes rule out, while the rest
        adapt. The sites that most firmly refuse it, such as a disease among its symptoms, go first.
        """
        refusal = np.maximum(atlas.base.resistance, 0)[atlas.owners] * (known < LEAST_CHANCE)
        firmness = (refusal - np.log(known + LEAST_CHANCE)) * self.rng.uniform(1, 1.2, len(known))
        firmness /= 1 + np.bincount(atlas.owners, self.is_tried)[atlas.owners]
        firmness[self.is_tried] *= 1e-9
        parts = atlas.labels[atlas.owners]
        tops = np.zeros(parts.max() + 1)
        np.maximum.at(tops, parts, firmness)
        places = np.flatnonzero((firmness == tops[parts]) & (firmness > 0))
        sites, x = atlas.owners[places], x.copy()
        x[sites], self.is_tried[places] = places - self.space.box.offsets[sites], True
        betas = np.ones(math.ceil(self.sweeps / (1 if self.space.radius else HELD_SHARE)))
        return Recipe(x, betas, sites, self.sizes.max())

    def _underrated(self, modes: Sequence[Mode]) -> Recipe:
        """The better the laws fit, the fainter the pull that can be followed. So greed varies."""
        log_laws = np.array([mode.probe.log_law for mode in modes])
        known = KnownModes.of(log_laws, [mode.most for mode in modes], self.rng.uniform(0.5, 3))
        most = MOST_GREED[modes[0].probe.law.dtype.type]
        greeds = np.full(2 * self.sweeps, 10 ** self.rng.uniform(LEAST_GREED, most))
        return Recipe(self.low + self.rng.integers(self.sizes), greeds, known=known)

    def _beyond_a_valley(self, leaders: list[Array]) -> Recipe:
        """A random state from which the straight way to each known mode leads down somewhere. This
        hill–valley test (Ursem 1999) costs a few values, where a probe costs thousands."""

        def rises(x: Array, here: float, mode: Array) -> bool:
            for share in WAYPOINTS:
                there = self.log_target(np.round(x + share * (mode - x)))
                if there < here:
                    return False
                here = there
            return True

        for _ in range(SCREENED * self.sweeps):
            x = self.low + self.rng.integers(self.sizes)
            here = self.log_target(x)
            nearest = sorted(leaders, key=lambda mode: np.abs(mode - x).sum())
            if not any(rises(x, here, mode) for mode in nearest):
                break
        return Recipe(x, np.ones(self.sweeps), reach=max(self.sizes.max() / LOCAL_STRIDES, 2))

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
