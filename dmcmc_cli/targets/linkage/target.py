"""The record linkage target."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.errors import InputError
from dmcmc_cli.mcmc.target import Costs, Findings, Target
from dmcmc_cli.mcmc.walk import Position
from dmcmc_cli.targets.linkage.fields import Records
from dmcmc_cli.targets.linkage.models import Agreement, MatchingPrior
from dmcmc_cli.targets.linkage.walk import NONE, Focus, LinkWalk, Pairs, Totals

LEAST_LISTED = 0.01
IMPUTATIONS = 20
# Of a focused proposal: the share that stays uniform, and the number of times it is tuned at least.
UNIFORM_SHARE, LEAST_REFOCUSES = 1 / 8, 4


@dataclass
class Pruning:
    n_pairs: int  # before it
    # From the links' count, each level's log(a / u), and each record's chance of being unlinked:
    bound: Callable[[float, Floats, tuple[Floats, Floats]], float]


class Linkage(Target):
    """A feature is the indicator of a candidate pair."""

    main_table = "links"
    observables = ("n_links",)
    preferred_method = "naive"
    indicators_only = True
    gallery_size = 2 * IMPUTATIONS
    refresh_share = 4.0

    def __init__(
        self,
        records: Records,
        pairs: Pairs,
        guesses: Floats,
        prior: MatchingPrior,
        agreement: Agreement,
        pruned: Pruning,
    ) -> None:
        self.records, self.pairs, self.guesses = records, pairs, guesses
        self.prior, self.agreement, self.pruned = prior, agreement, pruned
        self.lefts, self.rights, n = pairs.lefts, pairs.by_left.others, len(records.left_ids)
        self.state_names = [str(name) for name in records.left_ids]
        self.blank_portrait = np.zeros(n, np.int32)
        self.n_features = self.n_sites = self.most_moves = len(self.lefts)
        self.most_changed = 2 * (
            pairs.by_left.largest_neighbourhood() + pairs.by_right.largest_neighbourhood()
        )
        # A move is likelier at a record with many pairs, so this mean is weighted by pairs.
        near = (
            np.diff(pairs.by_left.starts)[self.lefts] + np.diff(pairs.by_right.starts)[self.rights]
        )
        levels = len(agreement.totals)
        self.costs = Costs(
            ratio=20, apply=50, changed=40 * float(near.mean()), restore=30 * n, census=3 * n,
            observe=100 * levels, refresh=200 + 0.2 * n + 150 * levels + 2 * pairs.levels.size,
            reweigh=30 * len(self.lefts),
        )  # fmt: skip
        self.adopt({"counts": np.ones(len(self.lefts), np.int64), "rounds": np.array(0)})

    def adopt(self, tuning: dict[str, Array]) -> None:
        self._tuning, counts = tuning, tuning["counts"]
        menu = frozen(np.repeat(np.arange(len(counts)), counts), np.int32)
        self.focus = Focus(menu, frozen(counts), frozen(np.log(counts), np.float32))

    @property
    def tuning(self) -> dict[str, Array]:
        return self._tuning

    def refocused(self, findings: Findings) -> dict[str, Array] | None:
        """Propose each pair in proportion to the effort that its probability needs.

        A few slow pairs decide when a run is precise, while most are settled at once.
        """
        features, (counts, rounds) = findings.features, self.tuning.values()
        if rounds >= LEAST_REFOCUSES and features.gap.max() < 0.3:
            return None
        mcse, chances = np.nan_to_num(features.mcse), features.mean
        slowness = counts * (mcse**2 - mcse.min() ** 2)
        doubt = np.sqrt(np.maximum(chances * (1 - chances), 0.0))  # Slow moves pass through these.
        shares = sum(part / max(part.sum(), 1e-300) for part in (slowness, doubt, counts - 1.0))
        extra = shares / max(np.sum(shares), 1e-300) * len(counts) * (1 / UNIFORM_SHARE - 1)
        return {"counts": 1 + np.round(extra).astype(np.int64), "rounds": rounds + 1}

    def describe(self) -> list[str]:
        lines = list(self.records.reading)
        for field in self.records.fields + self.records.blocking:
            blanks = f"{(field.left == 0).sum():,} and {(field.right == 0).sum():,} blank"
            lines.append(
                f"{field.name}: {field.comparison}, {len(field.values) - 1:,} values, {blanks}"
            )
        return [*lines, f"{len(self.lefts):,} candidate pairs, of {self.pruned.n_pairs:,}"]

    def _links_of(self, x: Array) -> Ints:
        return np.flatnonzero(x[self.lefts] == self.rights)

    def _level_counts(self, chances: Floats) -> Floats:
        """The expected number of links at each level."""
        levels, size = self.pairs.levels, len(self.agreement.totals)
        by_pattern = np.bincount(self.pairs.patterns, chances, len(levels)).repeat(levels.shape[1])
        return np.bincount(levels.ravel() + 1, by_pattern, size + 1)[1:]

    def _log_shares(self, linked: Floats) -> tuple[Floats, Floats]:
        """The logs of the posterior means of a and u."""
        fields = np.repeat(
            np.arange(len(self.agreement.starts) - 1), np.diff(self.agreement.starts)
        )
        a, u = linked + 1.0, self.agreement.totals - linked + 1.0
        return np.log(a / np.bincount(fields, a)[fields]), np.log(
            u / np.bincount(fields, u)[fields]
        )

    def log_target(self, x: Array) -> float:
        links = self._links_of(x)
        linked = self._level_counts(np.isin(np.arange(len(self.lefts)), links))
        total = self.prior.by_count[len(links)] + self.pairs.fixed[links].sum()
        for a, b in pairwise(self.agreement.starts):
            everything = self.agreement.totals[a:b]
            total += _log_beta(linked[a:b]) + _log_beta(everything - linked[a:b])
            total -= _log_beta(0 * everything) + _log_beta(everything)
        return float(total)

    def walk(self, x: Array) -> LinkWalk:
        is_link = x[self.lefts] == self.rights
        shares = self._log_shares(self._level_counts(is_link))
        latent = np.concatenate([[self.prior.typical_log_odds(is_link.sum())], *shares])
        left_links, right_links = (np.zeros(len(ids), np.int32) for ids in self.records[:2])
        counts = np.zeros(len(self.agreement.totals), np.int64), np.zeros(len(self.pairs.levels))
        return LinkWalk(
            x,
            latent,
            Position(),
            self.pairs,
            self.prior,
            self.agreement,
            Totals(),
            left_links,
            right_links,
            *counts,
            self.focus,
            np.zeros(64, np.int64),
        )

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        """Greedy under noisy weights, less a random share of the links."""
        scores = self.guesses + 2 * rng.logistic(size=len(self.guesses))
        x, taken = (
            np.full(len(self.blank_portrait), NONE, np.int32),
            np.zeros(len(self.records.right_ids), bool),
        )
        waiting = np.argsort(-scores)[: int((scores > 0).sum())]
        while len(waiting):  # Each round links the pairs that are the best left for both records.
            of_left, of_right = (
                waiting[np.unique(side[waiting], return_index=True)[1]]
                for side in (self.lefts, self.rights)
            )
            chosen = np.intersect1d(of_left, of_right)
            x[self.lefts[chosen]], taken[self.rights[chosen]] = self.rights[chosen], True
            waiting = waiting[(x[self.lefts[waiting]] == NONE) & ~taken[self.rights[waiting]]]
        x[rng.random(len(x)) < 0.5 * rng.random()] = NONE
        return x

    def given_start(self, initial: Any) -> Array:
        if initial not in (0, -1, [], "empty"):
            raise InputError(
                "run.initial: a linkage can start only from no links. Give 0, or omit it."
            )
        return np.full(len(self.blank_portrait), NONE, np.int32)

    def state_columns(self, portraits: Array) -> pd.DataFrame:
        partners = np.append(self.records.right_ids.astype(str).astype(object), "")
        return pd.DataFrame(partners[portraits], dtype=object)

    def log_n_states(self, most: float) -> float:
        # Any subset of a matching is one too.
        pairs = pd.DataFrame({"left": self.lefts, "right": self.rights})
        diagonal = pairs[pairs.groupby("left").cumcount() == pairs.groupby("right").cumcount()]
        least = len(diagonal.drop_duplicates("left").drop_duplicates("right")) * math.log(2)
        count = 0
        for block in self._matchings() if least <= math.log(most) else ():
            if (count := count + len(block)) > most:
                break
        return max(least, math.log(max(count, 1)))

    def _matchings(self) -> Iterator[Ints]:
        """Blocks of rows, with the pair (or NONE) of each record of the smaller side."""
        sides = self.lefts, self.rights
        own, other = sorted(sides, key=lambda side: len(np.unique(side)))
        choices = [np.append(NONE, np.flatnonzero(own == record)) for record in np.unique(own)]
        other, stack = np.append(other, NONE), [np.zeros((1, 0), np.int32)]
        while stack:
            if (rows := stack.pop()).shape[1] == len(choices):
                yield rows
                continue
            options = choices[rows.shape[1]]
            clash = (other[rows][:, :, None] == other[options]).any(axis=1) & (options != NONE)
            parents, picks = np.nonzero(~clash)
            rows = np.column_stack([rows[parents], options[picks]])
            stack += np.array_split(rows, -(-len(rows) * len(options) // 2**18))

    def states(self) -> Iterator[Array]:
        for rows in self._matchings():
            block, (at, _) = (
                np.full((len(rows), len(self.blank_portrait)), NONE, np.int32),
                np.nonzero(rows >= 0),
            )
            block[at, self.lefts[rows[rows >= 0]]] = self.rights[rows[rows >= 0]]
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
        matchings = {
            "imputation": numbers + 1,
            "left": left_ids[lefts],
            "right": right_ids[sample[numbers, lefts]],
        }
        return {"links": pd.DataFrame(links), "matchings": pd.DataFrame(matchings)}

    def facts(self, findings: Findings) -> dict[str, Any]:
        chances, pruned, bound = findings.features.mean, self.pruned.n_pairs - len(self.lefts), 0.0
        if pruned:
            log_a, log_u = self._log_shares(self._level_counts(chances))
            left, right = (
                np.maximum(1 - np.bincount(side, chances, len(ids)), 0.0)
                for side, ids in zip((self.lefts, self.rights), self.records[:2])
            )
            bound = self.pruned.bound(chances.sum(), log_a - log_u, (left, right))
            self.notes = [
                f"{pruned:,} of {self.pruned.n_pairs:,} pairs were pruned. Together they hold "
                f"at most {bound:.3g} links, beside the {chances.sum():,.0f} found."
            ]
        return {
            "candidate_pairs": len(self.lefts),
            "pruned_pairs": pruned,
            "pruned_links_bound": bound,
        }


def _log_beta(counts: Floats) -> float:
    return float(gammaln(counts + 1).sum() - gammaln((counts + 1).sum()))
