"""Single-cluster moves (Wolff 1989), for couplings of either sign and any fields.

Draw a seed and a second colour. The sites that have one of the two colours form an Ising model,
in which an edge is *satisfied* if its ends agree under a positive coupling J, or differ under a
negative one. The cluster grows from the seed across each satisfied edge with probability
1 - exp(-β |J|). Exchanging the two colours within it is then balanced for the couplings, and a
Metropolis test sees to the fields.

A step is one site visited. But to read the chain after a set number of steps would favour the
states that follow large clusters, so a stretch is a number of *clusters*, whatever their sizes.
About once a sweep comes a scan, which moves the sites that strong fields or frustration would keep
any cluster from moving.
"""

import math
from typing import ClassVar, Self

import numpy as np

from dmcmc_cli.arrays import Array, Ints
from dmcmc_cli.compiled import Record, outline
from dmcmc_cli.compiled.random import Variates, split_mix
from dmcmc_cli.compiled.vector import signed, unsigned
from dmcmc_cli.inference.costs import Costs, Pace
from dmcmc_cli.inference.couplings import Couplings
from dmcmc_cli.inference.kernels.kernel import Clock, Every, InTurn, Kernel, Unsuited
from dmcmc_cli.inference.kernels.sampler import Repeated, Sampler, Setting
from dmcmc_cli.inference.kernels.scan import Scan
from dmcmc_cli.inference.model import Pairwise
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.state import State

TAKEN = -1  # the colour of a site while it is in the cluster
_CERTAIN = 2.0**63  # A bond is open if 63 random bits are below its threshold.


class Growth(Record):
    beta: float = -1.0  # for which the thresholds were worked out
    unpaid: int = 0  # sites visited, and not yet counted as steps
    flipped: bool = False  # whether the last cluster was
    stale: bool = False  # whether the state's caches are


class Wolff(Sampler):
    needs: ClassVar = Scan.needs
    has_own_clock: ClassVar[bool] = True

    couplings: Couplings
    thresholds: Ints  # beside `couplings.values`, and with their signs
    growth: Growth
    members: Ints
    colours: Array  # that the members had

    @classmethod
    def build(cls, setting: Setting) -> Self:
        if not isinstance(setting.model, Pairwise):
            raise Unsuited("spins that are coupled in pairs, as in ising and potts")
        couplings = setting.model.as_pairs
        thresholds, room = np.zeros(len(couplings.values), np.int64), len(couplings.rows) + 1
        return cls(
            couplings, thresholds, Growth(), np.zeros(room, np.int32), np.zeros(room, np.int16)
        )

    @classmethod
    def stretch(cls, method: str, setting: Setting, pace: Pace) -> Kernel:
        clusters, sweep = super().stretch(method, setting, pace), setting.moves.n_sites
        scan = Repeated.of(Scan.build_for("scan", setting), sweep)
        return InTurn(clusters, Every.of(sweep / pace.reading, scan))

    @staticmethod
    def step_cost(costs: Costs) -> float:
        return costs.cluster + Scan.step_cost(costs)

    @classmethod
    def pace(cls, moves: Moves, thin: int | None) -> Pace:
        """Each stretch ends by restoring the state's caches, so it is at least a sweep long."""
        return Pace.of(moves.costs, cls.step_cost(moves.costs), moves.n_sites, math.inf, thin)

    def is_reversible(self) -> bool:
        return True

    def span(self, rng: Variates, length: float) -> float:
        return np.floor(length + rng.uniform())

    def repeat(self, walk: State, rng: Variates, clock: Clock) -> None:
        """A cluster is grown at once, and then counted, so that a pause can fall within it."""
        growth = self.growth
        while clock.left > 0.0 and clock.steps < clock.limit:
            if growth.unpaid == 0:
                growth.unpaid = self.move_cluster(walk, rng)
            steps = min(growth.unpaid, clock.limit - clock.steps)
            clock.steps += steps
            clock.accepted += steps * growth.flipped
            growth.unpaid -= steps
            clock.left -= growth.unpaid == 0
        self.restore(walk)

    def step(self, walk: State, rng: Variates) -> bool:
        self.prepare(walk, rng)
        self.move_cluster(walk, rng)
        self.restore(walk)
        return self.growth.flipped

    def restore(self, walk: State) -> None:
        if self.growth.stale:
            self.growth.stale = False
            walk.restore()

    def prepare(self, state: State, rng: Variates) -> None:
        self.growth.unpaid = 0
        if self.growth.beta != state.now.beta:
            self.growth.beta = beta = state.now.beta
            for edge, coupling in enumerate(self.couplings.values):
                chance = min(-math.expm1(-beta * abs(coupling)), 1.0 - 2.0**-53)
                self.thresholds[edge] = int(math.copysign(_CERTAIN * chance, coupling))

    def move_cluster(self, walk: State, rng: Variates) -> int:
        """Return its size."""
        x, seed, n_colours = walk.x, rng.below(len(walk.x)), self.couplings.n_colours
        first = signed(x[seed])
        both = first + (first + 1 + rng.below(n_colours - 1)) % n_colours
        size = self.grow(x, seed, both, rng.bits())
        flipped = rng.accepts(walk.now.beta * self.field_gain(size, both))
        self.paint(x, size, both, flipped)
        self.growth.flipped = flipped
        self.growth.stale |= flipped
        return size

    @outline
    def grow(self, x: Array, seed: int, both: int, key: np.uint64) -> int:
        """Breadth first, and without a branch to mispredict. `both` is the two colours' sum."""
        couplings, members, colours = self.couplings, self.members, self.colours
        members[0], colours[0], x[seed] = seed, x[seed], TAKEN
        done, size, trials = 0, 1, 0
        while done < size:
            site, colour = signed(members[unsigned(done)]), signed(colours[unsigned(done)])
            done += 1
            for edge in couplings.shifts.edges(couplings.rows[unsigned(site)]):
                other, threshold = (
                    unsigned(site + couplings.shifts.others[edge]),
                    self.thresholds[edge],
                )
                found, wanted = signed(x[other]), colour if threshold > 0 else both - colour
                joins = (found == wanted) & self.is_open(key, trials, abs(threshold))
                members[unsigned(size)], colours[unsigned(size)] = other, found
                x[other] = found | (TAKEN * joins)
                size += joins
                trials += 1
        return size

    def is_open(self, key: np.uint64, trial: int, threshold: int) -> bool:
        return signed(split_mix(key, trial) >> np.uint64(1)) < threshold

    @outline
    def field_gain(self, size: int, both: int) -> float:
        total, fields = 0.0, self.couplings.fields
        for i in range(size if len(fields) else 0):
            total += fields[unsigned(self.members[i])] * (both - 2 * signed(self.colours[i]))
        return total

    @outline
    def paint(self, x: Array, size: int, both: int, flipped: bool) -> None:
        for i in range(size):
            colour = signed(self.colours[i])
            x[unsigned(self.members[i])] = both - colour if flipped else colour
