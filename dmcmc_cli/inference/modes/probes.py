"""A probe is a short chain that settles into a mode from some start, and fits a law to it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Struct, entry_point, outline
from dmcmc_cli.compiled.random import Stream, Variates
from dmcmc_cli.compiled.vector import copy
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.inference.modes.residual import KnownModes
from dmcmc_cli.inference.modes.sites import Sites
from dmcmc_cli.inference.walk import ValueWalk

CERTAIN = 0.999  # the chance of one value, at which a site counts as never having moved
LEAST_CHANCE = math.exp(-30)  # in a law, so that no state is out of a reference's reach


class Recipe(NamedTuple):
    """How a probe begins."""

    start: Array
    betas: Floats = np.zeros(0)  # of the sweeps that come first
    held: Ints = np.zeros(0, int)  # sites that cannot change during those
    reach: float = 1.0  # of their jumps, among ordered values
    known: KnownModes | None = None  # which they are to get away from
    is_typical: bool = False  # whether it starts as a chain would that knew of no mode


class Course(Struct):
    """A recipe, for compiled code, and what follows it."""

    start: Array
    possible: Array  # a state to set out from, if the start is impossible
    betas: Floats
    free: Ints
    reach: float
    known: KnownModes
    gap: int  # sweeps between readings of the conditionals
    readings: int  # in each half. As many come before, to settle.
    halves: Floats
    resistance: Floats  # by site, as in `Sites.heat_bath`; -1 if no other value was possible


@dataclass(eq=False)
class Probe:
    x: Array  # a state of its mode
    log_target: float
    halves: Floats  # a law from each half of its readings
    resistance: Floats
    is_free: Array  # by site, whether it had a way to change
    is_typical: bool
    law: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.law = self.halves.mean(axis=0)

    @property
    def log_law(self) -> Floats:
        return np.log(np.maximum(self.law, LEAST_CHANCE, dtype=float))


@entry_point
def settle(walk: ValueWalk, sites: Sites, sweep: Kernel, course: Course, rng: Variates) -> float:
    """It leaves a state of the mode in `course.start`, and returns its log target. With no
    readings, that state is the start itself."""
    copy(walk.x, course.start)
    walk.restore()
    if course.readings == 0:
        return walk.log_target()
    if walk.log_target() == -math.inf:
        _approach(walk, course, rng)
    for beta in course.betas:
        if len(course.known.scores):
            course.known.climb(walk, sites, course.free, beta, rng)
        elif sites.radius or len(course.free) < len(walk.x):
            sites.sweep(walk, course.free, beta, course.betas[:0], course.reach, rng)
        else:
            _sweep(walk, sweep, beta, 1, rng)
    log_target = 0.0
    for reading in range(-course.readings, 2 * course.readings):
        _sweep(walk, sweep, 1.0, course.gap, rng)
        if reading == course.readings:  # If the halves agree, this state is surely of their mode.
            log_target = walk.log_target()
            copy(course.start, walk.x)
            _sweep(walk, sweep, 1.0, course.gap, rng)
        if reading >= 0 or len(sites.conditional) > 2:  # Then sweeps alone are slow to settle.
            half = course.halves[(reading + course.readings) // course.readings]
            sites.heat_bath(walk, half, course.resistance, rng)
    return log_target


@outline
def _sweep(walk: ValueWalk, sweep: Kernel, beta: float, count: int, rng: Variates) -> None:
    walk.now.beta = beta
    for _ in range(count):
        sweep.step(walk, rng)


@outline
def _approach(walk: ValueWalk, course: Course, rng: Variates) -> None:
    """Take each of the start's values that is possible, from a random site on."""
    copy(walk.x, course.possible)
    walk.restore()
    first = rng.below(len(walk.x))
    for i in range(len(walk.x)):
        site = (first + i) % len(walk.x)
        value = course.start[site]
        if value != walk.x[site] and walk.gain_from(site, value) > -math.inf:
            walk.set_value(site, value)


@dataclass
class Prober:
    """Runs probes, in any thread."""

    new_tools: Callable[[], tuple[Any, Sites, Kernel]]  # a walk, its sites, and a sweep of it
    possible: Array
    gap: int
    readings: int
    precision: type  # of the laws. Exact ones show the faintest pull of a mode that they lack.

    def __post_init__(self) -> None:
        self.tools = self.new_tools()
        box = self.tools[1].box
        self.n_values, self.firsts = int(box.sizes().sum()), box.firsts()
        self.blank, self.rng = self._course(Recipe(self.possible), 0), Stream.seeded(0)
        self._settle = settle.compiled_for(*self.tools, self.blank, self.rng)

    def _course(self, recipe: Recipe, readings: int) -> Course:
        n = len(self.possible)
        return Course(
            start=recipe.start.astype(self.possible.dtype),
            possible=self.possible.copy(),
            betas=np.array(recipe.betas, float),
            free=np.delete(np.arange(n), recipe.held),
            reach=float(recipe.reach),
            known=recipe.known or KnownModes.of(np.zeros((0, 0)), [], 0.0),
            gap=self.gap,
            readings=readings,
            halves=np.zeros((3, self.n_values * (readings > 0))),
            resistance=np.full(n, -1.0),
        )

    def log_target(self, x: Array) -> float:
        """Where the user's code fails, the state is taken as impossible."""
        self.blank.start[:] = x
        return self._settle(*self.tools, self.blank, self.rng)

    def probe(self, recipe: Recipe, seed: int) -> Probe:
        tools, course = self.new_tools(), self._course(recipe, self.readings)
        log_target = self._settle(*tools, course, Stream.seeded(seed))
        halves: Floats = (course.halves[1:] / self.readings).astype(self.precision)
        is_free = (course.resistance >= 0) | (
            np.maximum.reduceat(halves.mean(axis=0), self.firsts) < CERTAIN
        )
        return Probe(
            course.start, log_target, halves, course.resistance, is_free, recipe.is_typical
        )
