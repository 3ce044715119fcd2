"""The selection model, for any family.

Its features are the predictors' bits, then each column's coefficient, then that squared. A model
whose coefficients have no moments has only the bits.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array
from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.findings import Findings, Request
from dmcmc_cli.inference.model import ExactAnswer, Model
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.observer import Observer, Readings
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.models.box import whole_numbers
from dmcmc_cli.models.regression.selection.coefficients import Coefficients
from dmcmc_cli.models.regression.selection.search import search_models
from dmcmc_cli.models.regression.selection.space import Space
from dmcmc_cli.models.regression.selection.working_set import core_including, first_core

SAMPLED_MODELS = 8192  # that a chain keeps
MOST_STARTING = 5  # predictors. From many, a chain can stay long among saturated models.


class Selection(Model):
    def __init__(self, space: Space, coefficients: Coefficients, description: list[str]) -> None:
        self.space, self.coefficients, self.variables = space, coefficients, space.names
        self.most_enumerable = self.coefficients.most_enumerable
        self.cost_of_a_state = self.coefficients.cost_of_a_model
        self.readings = Readings(
            blank_snapshot=space.blank_snapshot,
            n_features=space.n_predictors + 2 * space.n_columns * coefficients.has_moments,
            observables=("size", *self.coefficients.hyperparameters),
            n_probabilities=space.n_predictors,
            features=self.coefficients.features,
            sample_size=SAMPLED_MODELS,
        )
        priors = space.prior.description, self.coefficients.description
        self.description = [*description, *priors]

    def _is_possible(self, x: Array) -> bool:
        return self.space.prior.log_probability(x) > -math.inf and self.coefficients.is_possible(x)

    def log_target(self, x: Array) -> float:
        if not self._is_possible(x):
            return -math.inf
        return self.space.prior.log_probability(x) + self.coefficients.log_evidence(x)

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        x = np.zeros(self.space.n_predictors, np.int8)
        for predictor in rng.integers(len(x), size=rng.integers(MOST_STARTING + 1)):
            before, x[predictor] = x[predictor], 1
            is_kept = not self.space.is_wide[predictor] and self._is_possible(x)
            x[predictor] = 1 if is_kept else before
        return x

    def given_start(self, initial: Any) -> Array:
        x = whole_numbers(initial, self.space.n_predictors)
        if not np.isin(x, (0, 1)).all() or not self._is_possible(x):
            raise InputError(
                "run.initial: it must be a 0 or a 1 for each predictor, and a model that is "
                "not singular, larger than max_size, or short of an interaction's main effects."
            )
        return x.astype(np.int8)

    def first_tuning(self, starts: Sequence[Array]) -> Tuning:
        promise, tuning = self.coefficients.first_tuning()
        tuning |= first_core(self.space, promise[self.space.firsts])
        if len(starts):
            tuning |= core_including(self.space, tuning, np.flatnonzero(np.any(starts, axis=0)))
        none = np.zeros((0, self.space.n_predictors), bool)
        return tuning | {"leaps": none, "best": none}

    def moves(self, tuning: Tuning) -> Moves:
        return replace(self.coefficients.moves(tuning), search=self._search)

    def _search(self, request: Request) -> Generator[None, None, Findings]:
        def least_log_target(x: Array) -> float:
            if not self._is_possible(x):
                return -math.inf
            return self.space.prior.log_probability(x) + self.coefficients.least_log_evidence(x)

        problem = self.coefficients.least_squares()
        return search_models(problem, least_log_target, self.coefficients.tuning_at, request)

    def observer(self, state: Any) -> Observer:
        return self.coefficients.observer(state)

    def columns(self, snapshots: Array) -> Array:
        return self.space.bits(snapshots)

    def log_n_states(self, most: float) -> float:
        return self.space.log_n_models

    def states(self) -> Iterator[Array]:
        yield self.space.models()

    def solve(self, n_draws: int, rng: np.random.Generator) -> ExactAnswer:
        return self.coefficients.solve(rng).as_answer(self.space, n_draws, rng)
