"""From settings to a model of two files: find the candidate pairs, and index them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, frozen
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.models.linkage.agreement import Agreement
from dmcmc_cli.models.linkage.candidates import Candidates, find_candidates
from dmcmc_cli.models.linkage.evidence import Compared, Evidence
from dmcmc_cli.models.linkage.matching.beliefs import Beliefs
from dmcmc_cli.models.linkage.matching.model import Linkage
from dmcmc_cli.models.linkage.matching.paths import NONE
from dmcmc_cli.models.linkage.matching.prior import COMPARISON, HIT_MISS, MatchingPrior
from dmcmc_cli.models.linkage.matching.walk import Pairs
from dmcmc_cli.models.linkage.records import Records, read_records
from dmcmc_cli.models.linkage.settings import LinkageSettings


@dataclass
class OneToOne:
    prior: MatchingPrior
    sizes: tuple[int, int]

    def log_odds(self, links: float) -> float:
        return self.prior.typical_log_odds(links)

    def chances(self, pairs: Compared, log_weights: Floats) -> Floats:
        ends = pairs.first, pairs.second - self.sizes[0]
        return Beliefs.propagated(log_weights, ends, self.sizes).linked

    def log_rivals(self, pairs: Compared, log_weights: Floats) -> Floats:
        """A record's best pair, or else staying unlinked."""
        best = np.zeros(sum(self.sizes))
        for end in (pairs.first, pairs.second):
            np.maximum.at(best, end, log_weights)
        return best

    def is_needed(self, pairs: Compared, log_weights: Floats) -> Array:
        return np.ones(len(log_weights), bool)

    def worths(self, chances: Floats, shares: Floats, ceilings: Floats) -> Floats:
        """Beliefs know of records that are contested, but round a cycle they are too sure."""
        return np.maximum(chances, shares)


def linkage(settings: LinkageSettings, neighborhood: NeighborhoodSettings) -> Linkage:
    records = read_records(settings, as_they_are=settings.distortion is not None)
    n_left, n_right = records.sizes
    model = COMPARISON if settings.model == "comparison" else HIT_MISS
    linking = OneToOne(MatchingPrior.of(model, n_left, n_right), (n_left, n_right))
    evidence = Evidence.guessed(records.fields, linking.log_odds(min(records.sizes) / 2))
    if settings.distortion:
        evidence = _at_distortion(evidence, settings.distortion, records)
    found = find_candidates(records, evidence, linking, settings.prune)
    learnt = records.fields * evidence.is_learnt
    agreement = Agreement.of([f.prior for f in learnt], found.evidence.weights[: len(learnt)])
    return Linkage(records, found, _pairs(found, records, agreement), linking.prior, agreement)


def _at_distortion(evidence: Evidence, distortion: float, records: Records) -> Evidence:
    """A value is redrawn from its frequencies θ with probability δ. So a pair has the likelihood
    ratio δ (2 - δ) + (1 - δ)² [its values are equal] / θ. A field that is blocked on has no δ."""
    blocked = [field.name for field in records.rules[0]] if len(records.rules) == 1 else []
    odds, rates = [], []
    for field in records.fields:
        miss = 1e-30 if field.name in blocked else distortion * (2 - distortion)
        if_equal = miss / (1 - miss) + field.counts.sum() / np.maximum(field.counts, 1)
        odds.append(np.pad(if_equal[:, None], ((0, 0), (0, 2)), constant_values=1))
        rates.append(np.array([1 - miss, miss]))
    return replace(evidence, odds=odds, rates=rates, is_learnt=False)


def _pairs(found: Candidates, records: Records, agreement: Agreement) -> Pairs:
    pairs, evidence, (n_left, n_right) = found.pairs, found.evidence, records.sizes
    unlearnt = evidence.rarity if evidence.is_learnt else evidence.score
    fixed = sum(weight * unlearnt(f, pairs) for f, weight in enumerate(evidence.weights))
    learnt = pairs.levels[: len(agreement.starts) - 1]
    patterns = np.zeros(len(pairs.first), np.int64)
    for levels in learnt:
        patterns = pd.factorize(patterns << 8 | levels)[0]
    distinct = learnt.T[np.unique(patterns, return_index=True)[1]].astype(np.int64)
    places = np.where(distinct < np.diff(agreement.starts), distinct + agreement.starts[:-1], NONE)
    order = np.argsort(rights := pairs.second - n_left, kind="stable")
    return Pairs(
        lefts=frozen(pairs.first, np.int32),
        by_left=Graph.of_sorted_edges(pairs.first, rights, n_left),
        by_right=Graph.of_sorted_edges(rights[order], order, n_right),
        fixed=frozen(fixed),
        patterns=frozen(patterns, np.int32),
        levels=frozen(places, np.int32),
    )
