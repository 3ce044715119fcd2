"""Non-reversible parallel tempering over any kernel (Syed et al. 2022).

Rung 0 is the target and the last rung is the reference. One state serves them all: it is set
to each rung's replica in turn, so a ladder costs a replica a rung and nothing more. Neighbouring
rungs then offer to swap, even pairs and odd pairs alternately. A chain may have two ladders, which
meet at the target: one from the model's own flat reference, and one from that of its modes.

A state's *slope* between two rungs is the log ratio of their densities there, over their gap in β.
From a flat reference it is the log likelihood. With r = exp(Δβ · slope), a pair's normalisers are
in the ratio E_hot[√r] / E_cold[1 / √r], the geometric bridge of Meng & Wong (1996). Using both
sides counts the weight of states that the target visits and a reference all but rules out.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.compiled import Record, Struct, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import copy
from dmcmc_cli.diagnostics.batches import Batches
from dmcmc_cli.diagnostics.estimates import batch_means_mcse
from dmcmc_cli.inference.costs import Pace
from dmcmc_cli.inference.kernels.kernel import Clock, Countdown, Kernel
from dmcmc_cli.inference.modes.reference import Mixture
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.plan import FITTED, Plan
from dmcmc_cli.inference.state import State

# Stands in for β = 0, where an impossible state's log ratio would be 0 · -inf.
NEARLY_ZERO = 1e-300
# A visit ends after this many times its usual steps: a guard for clocks that are not yet tuned.
LONGEST_VISIT = 1000
FITTED_SWEEPS = 2  # of a visit. Within one mode a state is soon forgotten.
FLAT_ROUNDS = 4  # for each of a fitted ladder beside it, which then serves only a few narrow modes

Replica = tuple[Array, Floats | None]  # x; and the continuous values, once a state has had some

RUNG = np.dtype(
    [
        ("beta", float),
        ("length", float),  # of a stretch
        ("anchor", float),  # a high slope, which keeps exponentials in range
        ("replica", int),  # whose state it holds
        ("steps", int),
        ("elapsed", float),
        ("rejection", float),  # summed over rounds, of a swap with the next hotter rung
        ("gap", float),  # the same, of the difference in their slopes
        ("highest", float),
    ]
)
UNSEEN, COOLING, HEATING = 0, 1, 2


class Rounds(Record):
    stretches: int  # of a visit
    most_steps: int
    count: int = 0
    round_trips: int = 0


class NoLadder(Struct):
    rungs: Array

    def exchange(self, state: State, kernel: Kernel, rng: Variates) -> bool:
        return False


class Ladder(Struct):
    rungs: Array
    until_round: Countdown
    rounds: Rounds
    visit_clock: Clock
    bridges: Batches  # the numerator of each pair, and then each denominator
    # By replica:
    xs: Array
    continuous: Floats
    log_likelihoods: Floats
    headings: Ints

    def exchange(self, state: State, kernel: Kernel, rng: Variates) -> bool:
        """When it is due, visit every hot rung and swap. Return whether room is needed."""
        if not self.until_round.is_due(rng):
            return False
        _run_round(self, state, kernel, rng)
        return self.bridges.count_one()

    def slope(self, pair: int, replica: int) -> float:
        return self.log_likelihoods[replica]

    def leave_target(self, state: State, rng: Variates) -> None:
        self.stow(state, self.rungs[0]["replica"])

    def stow(self, state: State, replica: int) -> None:
        copy(self.xs[replica], state.x)
        copy(self.continuous[replica], state.continuous.values)
        self.log_likelihoods[replica] = state.log_likelihood()

    @outline
    def fetch(self, state: State, kernel: Kernel, rng: Variates, rung: int) -> None:
        replica = self.rungs[rung]["replica"]
        copy(state.x, self.xs[replica])
        copy(state.continuous.values, self.continuous[replica])
        state.now.beta = float(self.rungs[rung]["beta"])
        state.restore()
        kernel.prepare(state, rng)

    def visit(self, state: State, kernel: Kernel, rng: Variates, rung: int) -> None:
        self.fetch(state, kernel, rng, rung)
        clock = self.visit_clock
        clock.steps, clock.idle_steps, clock.limit = 0, 0, self.rounds.most_steps
        clock.length, clock.left, clock.elapsed = float(self.rungs[rung]["length"]), 0.0, 0.0
        for _ in range(self.rounds.stretches):
            if not kernel.run(state, rng, clock):
                break
        self.rungs[rung]["steps"] += clock.steps - clock.idle_steps
        self.rungs[rung]["elapsed"] += clock.elapsed - clock.left
        self.stow(state, self.rungs[rung]["replica"])

    def swap(self, rng: Variates) -> None:
        sums, n_pairs = self.bridges.sums[self.bridges.open_row()], len(self.rungs) - 1
        for pair in range(n_pairs):
            cold, hot = self.rungs[pair], self.rungs[pair + 1]
            of_cold, of_hot = self.slope(pair, cold["replica"]), self.slope(pair, hot["replica"])
            step = cold["beta"] - hot["beta"]
            sums[pair] += math.exp(min(step / 2 * (of_hot - cold["anchor"]), 300.0))
            sums[n_pairs + pair] += math.exp(min(step / 2 * (cold["anchor"] - of_cold), 300.0))
            cold["highest"] = max(cold["highest"], of_cold, of_hot)
            acceptance = math.exp(min(step * (of_hot - of_cold), 0.0))
            cold["rejection"] += 1.0 - acceptance
            cold["gap"] += abs(of_cold - of_hot) if of_hot > -math.inf else 0.0
            if (pair + self.rounds.count) % 2 == 0 and rng.uniform() < acceptance:
                cold["replica"], hot["replica"] = hot["replica"], cold["replica"]
        self.rounds.count += 1

    def count_round_trips(self) -> None:
        coldest, hottest = self.rungs[0]["replica"], self.rungs[-1]["replica"]
        if self.headings[coldest] == COOLING:
            self.headings[coldest] = HEATING
        self.rounds.round_trips += int(self.headings[hottest] == HEATING)
        self.headings[hottest] = COOLING


class FittedLadder(Ladder):
    """Its hot rungs move by single sites, whatever the chain's kernel."""

    mixture: Mixture

    def slope(self, pair: int, replica: int) -> float:
        cold, hot = self.rungs[pair]["beta"], self.rungs[pair + 1]["beta"]
        gain = self.mixture.log_factor(pair, cold, replica)
        gain -= self.mixture.log_factor(pair + 1, hot, replica)
        return self.log_likelihoods[replica] + gain / (cold - hot)

    def leave_target(self, state: State, rng: Variates) -> None:
        self.mixture.shuffle_colours(state.x, rng)
        self.stow_and_score(state, self.rungs[0]["replica"])

    def stow_and_score(self, state: State, replica: int) -> None:
        self.stow(state, replica)
        self.mixture.score(state.x, replica)

    def visit(self, state: State, kernel: Kernel, rng: Variates, rung: int) -> None:
        replica, beta = self.rungs[rung]["replica"], self.rungs[rung]["beta"]
        copy(state.x, self.xs[replica])
        if self.rounds.count == 0:
            self.mixture.score(state.x, replica)
        self.mixture.visit(state, rung, beta, replica, self.rounds.stretches, rng)
        self.stow_and_score(state, replica)


