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
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import signed, unsigned
from dmcmc_cli.inference.costs import Costs, Pace
from dmcmc_cli.inference.couplings import BLOCK, Couplings
from dmcmc_cli.inference.kernels.kernel import Clock, Every, InTurn, Kernel, Unsuited
from dmcmc_cli.inference.kernels.sampler import Repeated, Sampler, Setting
from dmcmc_cli.inference.kernels.scan import Scan
from dmcmc_cli.inference.model import Pairwise
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.state import State

# A bond is one word: from the top, whether J is negative, a threshold that 30 random bits must be
# below for it to be open, and a shift. Adding a site to it turns the shift into the far end.
_CERTAIN, _LOW_HALF, _SIGN = 2**30, 2**32 - 1, -(2**63)
_BATCH = 512  # edges, which are listed and then tried


class Growth(Record):
    beta: float = -1.0  # for which the bonds were worked out
    used: int = _CERTAIN  # of the uniforms
    unpaid: int = 0  # sites visited, and not yet counted as steps
    flipped: bool = False  # whether the last cluster was
    stale: bool = False  # whether the state's caches are


class Wolff(Sampler):
    """While a site is in the cluster, `x` holds the bitwise complement of its colour."""

    needs: ClassVar = Scan.needs
    has_own_clock: ClassVar[bool] = True

    couplings: Couplings
    bonds: Ints  # beside `couplings.values`
    uniforms: Ints
    growth: Growth
    # Scratch:
    members: Ints
    satisfied: Ints  # bonds, with their far ends

    @classmethod
    def build(cls, setting: Setting) -> Self:
        if not isinstance(setting.model, Pairwise):
            raise Unsuited("spins that are coupled in pairs, as in ising and potts")
        couplings = setting.model.as_pairs
        most = _BATCH + couplings.shifts.largest_neighbourhood()
        return cls(
            couplings=couplings,
            bonds=np.zeros(len(couplings.values), np.int64),
            uniforms=np.zeros(4 * most, np.uint32),
            growth=Growth(),
            members=np.zeros(len(couplings.rows) + 1, np.int32),
            satisfied=np.zeros(most, np.int64),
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
        """Widely spread, since a cold model's one cluster flips to and fro like a clock."""
        return np.floor(length * (0.5 + rng.uniform()) + rng.uniform())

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
                threshold = round(_CERTAIN * -math.expm1(-beta * abs(coupling)))
                word = (threshold << 32) + signed(self.couplings.shifts.others[edge])
                self.bonds[edge] = word ^ _SIGN if coupling < 0.0 else word

    def move_cluster(self, walk: State, rng: Variates) -> int:
        """Return its size."""
        x, seed, n_colours = walk.x, rng.below(len(walk.x)), self.couplings.n_colours
        colour = signed(x[seed])
        exchange = colour ^ ((colour + 1 + rng.below(n_colours - 1)) % n_colours)
        size = self.grow(x, seed, exchange, rng)
        flipped = rng.accepts(walk.now.beta * self.field_gain(x, size, exchange))
        for site in self.members[:size]:
            x[unsigned(site)] = ~x[unsigned(site)] ^ (exchange * flipped)
        self.growth.flipped = flipped
        self.growth.stale |= flipped
        return size

    @outline
    def grow(self, x: Array, seed: int, exchange: int, rng: Variates) -> int:
        """Breadth first. Exclusive or with `exchange` turns one colour into the other."""
        self.members[0], x[seed] = seed, ~x[seed]
        done, size = 0, 1
        while done < size:
            if self.couplings.any_negative:
                done, count = self.list_satisfied(x, done, size, exchange)
            else:  # The compiler then drops the test of each sign, which is a fifth of the time.
                done, count = self.list_satisfied(x, done, size, 0)
            size = self.try_bonds(x, count, size, rng)
        return size

    # Neither of the next two has a branch to mispredict: each writes first, and then counts or not.

    def list_satisfied(self, x: Array, done: int, size: int, exchange: int) -> tuple[int, int]:
        """Of the members from `done` on. Return how far it got, and the number listed."""
        rows, starts, count = self.couplings.rows, self.couplings.shifts.starts, 0
        bonds, members, satisfied = self.bonds, self.members, self.satisfied
        while done < size and count < _BATCH:
            site = signed(members[unsigned(done)])
            colour, row = ~signed(x[unsigned(site)]), signed(rows[unsigned(site)])
            first, end = unsigned(starts[unsigned(row)]), unsigned(starts[unsigned(row + 1)])
            while first < end:
                for k in range(BLOCK):
                    satisfied[unsigned(count)] = bond = bonds[first + unsigned(k)] + site
                    wanted = colour ^ (exchange & (bond >> 63))
                    count += signed(x[unsigned(bond & _LOW_HALF)]) == wanted
                first += unsigned(BLOCK)
            done += 1
        return done, count

    def try_bonds(self, x: Array, count: int, size: int, rng: Variates) -> int:
        if self.growth.used + count > len(self.uniforms):
            self.draw_uniforms(rng)
        uniforms = self.uniforms[self.growth.used :]
        self.growth.used += count
        for i in range(count):
            bond = self.satisfied[i]
            other, threshold = unsigned(bond & _LOW_HALF), (bond & ~_SIGN) >> 32
            colour = signed(x[other])
            joins = signed((colour >= 0) & (uniforms[i] < 4 * threshold))
            self.members[unsigned(size)], x[other] = other, colour ^ -joins
            size += joins
        return size

    @outline
    def draw_uniforms(self, rng: Variates) -> None:
        rng.fill(self.uniforms.view(np.uint64))
        self.growth.used = 0

    def field_gain(self, x: Array, size: int, exchange: int) -> float:
        total, fields = 0.0, self.couplings.fields
        for site in self.members[: size if len(fields) else 0]:
            colour = ~signed(x[unsigned(site)])
            total += fields[unsigned(site)] * ((colour ^ exchange) - colour)
        return total
