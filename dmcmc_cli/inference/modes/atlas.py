"""The modes that probes have found, part by part, with bounds on their weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.inference.modes.probes import LEAST_CHANCE, Probe
from dmcmc_cli.inference.neighborhoods import Box

# Two laws are of one mode if they are within so many nats, and so many sds of their own noise.
SAME_MODE, NOISE_SDS = 4.0, 4.0
NEGLIGIBLE = 12.0  # nats below a part's weightiest mode
MOST_MODES = 64  # of a part


@dataclass(eq=False)
class Mode:
    probe: Probe
    # On the log of its weight, with the other parts as they are in the base state:
    least: float
    most: float
    shortfall: float  # of a typical draw from its law, below the mode


@dataclass(eq=False)
class Part:
    sites: Ints
    modes: list[Mode] = field(default_factory=list)  # the weightiest first

    def keep_the_weighty(self) -> None:
        floor = max(mode.least for mode in self.modes) - NEGLIGIBLE
        weighty = [mode for mode in self.modes if mode.most >= floor] or self.modes
        self.modes = sorted(weighty, key=lambda mode: -max(mode.least, -1e300) - mode.most)


class Atlas:
    """A part is listed once some probe differs there from the base."""

    def __init__(
        self, base: Probe, labels: Ints, box: Box, weigh: Callable[[Probe, Ints], Mode]
    ) -> None:
        self.base, self.labels, self.weigh = base, labels, weigh
        self.low, self.sizes = box.low, box.sizes()
        self.owners = np.repeat(np.arange(len(labels)), self.sizes)  # of each value of a law
        self.firsts = box.firsts()
        self.parts: dict[int, Part] = {}
        self.is_crowded = False  # whether weighty modes had to be left out

    def differs(self, one: Probe, other: Probe) -> Array:
        """For each part. Taking one half for the chances and the other for their logs makes the
        symmetric Kullback–Leibler divergence unbiased, which matters among thousands of sites."""
        (a, b), (c, d) = one.halves, other.halves
        log_a, log_b, log_c, log_d = (np.log(np.maximum(h, LEAST_CHANCE)) for h in (a, b, c, d))
        divergence = ((a - c) * (log_b - log_d) + (b - d) * (log_a - log_c)) / 2
        drifts = (a - b) * (log_a - log_b), (c - d) * (log_c - log_d)
        first, second = (np.bincount(self.owners, drift) for drift in drifts)
        # A probe that changed modes halfway is like neither, however near it comes to each.
        by_part = self._by_part(np.bincount(self.owners, divergence))
        by_part += np.abs(self._by_part(first - second)) / 2
        noise = np.minimum(*(self._by_part(np.minimum(e, 1.0) ** 2) for e in (first, second)))
        return by_part > SAME_MODE + NOISE_SDS * np.sqrt(noise)

    def _by_part(self, by_site: Floats) -> Floats:
        return np.bincount(self.labels, by_site)

    def edge(self, one: Probe, other: Probe) -> Floats:
        """For each part, how much better one's own law explains its state than the other's does."""
        places = self.firsts + one.x - self.low
        own, others = (np.log(np.maximum(p.law[places], LEAST_CHANCE)) for p in (one, other))
        return self._by_part(own - others)

    def is_new(self, one: Probe, other: Probe) -> Array:
        return self.differs(one, other) & (self.edge(one, other) > SAME_MODE)

    def add(self, probes: Sequence[Probe]) -> int:
        """Return how many modes are new, and may matter."""
        for probe in probes:
            is_new = cache(partial(self.is_new, probe))
            edge_over = cache(partial(self.edge, other=probe))
            for label in np.flatnonzero(is_new(self.base)).tolist():
                if label not in self.parts:
                    sites = np.flatnonzero(self.labels == label)
                    self.parts[label] = Part(sites, [self.weigh(self.base, sites)])
                part = self.parts[label]
                if all(is_new(mode.probe)[label] for mode in part.modes):
                    # It replaces any mode whose own state it explains far better.
                    kept = [m for m in part.modes if edge_over(m.probe)[label] > -SAME_MODE]
                    part.modes = [*kept, self.weigh(probe, part.sites)]
                    part.keep_the_weighty()
                    self.is_crowded |= len(part.modes) > MOST_MODES
                    del part.modes[MOST_MODES:]
        return sum(mode.probe in probes for part in self.parts.values() for mode in part.modes)

    def has(self, probe: Probe) -> bool:
        """Whether every part of it is in a mode that was kept."""
        return all(
            any(not self.is_new(probe, mode.probe)[label] for mode in part.modes)
            for label, part in self.parts.items()
        )

    @property
    def depth(self) -> int:
        return max((len(part.modes) for part in self.parts.values()), default=1)

    def widest_modes(self) -> list[Mode]:
        """Those of the part with the most sites."""
        if not self.parts:
            return [Mode(self.base, 0.0, 0.0, 0.0)]
        return max(self.parts.values(), key=lambda part: len(part.sites)).modes

    def state(self, rank: int) -> Array:
        """With each part in its mode of that rank, counting round again if it has fewer."""
        x = self.base.x.copy()
        for part in self.parts.values():
            x[part.sites] = part.modes[rank % len(part.modes)].probe.x[part.sites]
        return x

    def law(self, rank: int) -> Floats:
        law = self.base.law.astype(float)
        for part in self.parts.values():
            own = self.values_of(part.sites)
            law[own] = part.modes[rank % len(part.modes)].probe.law[own]
        return law

    def values_of(self, sites: Ints) -> Ints:
        """Their places in a law."""
        sizes = self.sizes[sites]
        shifts = self.firsts[sites] - (np.cumsum(sizes) - sizes)
        return np.repeat(shifts, sizes) + np.arange(sizes.sum())
