"""The record linkage target."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError
from dmcmc_cli.mcmc.target import Costs, Findings, Target
from dmcmc_cli.mcmc.walk import Ability, Position
from dmcmc_cli.targets.linkage import matchings
from dmcmc_cli.targets.linkage.beliefs import Beliefs
from dmcmc_cli.targets.linkage.models import Agreement, MatchingPrior
from dmcmc_cli.targets.linkage.paths import NONE, Guide, Path
from dmcmc_cli.targets.linkage.records import Records
from dmcmc_cli.targets.linkage.walk import LinkWalk, Pairs, Totals

LEAST_LISTED = 0.01
IMPUTATIONS = 20
REFOCUSES = 4
# Among so few pairs, the comparison model has a second mode, whose links are those that disagree.
FEW_PAIRS = 100


@dataclass
class Pruning:
    guesses: Floats  # the log weights by which the pairs were kept
    n_pairs: int  # before it
    # From the links' count, each level's log(a / u), and each record's chance of being unlinked:
    bound: Callable[[float, Floats, tuple[Floats, Floats]], float]


class Linkage(Target):
    """A feature is the indicator of a candidate pair. A site is a left record."""

    abilities = frozenset({Ability.ANY_KERNEL, Ability.SITES})
    main_table = "links"
    observables = ("n_links",)
    auto_methods = ("scan",)
    indicators_only = True
    gallery_size = 2 * IMPUTATIONS
    refresh_share = 4.0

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
        self.n_sites = n = len(records.left_ids)
        self.n_features = self.most_moves = len(self.lefts)
        self.rugged = self.n_features <= FEW_PAIRS
        self.state_names = [str(name) for name in records.left_ids]
        self.blank_portrait = np.zeros(n, np.int32)
        graphs = pairs.by_left, pairs.by_right
        self.most_changed = 2 * sum(graph.largest_neighbourhood() for graph in graphs)
        # A move is likelier at a record with many pairs, so this mean is weighted by pairs.
        near = sum(np.diff(graph.starts)[end].mean() for graph, end in zip(graphs, self.ends))
        levels = len(agreement.totals)
        self.costs = Costs(
            ratio=20, apply=50, changed=40 * near, restore=30 * n, census=3 * n,
            observe=100 * levels, refresh=200 + 0.2 * n + 150 * levels + 2 * pairs.levels.size,
            reweigh=30 * self.n_features,
        )  # fmt: skip
        first = np.bincount(matchings.greedy(pruning.guesses, *self.ends), None, self.n_features)
        self.adopt({"chances": first.astype(float), "refocuses": np.array(0)})

    @property
    def tuning(self) -> dict[str, Array]:
        return self._tuning

    def adopt(self, tuning: dict[str, Array]) -> None:
        self._tuning, chances = tuning, tuning["chances"]
        log_odds, log_a, log_u = self._hyperparameters(chances)
        by_pattern = np.append(log_a - log_u, 0.0)[self.pairs.levels].sum(axis=1)
        log_weights = log_odds + self.pairs.fixed + by_pattern[self.pairs.patterns]
        believed = Beliefs.propagated(log_weights, self.ends, self.records.sizes)
        seen = Beliefs.completed(chances, self.ends, self.records.sizes)
        self.guide, busy_share = Guide.of(self.ends, believed, seen)
        self.costs = self.costs._replace(visit=4 + 200 * busy_share)

    def refocused(self, findings: Findings) -> dict[str, Array] | None:
        if (done := self.tuning["refocuses"]) == REFOCUSES:
            return None
        return {"chances": findings.features.mean, "refocuses": done + 1}

    def describe(self) -> list[str]:
        lines = self.records.reading + [
            f"{field.name}: {field.comparison}, {len(field.values) - 1:,} values, "
            f"{(field.left == 0).sum():,} and {(field.right == 0).sum():,} blank"
            for field in self.records.fields + self.records.blocking
        ]
        return [*lines, f"{self.n_features:,} candidate pairs, of {self.pruning.n_pairs:,}"]

    def _level_counts(self, chances: Floats) -> Floats:
        """The expected number of links at each level."""
        levels, size = self.pairs.levels, len(self.agreement.totals)
        by_pattern = np.bincount(self.pairs.patterns, chances, len(levels)).repeat(levels.shape[1])
        return np.bincount(levels.ravel() + 1, by_pattern, size + 1)[1:]

    def _hyperparameters(self, chances: Floats) -> tuple[float, Floats, Floats]:
        """The log odds, log a and log u that suit these link probabilities."""
        log_odds = self.prior.typical_log_odds(chances.sum())
        return log_odds, *self.agreement.log_means(self._level_counts(chances))

    def _state(self, links: Ints) -> Array:
        x = np.full(self.n_sites, NONE, np.int32)
        x[self.lefts[links]] = self.rights[links]
        return x

    def log_target(self, x: Array) -> float:
        is_link = x[self.lefts] == self.rights
        linked = self._level_counts(is_link)
        total = self.prior.by_count[is_link.sum()] + self.pairs.fixed[is_link].sum()
        for a, b in pairwise(self.agreement.starts):
            everything = self.agreement.totals[a:b]
            total += _log_beta(linked[a:b]) + _log_beta(everything - linked[a:b])
            total -= _log_beta(0 * everything) + _log_beta(everything)
        return float(total)

    def walk(self, x: Array) -> LinkWalk:
        return LinkWalk(
            x=x,
            latent=np.hstack(self._hyperparameters(x[self.lefts] == self.rights)),
            now=Position(),
            pairs=self.pairs,
            prior=self.prior,
            agreement=self.agreement,
            totals=Totals(),
            left_links=np.zeros(self.n_sites, np.int32),
            right_links=np.zeros(len(self.records.right_ids), np.int32),
            linked=np.zeros(len(self.agreement.totals), np.int64),
            pattern_weights=np.zeros(len(self.pairs.levels)),
            path=Path.empty(self.guide),
        )

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        """Greedy under noisy weights, less a random share of the links."""
        trust = rng.choice([-1, 1]) if self.rugged else 1
        scores = trust * self.pruning.guesses + 2 * rng.logistic(size=self.n_features)
        links = matchings.greedy(scores, *self.ends)
        return self._state(links[rng.random(len(links)) > 0.5 * rng.random()])

    def given_start(self, initial: Any) -> Array:
        if initial not in (0, -1, [], "empty"):
            raise InputError(
                "run.initial: a linkage can start only from no links. Give 0, or omit it."
            )
        return self._state(np.zeros(0, int))

    def state_columns(self, portraits: Array) -> pd.DataFrame:
        partners = np.append(self.records.right_ids.astype(str).astype(object), "")
        return pd.DataFrame(partners[portraits], dtype=object)

    def log_n_states(self, most: float) -> float:
        return matchings.log_count(*self.ends, most)

    def states(self) -> Iterator[Array]:
        for rows in matchings.every_matching(*self.ends):
            block, links = np.full((len(rows), self.n_sites), NONE, np.int32), rows[rows != NONE]
            block[np.nonzero(rows != NONE)[0], self.lefts[links]] = self.rights[links]
            yield block

    def tables(self, findings: Findings) -> dict[str, Any]:
        chances, (left_ids, right_ids) = findings.features.mean, self.records[:2]
        listed = np.flatnonzero(chances >= LEAST_LISTED)
        links = {
            "left": left_ids[self.lefts[listed]],
            "right": right_ids[self.rights[listed]],
            "probability": chances[listed],
            "mcse": findings.features.mcse[listed],
            "linked": chances[listed] > 0.5 + 1e-12,
        }
        if len(findings.portraits) == 1:  # An enumeration has no sample of matchings.
            return {"links": pd.DataFrame(links)}
        spaced = np.linspace(0, len(findings.portraits) - 1, IMPUTATIONS).round().astype(int)
        numbers, lefts = np.nonzero((sample := findings.portraits[spaced]) != NONE)
        imputations = {
            "imputation": numbers + 1,
            "left": left_ids[lefts],
            "right": right_ids[sample[numbers, lefts]],
        }
        return {"links": pd.DataFrame(links), "matchings": pd.DataFrame(imputations)}

    def facts(self, findings: Findings) -> dict[str, Any]:
        chances, pruned, bound = findings.features.mean, self.pruning.n_pairs - self.n_features, 0.0
        if pruned:
            _, log_a, log_u = self._hyperparameters(chances)
            alone = Beliefs.completed(chances, self.ends, self.records.sizes).alone
            bound = self.pruning.bound(chances.sum(), log_a - log_u, alone)
            self.notes = [
                f"{pruned:,} of {self.pruning.n_pairs:,} pairs were pruned. Together they hold "
                f"at most {bound:.3g} links, beside the {chances.sum():,.0f} expected in the rest."
            ]
        return {
            "candidate_pairs": self.n_features,
            "pruned_pairs": pruned,
            "pruned_links_bound": bound,
        }


def _log_beta(counts: Floats) -> float:
    return float(gammaln(counts + 1).sum() - gammaln((counts + 1).sum()))
