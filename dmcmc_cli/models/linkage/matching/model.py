"""The record linkage model."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.costs import Costs
from dmcmc_cli.inference.kernels.kernel import Every, InTurn
from dmcmc_cli.inference.model import Model, Report, Rows
from dmcmc_cli.inference.moves import RARE_MODE_VISITS, Moves
from dmcmc_cli.inference.observer import Estimates, Readings
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.state import Position
from dmcmc_cli.inference.walk import Ability
from dmcmc_cli.models.linkage import tables
from dmcmc_cli.models.linkage.agreement import MOST_UNLIKE, Agreement
from dmcmc_cli.models.linkage.candidates import Candidates
from dmcmc_cli.models.linkage.matching import matchings
from dmcmc_cli.models.linkage.matching.beliefs import Beliefs
from dmcmc_cli.models.linkage.matching.kernels import DrawHyperparameters, PathScan, guide_paths
from dmcmc_cli.models.linkage.matching.paths import NONE, Guide
from dmcmc_cli.models.linkage.matching.prior import MatchingPrior
from dmcmc_cli.models.linkage.matching.walk import (
    Hyperparameters,
    LinkObserver,
    LinkSums,
    LinkWalk,
    Pairs,
)
from dmcmc_cli.models.linkage.records import Records

PATH_VISITS = 8  # to single sites, that a path is roughly worth
# Among so few pairs there may be a second mode, whose links are those that disagree.
FEW_PAIRS = 100


class Linkage(Model):
    """A feature is the indicator of a candidate pair. A site is a left record."""

    most_enumerable = 2**25

    def __init__(
        self,
        records: Records,
        found: Candidates,
        pairs: Pairs,
        prior: MatchingPrior,
        agreement: Agreement,
    ) -> None:
        self.records, self.found, self.pairs = records, found, pairs
        self.guesses = found.evidence.log_weights(found.pairs)
        self.sizes = records.sizes[0], records.sizes[1]
        self.left_ids, self.right_ids = np.split(records.ids, records.sizes[:1])
        self.prior, self.agreement = prior, agreement
        self.lefts, self.rights = self.ends = pairs.lefts, pairs.by_left.others
        self.n_left, self.n_pairs = records.sizes[0], len(self.lefts)
        self.variables = [str(name) for name in self.left_ids]
        self.cost_of_a_state = 500.0 + 100 * (self.n_left + len(agreement.priors))
        blank = np.zeros(self.n_left, np.int32)
        self.readings = Readings(
            blank, self.n_pairs, ("n_links",), sample_size=2 * tables.IMPUTATIONS
        )
        self.description = tables.description(records, found)
        self.notes = tables.notes(records, found)

    def first_tuning(self, starts: Sequence[Array]) -> Tuning:
        links = matchings.greedy(self.guesses, *self.ends)
        return {"chances": np.bincount(links, None, self.n_pairs) * 1.0, "guidings": np.array(0)}

    def moves(self, tuning: Tuning) -> Moves:
        guide, busy_share = self._guide(tuning["chances"])
        graphs = (self.pairs.by_left, self.pairs.by_right)
        n = self.n_left
        levels = len(self.agreement.priors)
        # A move is likelier at a record with many pairs, so this mean is weighted by pairs.
        near = sum(np.diff(graph.starts)[end].mean() for graph, end in zip(graphs, self.ends))
        costs = Costs(
            ratio=20,
            apply=50,
            changed=40 * near,
            restore=30 * n,
            features=3 * n,
            observe=100 * levels,
            visit=4 + 200 * busy_share,
            auxiliary=200 + 0.2 * n + 150 * levels + 2 * self.pairs.levels.size,
            auxiliary_share=4.0,
            reweigh=30 * self.n_pairs,
        )
        is_tiny = self.n_pairs <= FEW_PAIRS
        return Moves(
            new_state=self._walk,
            costs=costs,
            n_sites=n,
            most_moves=self.n_pairs,
            most_changed=2 * sum(graph.largest_neighbourhood() for graph in graphs),
            abilities=frozenset({Ability.SITES}),
            compose=lambda a: InTurn(a.sampler, Every.of(a.stride, DrawHyperparameters())),
            own_samplers={"scan": partial(PathScan.in_place_of, guide=guide)},
            methods=("scan",),
            stages=[guide_paths],
            rugged=is_tiny,
            least_visits=RARE_MODE_VISITS // PATH_VISITS * is_tiny,
        )

    def _guide(self, chances: Floats) -> tuple[Guide, float]:
        fitted = self._hyperparameters(chances)
        by_level = np.append(self.agreement.weights * fitted.log_rates, 0.0)
        by_pattern = by_level[self.pairs.levels].sum(axis=1)
        log_weights = fitted.log_odds + self.pairs.fixed + by_pattern[self.pairs.patterns]
        believed = Beliefs.propagated(log_weights, self.ends, self.sizes)
        return Guide.of(self.ends, believed, Beliefs.completed(chances, self.ends, self.sizes))

    def observer(self, state: Any) -> LinkObserver:
        return LinkObserver()

    def _level_counts(self, chances: Floats) -> Floats:
        """The expected number of links at each level."""
        levels, size = self.pairs.levels, len(self.agreement.priors)
        by_pattern = np.bincount(self.pairs.patterns, chances, len(levels)).repeat(levels.shape[1])
        return np.bincount(levels.ravel() + 1, by_pattern, size + 1)[1:]

    def _hyperparameters(self, chances: Floats) -> Hyperparameters:
        """Those that suit these link probabilities."""
        log_odds = self.prior.typical_log_odds(chances.sum())
        log_rates = self.agreement.log_means(self._level_counts(chances))
        return Hyperparameters.of(log_odds=log_odds, log_rates=log_rates)

    def _state(self, links: Ints) -> Array:
        x = np.full(self.n_left, NONE, np.int32)
        x[self.lefts[links]] = self.rights[links]
        return x

    def log_target(self, x: Array) -> float:
        return float(self.tabulate(x[None]).readings[0, 0])

    def tabulate(self, xs: Array) -> Rows:
        rows, lefts = np.nonzero(xs != NONE)
        keys = pd.Index(self.lefts.astype(np.int64) << 32 | self.rights)
        links = keys.get_indexer(lefts << 32 | xs[rows, lefts])
        counts, width = np.bincount(rows, minlength=len(xs)), 1 + len(self.agreement.priors)
        cells = width * rows[:, None] + 1 + self.pairs.levels[self.pairs.patterns[links]]
        linked = np.bincount(cells.ravel(), minlength=width * len(xs)).reshape(-1, width)[:, 1:]
        logs = self.prior.by_count[counts] + np.bincount(rows, self.pairs.fixed[links], len(xs))
        for field in range(len(self.agreement.starts) - 1):
            own, none = (
                self.agreement.log_marginals(c, field, MOST_UNLIKE)
                for c in (linked, 0 * linked[:1])
            )
            logs += (own - none)[:, 0]
        readings = np.column_stack([logs, counts])
        return Rows(readings, xs, lambda weights: np.bincount(links, weights[rows], self.n_pairs))

    def _walk(self, x: Array) -> LinkWalk:
        """A state from outside loses any link that is no candidate."""
        is_link = x[self.lefts] == self.rights
        return LinkWalk(
            x=self._state(np.flatnonzero(is_link)),
            continuous=self._hyperparameters(is_link),
            now=Position(),
            pairs=self.pairs,
            prior=self.prior,
            agreement=self.agreement,
            sums=LinkSums(),
            left_links=np.zeros(self.n_left, np.int32),
            right_links=np.zeros(len(self.right_ids), np.int32),
            linked=np.zeros(len(self.agreement.priors), np.int64),
            pattern_weights=np.zeros(len(self.pairs.levels)),
        )

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        """Greedy under noisy weights, less a random share of the links."""
        trust = rng.choice([-1, 1]) if self.n_pairs <= FEW_PAIRS else 1
        scores = trust * self.guesses + 2 * rng.logistic(size=self.n_pairs)
        links = matchings.greedy(scores, *self.ends)
        return self._state(links[rng.random(len(links)) > 0.5 * rng.random()])

    def given_start(self, initial: Any) -> Array:
        if initial not in (0, -1, [], "empty"):
            raise InputError(
                "run.initial: a linkage can start only from no links. Give 0, or omit it."
            )
        return self._state(np.zeros(0, int))

    def columns(self, snapshots: Array) -> pd.DataFrame:
        partners = np.append(self.right_ids.astype(str).astype(object), "")
        return pd.DataFrame(partners[snapshots], dtype=object)

    def log_n_states(self, most: float) -> float:
        return matchings.log_count(*self.ends, most)

    def states(self) -> Iterator[Array]:
        for rows in matchings.every_matching(*self.ends):
            block, links = np.full((len(rows), self.n_left), NONE, np.int32), rows[rows != NONE]
            block[np.nonzero(rows != NONE)[0], self.lefts[links]] = self.rights[links]
            yield block

    def report(self, estimates: Estimates) -> Report:
        numbers, lefts = np.nonzero((sample := tables.imputed(estimates)) != NONE)
        ends = {"left": self.left_ids[lefts], "right": self.right_ids[sample[numbers, lefts]]}
        made = tables.pair_tables(self.records, self.found, estimates)
        made["matchings"] = pd.DataFrame({"imputation": numbers + 1} | ends)
        facts = partial(tables.facts, self.records, self.found)
        return Report(made, "links", facts, tables.remark(made["links"], estimates))
