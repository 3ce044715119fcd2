"""Non-reversible parallel tempering over any sampler (Syed et al. 2022).

Rung 0 is the target and the last rung is the reference. One walk serves them all: it is set to
each rung's state in turn, so a ladder costs a state a rung and nothing more. Neighbouring rungs
then offer to swap, even pairs and odd pairs alternately.

The log evidence is the stepping-stone sum Σ log E[exp(Δβ · log likelihood)], each expectation
taken at the hotter rung of a pair.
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
from dmcmc_cli.mcmc.logbook import Countdown
from dmcmc_cli.mcmc.samplers.base import Clock, Sampler
from dmcmc_cli.mcmc.walk import Walk

# Stands in for β = 0, where an impossible state's log ratio would be 0 · -inf.
NEARLY_ZERO = 1e-300
MOST_RUNGS = 128

RUNG = np.dtype(
    [
        ("beta", float),
        ("length", float),  # of a visit
        ("anchor", float),  # a high log likelihood, which keeps exponentials in range
        ("replica", int),  # whose state it holds
        ("jumps", int),
        ("elapsed", float),
        ("rejection", float),  # summed over rounds, of a swap with the next hotter rung
        ("highest", float),
    ]
)
UNSEEN, COOLING, HEATING = 0, 1, 2


class Rounds(Record):
    most_steps: int  # of a visit: a guard for jump processes whose clock is not yet tuned
    count: int = 0
    round_trips: int = 0


class NoLadder(Struct):
    rungs: Array

    def is_due(self, rng: Variates) -> bool:
        return False

    def exchange(self, walk: Walk, sampler: Sampler, rng: Variates) -> bool:
        return False


class Ladder(Struct):
    rungs: Array
    until_round: Countdown
    rounds: Rounds
    visit_clock: Clock
    stones: Batches
    # By replica:
    states: Array
    latents: Floats
    log_likelihoods: Floats
    headings: Ints

    def is_due(self, rng: Variates) -> bool:
        return self.until_round.is_due(rng)

    def exchange(self, walk: Walk, sampler: Sampler, rng: Variates) -> bool:
        """Visit every hot rung, swap, and leave the walk at rung 0. Return if room is needed."""
        _run_round(self, walk, sampler, rng)
        return self.stones.count_one()

    def stow(self, walk: Walk, rung: int) -> None:
        replica = self.rungs[rung]["replica"]
        copy(self.states[replica], walk.x)
        copy(self.latents[replica], walk.latent)
        self.log_likelihoods[replica] = walk.log_likelihood()

    def fetch(self, walk: Walk, rung: int) -> None:
        replica = self.rungs[rung]["replica"]
        copy(walk.x, self.states[replica])
        copy(walk.latent, self.latents[replica])
        walk.now.beta = float(self.rungs[rung]["beta"])
        walk.restore()

    def visit(self, walk: Walk, sampler: Sampler, rng: Variates, rung: int) -> None:
        clock = self.visit_clock
        clock.steps, clock.limit = 0, self.rounds.most_steps
        clock.left = length = sampler.stretch(rng, float(self.rungs[rung]["length"]))
        sampler.prepare(walk)
        sampler.run(walk, rng, clock)
        self.rungs[rung]["jumps"] += clock.steps
        self.rungs[rung]["elapsed"] += length - clock.left

    def swap(self, rng: Variates) -> None:
        stones = self.stones.sums[self.stones.open_row()]
        for pair in range(len(self.rungs) - 1):
            cold, hot = self.rungs[pair], self.rungs[pair + 1]
            of_cold = self.log_likelihoods[cold["replica"]]
            of_hot = self.log_likelihoods[hot["replica"]]
            step = cold["beta"] - hot["beta"]
            stones[pair] += math.exp(min(step * (of_hot - cold["anchor"]), 300.0))
            cold["highest"] = max(cold["highest"], of_cold, of_hot)
            acceptance = math.exp(min(step * (of_hot - of_cold), 0.0))
            cold["rejection"] += 1.0 - acceptance
            if (pair + self.rounds.count) % 2 == 0 and rng.uniform() < acceptance:
                cold["replica"], hot["replica"] = hot["replica"], cold["replica"]
        self.rounds.count += 1

    def count_round_trips(self) -> None:
        coldest, hottest = self.rungs[0]["replica"], self.rungs[-1]["replica"]
        if self.headings[coldest] == COOLING:
            self.headings[coldest] = HEATING
        self.rounds.round_trips += int(self.headings[hottest] == HEATING)
        self.headings[hottest] = COOLING


@outline
def _run_round(ladder: Ladder, walk: Walk, sampler: Sampler, rng: Variates) -> None:
    ladder.stow(walk, 0)
    for rung in range(len(ladder.rungs) - 1, -1, -1):
        if rung == 0:
            ladder.swap(rng)
            ladder.count_round_trips()
        ladder.fetch(walk, rung)
        _refresh(walk, rng)
        if rung > 0:
            ladder.visit(walk, sampler, rng, rung)
            _refresh(walk, rng)
            ladder.stow(walk, rung)


@outline
def _refresh(walk: Walk, rng: Variates) -> None:
    walk.refresh(rng)


def build_ladder(rungs: Array, replicas: Sequence[Any], stride: float, visit: int) -> Ladder:
    """`replicas` holds a (state, latent) pair for each rung."""
    count = len(rungs)
    states, latents = (np.stack(column) for column in zip(*replicas))
    return Ladder(
        rungs=rungs,
        until_round=Countdown.every(stride),
        rounds=Rounds(most_steps=1000 * visit),
        visit_clock=Clock(),
        stones=Batches.empty(count - 1),
        states=states,
        latents=latents,
        log_likelihoods=np.zeros(count),
        headings=np.full(count, UNSEEN),
    )


def forget_counts(ladder: Ladder) -> None:
    ladder.rungs["rejection"], ladder.stones.sums[:] = 0.0, 0.0
    ladder.rounds.count = ladder.rounds.round_trips = 0
    ladder.stones.filling.count = ladder.stones.filling.doublings = 0


def new_rungs(betas: Sequence[float], lengths: Sequence[float], anchors: Sequence[float]) -> Array:
    rungs = np.zeros(len(betas), RUNG)
    rungs["beta"], rungs["length"], rungs["anchor"] = betas, lengths, anchors
    rungs["replica"], rungs["highest"] = np.arange(len(betas)), -np.inf
    return rungs


NO_LADDER = NoLadder(frozen([]))


def first_betas(count: int, has_reference: bool) -> Floats:
    """Without a proper reference, the hottest rung must keep some of the target's pull."""
    if has_reference:
        return np.append(np.geomspace(1.0, 0.01, count - 1), NEARLY_ZERO)
    return np.geomspace(1.0, 0.001, count)


