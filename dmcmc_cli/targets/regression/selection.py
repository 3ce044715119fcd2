"""Variable selection: what the linear and the logistic targets share."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.diagnostics.verdict import Shortfall
from dmcmc_cli.errors import InputError
from dmcmc_cli.limits import require_memory
from dmcmc_cli.mcmc.flip_swap import FlipSwap
from dmcmc_cli.mcmc.settings import NeighborhoodSettings
from dmcmc_cli.mcmc.target import Costs, Findings, Target
from dmcmc_cli.mcmc.walk import Ability, Position, Walk
from dmcmc_cli.targets.box import whole_numbers
from dmcmc_cli.targets.regression import shortlist, tables
from dmcmc_cli.targets.regression.design import read_design
from dmcmc_cli.targets.regression.factor import SINGULAR, Factor
from dmcmc_cli.targets.regression.gram import Gram, Layout
from dmcmc_cli.targets.regression.leaps import Leaps
from dmcmc_cli.targets.regression.model_prior import model_prior
from dmcmc_cli.targets.regression.rivals import rivals
from dmcmc_cli.targets.regression.walk import UNSEATED, Catalogue, Seating, SelectionWalk, Totals

GALLERY_BYTES = 2**22
MOST_LEAPS = 32


class Selection(Target):
    """The state has a bit for each predictor that is not always in.

    Features are those bits, then each column's coefficient, then its square.
    """

    main_table = "inclusion"
    observables = ("size",)
    gram: Gram
    most_columns: int  # in one model

    def __init__(self, settings: Any, neighborhood: NeighborhoodSettings) -> None:
        self.design = design = read_design(settings, selecting=True)
        self.notes, self.trades = design.notes, neighborhood.kind == "flip_swap"
        free = ~design.always
        if not free.any():
            raise InputError("target.always: every predictor is in it, so there is none to select.")
        self.state_names = [term.name for term, is_free in zip(design.terms, free) if is_free]
        self.widths = design.widths[free]
        self.firsts = np.cumsum(design.widths)[free] - self.widths
        self.always_columns = np.flatnonzero(np.repeat(design.always, design.widths))
        self.n_predictors, (self.n_columns, self.n) = len(self.widths), design.matrix.shape
        self.prior = model_prior(settings.prior, self.state_names, self.n)
        self.n_features = self.n_predictors + 2 * self.n_columns
        self.blank_portrait = np.zeros(-(-self.n_predictors // 64) * 8, np.uint8)
        self.constants = np.zeros(self.n_columns)
        self.auto_methods = ("rejection_free" if self.trades else "tempered_gibbs",)
        if not self.trades:
            self.abilities |= {Ability.SITES, Ability.SELF_INVERSE, Ability.BITS}

    def columns_in(self, x: Array) -> Ints:
        """Of the design matrix, in the model `x`."""
        chosen = np.flatnonzero(x)
        spans = (range(f, f + w) for f, w in zip(self.firsts[chosen], self.widths[chosen]))
        return np.array([*self.always_columns, *(column for span in spans for column in span)], int)

    def describe(self) -> list[str]:
        expected = self.prior.inclusion.sum()
        prior = f"{self.n_predictors:,} predictors to select from, {expected:.3g} expected a priori"
        return [*self.design.describe(), prior]

    # The walk

    @property
    def tuning(self) -> dict[str, Array]:
        return self._tuning

    def adopt(self, tuning: dict[str, Array]) -> None:
        self._tuning, self.leaps = tuning, tuning["leaps"]
        core, n_guests = tuning["core"], int(tuning["guests"])
        layout = Layout.of(core, n_guests, self.firsts, self.widths, self.always_columns)
        self.layout = layout
        width, slots = len(layout.columns), len(layout.terms)
        require_memory(8.0 * width * (self.n_columns + 8 * width), "target: its Gram matrix")
        self.gram, self.catalogue = self.build_gram(), self._catalogue()
        self.n_sites, self.most_moves = slots, slots + self.trades * (slots * slots // 4)
        portrait_bytes = len(self.blank_portrait) + self.gallery_extra
        self.gallery_size = int(np.clip(GALLERY_BYTES // portrait_bytes, 512, 8192))
        self.costs = self.declared_costs(float(tuning["size"]) + layout.n_always + 1)
        self.log_reference_mass = 0.0 if self.every_model_is_possible() else None

    def build_gram(self) -> Gram:
        raise NotImplementedError

    def every_model_is_possible(self) -> bool:
        return self.layout.n_guests == 0

    def declared_costs(self, k: float) -> Costs:
        width, guests = len(self.layout.columns), self.layout.n_guests
        apply = 100 + 0.1 * width * (k + 4) + k * k
        groups = float(np.sum(self.widths[self.widths > 1] * (k * k + 50)))
        flips = 40 + 2.5 * self.n_sites + groups
        leap = self.leaps.sum() / max(len(self.leaps), 1)
        changed = flips + self.trades * k * (flips + 2 * apply)
        return Costs(
            ratio=20 + self.trades * apply, apply=apply, changed=changed,
            restore=k * apply + self.n_predictors, census=0.25 * (100 + 4 * self.n_sites + groups),
            refresh=guests * (60 + 3 * k + 0.1 * self.n) + 2 * leap * apply,
        )  # fmt: skip

    def _catalogue(self) -> Catalogue:
        layout, seated = self.layout, np.arange(self.layout.n_guests)
        boosts = np.append(np.log((len(layout.tail) - seated) / (layout.n_guests - seated)), 0.0)
        sums = np.append(0.0, np.cumsum(self.constants))
        return Catalogue(
            first_columns=frozen(self.firsts, np.int64),
            log_odds=frozen(self.prior.log_odds),
            constants=frozen(sums[self.firsts + self.widths] - sums[self.firsts]),
            by_size=frozen(self.prior.by_size),
            tail=frozen(layout.tail, np.int64),
            boosts=frozen(boosts),
            members=layout.members,
            groups=frozen(np.flatnonzero(self.widths[layout.terms] > 1), np.int64),
            n_always=layout.n_always,
            constant=float(self.constants[self.always_columns].sum()),
        )

    def selection_walk(
        self, kind: type[SelectionWalk], x: Array, latent: Floats, family: Any
    ) -> Any:
        terms, columns, catalogue = self.layout.terms, self.layout.columns, self.catalogue
        slots = np.full(self.n_predictors, UNSEATED, np.int32)
        slots[terms] = np.arange(len(terms))
        floors = SINGULAR * self.gram.diagonal[columns[: len(terms)]]
        addends = catalogue.log_odds[terms], catalogue.constants[terms]
        signs = np.ones(len(terms))
        seating = Seating(slots, columns.copy(), terms.copy(), signs, *addends, floors)
        factor = Factor.empty(len(columns), min(len(columns), self.most_columns), self.widths.max())
        parts = family, self.gram, catalogue, seating, factor, Totals()
        return kind(x, latent, Position(), *parts, Leaps.of(self.leaps), np.zeros(len(terms)))

    def model_walk(self, x: Array) -> SelectionWalk:
        """The walk that scores models: exactly, or by a stand-in."""
        raise NotImplementedError

    def basic_walk(self, x: Array) -> Walk:
        return self.model_walk(x)

    def walk(self, x: Array) -> Walk:
        walk = self.basic_walk(x)
        return FlipSwap.around_walk(walk, self.n_sites) if self.trades else walk

    def retuned(self, walks: Sequence[Any], findings: Findings) -> dict[str, Array] | None:
        chances = findings.features.mean[: self.n_predictors]
        included = np.any([walk.x for walk in walks], axis=0)
        better = shortlist.revised(self, chances, included)
        return None if better is None else self.tuning | better

    def shortcuts(self, x: Array, findings: Findings, rng: Variates) -> dict[str, Array] | None:
        if len(self.leaps) >= MOST_LEAPS:
            return None
        chances = self.probabilities(findings.features.by_chain).max(axis=0)
        found = rivals(self.model_walk(x.copy()), chances, self.costs, rng)
        leaps = np.unique(np.vstack([self.leaps, *found]), axis=0) if found else self.leaps
        if len(leaps) == len(self.leaps):
            return None
        involved = np.flatnonzero(leaps.any(axis=0))
        return self.tuning | shortlist.including(self, involved) | {"leaps": leaps}

    def shortfalls(self, findings: Findings) -> list[Shortfall]:
        if findings.features.mean[self.layout.tail].sum() <= self.layout.n_guests / 2.5:
            return []
        symptom = "warm-up ended before it had found room for every predictor that matters"
        remedy = "Start a new run with a larger run.max_seconds, and no fixed budget."
        return [Shortfall(symptom, remedy=remedy, hopeless=True)]

    def least_warmup(self) -> float:
        """Long enough for every predictor of the tail to be a guest several times."""
        guests = self.layout.n_guests
        between_refreshes = self.refresh_share * self.costs.refresh
        return guests and 6 * len(self.layout.tail) / guests * between_refreshes

    # States

    def is_possible(self, x: Array) -> bool:
        return self.prior.log_probability(x) > -math.inf

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        """A few predictors. From many, a chain can stay long among saturated models."""
        x = np.zeros(self.n_predictors, np.int8)
        for predictor in rng.integers(self.n_predictors, size=rng.integers(6)):
            before, x[predictor] = x[predictor], 1
            x[predictor] = 1 if self.is_possible(x) else before
        return x

    def given_start(self, initial: Any) -> Array:
        x = whole_numbers(initial, self.n_predictors)
        if not np.isin(x, (0, 1)).all() or not self.is_possible(x):
            raise InputError(
                "run.initial: it must be a 0 or a 1 for each predictor, and a model that is "
                "neither singular nor larger than max_size."
            )
        if x[self.layout.tail].sum() > self.layout.n_guests:
            self.adopt(self.tuning | shortlist.including(self, np.flatnonzero(x)))
        return x.astype(np.int8)

    def state_columns(self, portraits: Array) -> Array:
        packed = portraits[:, : len(self.blank_portrait)]
        return np.unpackbits(packed, axis=1, count=self.n_predictors).view(np.int8)

    def log_n_states(self, most: float) -> float:
        return self.prior.log_n_models

    def states(self) -> Iterator[Array]:
        for size in np.flatnonzero(self.prior.by_size > -np.inf).tolist():
            for chosen in combinations(range(self.n_predictors), size):
                yield np.isin(np.arange(self.n_predictors), chosen).astype(np.int8)[None]

    # Tables

    def probabilities(self, features: Array) -> Array:
        return features[..., : self.n_predictors]

    def coefficient_draws(self, findings: Findings, rng: np.random.Generator) -> pd.DataFrame:
        raise NotImplementedError

    @property
    def coefficient_scale(self) -> Floats:
        """What takes a coefficient to the data's units."""
        return 1 / self.design.scale

    def tables(self, findings: Findings) -> dict[str, Any]:
        return {
            "inclusion": tables.inclusion(self, findings),
            "models": lambda: tables.models(self, findings),
            "credible_sets": lambda: tables.credible_sets(self, findings),
            "coefficient_draws": lambda: self.coefficient_draws(findings, np.random.default_rng(0)),
            "terms": self.design.terms_table,
        }
