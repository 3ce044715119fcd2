"""The record linkage model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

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
from dmcmc_cli.models.linkage import matchings
from dmcmc_cli.models.linkage.beliefs import Beliefs
from dmcmc_cli.models.linkage.kernels import DrawHyperparameters, PathScan, guide_paths
from dmcmc_cli.models.linkage.paths import NONE, Guide
from dmcmc_cli.models.linkage.records import Records
from dmcmc_cli.models.linkage.walk import Hyperparameters, LinkObserver, LinkSums, LinkWalk, Pairs
from dmcmc_cli.models.linkage.weights import Agreement, MatchingPrior

LEAST_LISTED = 0.01
IMPUTATIONS = 20
PATH_VISITS = 8  # to single sites, that a path is roughly worth
# Among so few pairs, the comparison model has a second mode, whose links are those that disagree.
FEW_PAIRS = 100


@dataclass
class Pruning:
    guesses: Floats  # the log weights by which the pairs were kept
    n_pairs: int  # before it
    # From the links' count, each level's log(a / u), and each record's chance of being unlinked:
    bound: Callable[[float, Floats, tuple[Floats, Floats]], float]


class Linkage(Model):
    """A feature is the indicator of a candidate pair. A site is a left record."""

    most_enumerable = 2**25

    def __init__(
        self,
        records: Records,
        pairs: Pairs,
        prior: MatchingPrior,
        agreement: Agreement,
        pruning: Pruning,
    ) -> None:
        self.records, self.pairs, self.pruning = records, pairs, pruning
        self.prior, self.agreement = prior, agreement
        self.lefts, self.rights = self.ends = pairs.lefts, pairs.by_left.others
        self.n_left, self.n_pairs = len(records.left_ids), len(self.lefts)
        self.variables = [str(name) for name in records.left_ids]
        self.cost_of_a_state = 500.0 + 100 * (self.n_left + len(agreement.totals))
        blank = np.zeros(self.n_left, np.int32)
        self.readings = Readings(blank, self.n_pairs, ("n_links",), sample_size=2 * IMPUTATIONS)
        fields = [
            f"{field.name}: {field.comparison}, {len(field.values) - 1:,} values, "
            f"{(field.left == 0).sum():,} and {(field.right == 0).sum():,} blank"
            for field in records.fields + records.blocking
        ]
        kept = f"{self.n_pairs:,} candidate pairs, of {pruning.n_pairs:,}"
        self.description = [*records.reading, *fields, kept]

    def first_tuning(self, starts: Sequence[Array]) -> Tuning:
        links = matchings.greedy(self.pruning.guesses, *self.ends)
        return {"chances": np.bincount(links, None, self.n_pairs) * 1.0, "guidings": np.array(0)}

    def moves(self, tuning: Tuning) -> Moves:
        guide, busy_share = self._guide(tuning["chances"])
        graphs, n, levels = (
            (self.pairs.by_left, self.pairs.by_right),
            self.n_left,
            len(self.agreement.totals),
        )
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
        by_pattern = np.append(fitted.log_a - fitted.log_u, 0.0)[self.pairs.levels].sum(axis=1)
        log_weights = fitted.log_odds + self.pairs.fixed + by_pattern[self.pairs.patterns]
        believed = Beliefs.propagated(log_weights, self.ends, self.records.sizes)
        return Guide.of(
            self.ends, believed, Beliefs.completed(chances, self.ends, self.records.sizes)
        )

    def observer(self, state: Any) -> LinkObserver:
        return LinkObserver()

    def _level_counts(self, chances: Floats) -> Floats:
        """The expected number of links at each level."""
        levels, size = self.pairs.levels, len(self.agreement.totals)
        by_pattern = np.bincount(self.pairs.patterns, chances, len(levels)).repeat(levels.shape[1])
        return np.bincount(levels.ravel() + 1, by_pattern, size + 1)[1:]

    def _hyperparameters(self, chances: Floats) -> Hyperparameters:
        """Those that suit these link probabilities."""
        log_odds = self.prior.typical_log_odds(chances.sum())
        log_a, log_u = self.agreement.log_means(self._level_counts(chances))
        return Hyperparameters.of(log_odds=log_odds, log_a=log_a, log_u=log_u)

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
        counts, width = np.bincount(rows, minlength=len(xs)), 1 + len(self.agreement.totals)
        cells = width * rows[:, None] + 1 + self.pairs.levels[self.pairs.patterns[links]]
        linked = np.bincount(cells.ravel(), minlength=width * len(xs)).reshape(-1, width)[:, 1:]
        logs = self.prior.by_count[counts] + np.bincount(rows, self.pairs.fixed[links], len(xs))
        for a, b in pairwise(self.agreement.starts):
            everything = self.agreement.totals[a:b]
            logs += _log_beta(linked[:, a:b]) + _log_beta(everything - linked[:, a:b])
            logs -= _log_beta(0 * everything) + _log_beta(everything)
        readings = np.column_stack([logs, counts])
        return Rows(readings, xs, lambda weights: np.bincount(links, weights[rows], self.n_pairs))

    def _walk(self, x: Array) -> LinkWalk:
        return LinkWalk(
            x=x,
            continuous=self._hyperparameters(x[self.lefts] == self.rights),
            now=Position(),
            pairs=self.pairs,
            prior=self.prior,
            agreement=self.agreement,
            sums=LinkSums(),
            left_links=np.zeros(self.n_left, np.int32),
            right_links=np.zeros(len(self.records.right_ids), np.int32),
            linked=np.zeros(len(self.agreement.totals), np.int64),
            pattern_weights=np.zeros(len(self.pairs.levels)),
        )

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        """Greedy under noisy weights, less a random share of the links."""
        trust = rng.choice([-1, 1]) if self.n_pairs <= FEW_PAIRS else 1
        scores = trust * self.pruning.guesses + 2 * rng.logistic(size=self.n_pairs)
        links = matchings.greedy(scores, *self.ends)
        return self._state(links[rng.random(len(links)) > 0.5 * rng.random()])

    def given_start(self, initial: Any) -> Array:
        if initial not in (0, -1, [], "empty"):
            raise InputError(
                "run.initial: a linkage can start only from no links. Give 0, or omit it."
            )
        return self._state(np.zeros(0, int))

    def columns(self, snapshots: Array) -> pd.DataFrame:
        partners = np.append(self.records.right_ids.astype(str).astype(object), "")
        return pd.DataFrame(partners[snapshots], dtype=object)

    def log_n_states(self, most: float) -> float:
        return matchings.log_count(*self.ends, most)

    def states(self) -> Iterator[Array]:
        for rows in matchings.every_matching(*self.ends):
            block, links = np.full((len(rows), self.n_left), NONE, np.int32), rows[rows != NONE]
            block[np.nonzero(rows != NONE)[0], self.lefts[links]] = self.rights[links]
            yield block

    def report(self, estimates: Estimates) -> Report:
        return Report(
            self._tables(estimates), "links", partial(self._facts, estimates.features.mean)
        )

    def _tables(self, estimates: Estimates) -> dict[str, pd.DataFrame]:
        chances, (left_ids, right_ids) = estimates.features.mean, self.records[:2]
        listed = np.flatnonzero(chances >= LEAST_LISTED)
        links = {
            "left": left_ids[self.lefts[listed]],
            "right": right_ids[self.rights[listed]],
            "probability": chances[listed],
            "mcse": estimates.features.mcse[listed],
            "linked": chances[listed] > 0.5 + 1e-12,
        }
        spaced = np.linspace(0, len(estimates.snapshots) - 1, IMPUTATIONS).round().astype(int)
        numbers, lefts = np.nonzero((sample := estimates.snapshots[spaced]) != NONE)
        imputations = {
            "imputation": numbers + 1,
            "left": left_ids[lefts],
            "right": right_ids[sample[numbers, lefts]],
        }
        return {"links": pd.DataFrame(links), "matchings": pd.DataFrame(imputations)}

    def _facts(self, chances: Floats) -> dict[str, Any]:
        pruned, bound, notes = self.pruning.n_pairs - self.n_pairs, 0.0, []
        if pruned:
            fitted = self._hyperparameters(chances)
            alone = Beliefs.completed(chances, self.ends, self.records.sizes).alone
            bound = self.pruning.bound(chances.sum(), fitted.log_a - fitted.log_u, alone)
            notes.append(
                f"{pruned:,} of {self.pruning.n_pairs:,} pairs were pruned. Together they hold "
                f"at most {bound:.3g} links, beside the {chances.sum():,.0f} expected in the rest."
            )
        return {
            "candidate_pairs": self.n_pairs,
            "pruned_pairs": pruned,
            "pruned_links_bound": bound,
            "notes": notes,
        }


def _log_beta(counts: Floats) -> Floats:
    return gammaln(counts + 1).sum(axis=-1) - gammaln((counts + 1).sum(axis=-1))
