"""Samplers: the kernels that `sampler.method` names, and whose steps a run counts.

For a sampler that takes steps, a stretch is a random number of them: such chains can be nearly
periodic, and a fixed number would see one phase only. A jump process has a clock of its own, and a
stretch is a fixed span of that. States are then met in proportion to their holding times, and need
no weights.
"""

from typing import Any, ClassVar, NamedTuple, Self

from dmcmc_cli.compiled import Record
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.inference.balancing import Balancing
from dmcmc_cli.inference.costs import Costs, Pace
from dmcmc_cli.inference.kernels.kernel import Clock, Kernel, Unsuited
from dmcmc_cli.inference.model import Model
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.plan import Plan
from dmcmc_cli.inference.walk import Ability, Walk

# A jump process that cannot move would never spend its budget, so this many idle stretches count
# as a step.
IDLE_STRETCHES = 16


class Setting(NamedTuple):
    """What a sampler is built from."""

    model: Model
    moves: Moves
    balancing: Balancing
    size: float = 0.0  # as in a `Plan`


class Sampler(Kernel):
    needs: ClassVar[frozenset[Ability]] = frozenset()
    # Whether a stretch is a span of its own time, whose steps a unit warm-up must measure.
    has_own_clock: ClassVar[bool] = False
    has_size: ClassVar[bool] = False  # of its steps, which warm-up must tune
    needs_balance: ClassVar[bool] = False  # of the balancing function

    @classmethod
    def build(cls, setting: Setting) -> Self:
        return cls()

    @classmethod
    def stretch(cls, method: str, setting: Setting, pace: Pace) -> Kernel:
        """The kernel that a chain runs between readings."""
        if missing := cls.needs - setting.moves.abilities:
            raise Unsuited(min(need.value for need in missing))
        return Stretch(cls.build_for(method, setting), Caches())

    @classmethod
    def build_for(cls, method: str, setting: Setting) -> Sampler:
        usual, own = cls.build(setting), setting.moves.own_samplers.get(method)
        return own(usual) if own else usual

    @staticmethod
    def step_cost(costs: Costs) -> float:
        """Rough nanoseconds a step."""
        return 5.0 + costs.ratio + 0.1 * costs.apply

    @staticmethod
    def sweeps_a_step(plan: Plan, moves: Moves) -> float:
        """For warm-up, whose patience is in sweeps."""
        return 1 / moves.n_sites

    @classmethod
    def visits_a_step(cls, plan: Plan, moves: Moves) -> int:
        """Roughly how many visits to single sites one of its steps is worth."""
        return round(moves.n_sites * cls.sweeps_a_step(plan, moves))

    @classmethod
    def pace(cls, moves: Moves, thin: int | None) -> Pace:
        """A tiny space is read at every step: it forgets too quickly for any to be spared."""
        longest = max(moves.backend.least_spacing, moves.most_moves**2 / 4)
        return Pace.of(cls.chore_costs(moves), cls.step_cost(moves.costs), 0.0, longest, thin)

    @staticmethod
    def chore_costs(moves: Moves) -> Costs:
        return moves.costs._replace(reweigh=0.0)

    def span(self, rng: Variates, length: float) -> float:
        """Of one stretch, whose mean is `length`."""
        return float(rng.around(int(length)))

    def repeat(self, walk: Walk, rng: Variates, clock: Clock) -> None:
        """Take steps until the stretch is spent, or the clock's limit is reached."""
        steps = min(int(clock.left), clock.limit - clock.steps)
        accepted = 0
        for _ in range(steps):
            accepted += self.step(walk, rng)
        clock.accepted += accepted
        clock.steps += steps
        clock.left -= steps


class Caches(Record):
    stale: bool = True


class Stretch(Kernel):
    """A sampler's steps between two readings. It leads a chain's kernel, and is only `run`."""

    sampler: Sampler
    caches: Caches

    def prepare(self, state: Any, rng: Variates) -> None:
        self.caches.stale = True  # Several kernels may change the state before the next stretch.

    def run(self, state: Any, rng: Variates, clock: Clock) -> bool:
        if clock.left <= 0.0:
            self.begin(state, rng, clock)
        before = clock.steps
        self.sampler.repeat(state, rng, clock)
        if clock.steps > before:
            clock.idle = 0
        elif clock.idle >= IDLE_STRETCHES:
            clock.idle = 0
            clock.steps += 1
            clock.idle_steps += 1
        return clock.left <= 0.0

    def begin(self, state: Any, rng: Variates, clock: Clock) -> None:
        if self.caches.stale:
            self.caches.stale = False
            self.sampler.prepare(state, rng)
        clock.left = self.sampler.span(rng, clock.length)
        clock.elapsed += clock.left
        clock.idle += 1

    def is_reversible(self) -> bool:
        return self.sampler.is_reversible()


class Repeated(Kernel):
    """A fixed number of a sampler's steps, as a kernel to run beside another sampler."""

    sampler: Sampler
    clock: Clock

    @classmethod
    def of(cls, sampler: Sampler, steps: int) -> Self:
        return cls(sampler, Clock(length=steps, limit=steps))

    def step(self, state: Any, rng: Variates) -> bool:
        clock = self.clock
        clock.left, clock.steps, clock.accepted = clock.length, 0, 0
        self.sampler.prepare(state, rng)
        self.sampler.repeat(state, rng, clock)
        return clock.accepted > 0