@outline
def _run_round(ladder: Ladder, state: State, kernel: Kernel, rng: Variates) -> None:
    """It leaves the state at rung 0."""
    ladder.leave_target(state, rng)
    for rung in range(len(ladder.rungs) - 1, 0, -1):
        ladder.visit(state, kernel, rng, rung)
    ladder.swap(rng)
    ladder.count_round_trips()
    ladder.fetch(state, kernel, rng, 0)


class Ladders(Struct):
    """Its fields are named as a plan's ladders are."""

    flat: Any
    fitted: Any

    def exchange(self, state: State, kernel: Kernel, rng: Variates) -> bool:
        return self.flat.exchange(state, kernel, rng) | self.fitted.exchange(state, kernel, rng)


def build_ladders(
    plan: Plan, moves: Moves, pace: Pace, replicas: Sequence[Replica], usual: Floats
) -> Ladders:
    """`replicas` are the target's and then those of `plan.hot_rungs`. One with no continuous values
    of its own takes the `usual` ones."""
    built: dict[str, Any] = dict.fromkeys(Ladders._fields, NoLadder(frozen([])))
    steps = min(pace.exchange, math.ceil(pace.auxiliary))
    for name, spacing in plan.ladders.items():
        hot = [r for r, (on, _) in zip(replicas[1:], plan.hot_rungs) if on == name]
        own, count = [replicas[0], *hot], 1 + len(hot)
        rungs = np.zeros(count, RUNG)
        rungs["beta"], rungs["anchor"] = spacing["betas"], spacing["anchors"]
        rungs["length"] = steps / np.resize(plan.rates, count)
        rungs["replica"], rungs["highest"] = np.arange(count), -np.inf
        stretches = FITTED_SWEEPS if name == FITTED else round(pace.exchange / steps)
        seldom = FLAT_ROUNDS if name == FITTED and len(plan.ladders) > 1 else 1
        built[name] = ladder = Ladder(
            rungs=rungs,
            until_round=Countdown.every(seldom * pace.exchange / pace.reading),
            rounds=Rounds(stretches=stretches, most_steps=LONGEST_VISIT * pace.exchange),
            visit_clock=Clock(),
            bridges=Batches.empty(2 * (count - 1)),
            xs=np.stack([x for x, _ in own]),
            continuous=np.stack([usual if values is None else values for _, values in own]),
            log_likelihoods=np.zeros(count),
            headings=np.full(count, UNSEEN),
        )
        if name == FITTED and plan.reference and (space := moves.sites):
            mixture = Mixture.of(plan.reference, space, spacing["betas"])
            built[name] = FittedLadder(**ladder._asdict(), mixture=mixture)
    return Ladders(**built)


def forget_counts(ladder: Ladder) -> None:
    ladder.rungs["rejection"] = ladder.rungs["gap"] = ladder.bridges.sums[:] = 0.0
    ladder.rounds.count = ladder.rounds.round_trips = 0
    ladder.bridges.filling.count = ladder.bridges.filling.doublings = 0


def by_pair(ladders: Sequence[Ladder], field: str) -> Floats:
    """The mean over rounds."""
    rounds = sum(ladder.rounds.count for ladder in ladders)
    return np.sum([ladder.rungs[field][:-1] for ladder in ladders], axis=0) / max(rounds, 1)


def log_normaliser_ratio(ladders: Sequence[Ladder]) -> tuple[float, float]:
    """log Z(1) - log Z(0) and its standard error, by the delta method."""
    chains = [ladder.bridges.series() for ladder in ladders]
    if min(chain.readings for chain in chains) == 0:
        return math.nan, math.nan
    means = np.mean([chain.mean() for chain in chains], axis=0)
    if not ((means > 1e-100) & (means < 1e100)).all():  # Warm-up ended before it set the anchors.
        return math.nan, math.nan
    rungs, signs = ladders[0].rungs, np.repeat([1, -1], len(means) // 2)
    value = signs @ np.log(means) - np.diff(rungs["beta"]) @ rungs["anchor"][:-1]
    linearised = [chain._replace(sums=(chain.sums @ (signs / means))[:, None]) for chain in chains]
    return float(value), float(batch_means_mcse(linearised, 1)[0])