def rejection_rates(ladders: Sequence[Ladder]) -> Floats:
    rounds = sum(ladder.rounds.count for ladder in ladders)
    return np.sum([ladder.rungs["rejection"][:-1] for ladder in ladders], axis=0) / max(rounds, 1)


def respaced(betas: Floats, rejection: Floats, count: int | None) -> Floats:
    """Rungs at equal rejection rates; about 0.4 each, if their `count` is free."""
    barrier = np.append(0.0, np.cumsum(rejection + 1e-6))
    count = count or int(np.clip(np.ceil(2.5 * barrier[-1]) + 1, 4, MOST_RUNGS))
    inner = np.interp(np.linspace(0.0, barrier[-1], count)[:-1], barrier, betas)
    return np.append(inner, betas[-1])


def log_normaliser_ratio(ladders: Sequence[Ladder]) -> tuple[float, float]:
    """log Z(1) - log Z(0) and its standard error, by the delta method."""
    chains = [ladder.stones.series() for ladder in ladders]
    if min(chain.readings for chain in chains) == 0:
        return math.nan, math.nan
    means = np.mean([chain.mean() for chain in chains], axis=0)
    if not ((means > 1e-100) & (means < 1e100)).all():  # Warm-up ended before it set the anchors.
        return math.nan, math.nan
    rungs = ladders[0].rungs
    value = np.log(means).sum() - np.diff(rungs["beta"]) @ rungs["anchor"][:-1]
    linearised = [chain._replace(sums=(chain.sums @ (1 / means))[:, None]) for chain in chains]
    return float(value), float(batch_means_mcse(linearised, 1)[0])
