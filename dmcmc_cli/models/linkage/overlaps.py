"""Weights that keep fields which overlap, such as a town and its postcode, from counting twice.

Among strangers who agree on a field, the other fields add R nats to each nat of its own. Its weight
is 1 / (1 + R), so two copies of one field have a half each.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.models.linkage.evidence import Compared, Evidence
from dmcmc_cli.models.linkage.fields import BLANK
from dmcmc_cli.models.linkage.records import Records

# R is measured on so many, and shrunk as by so many with none.
SAMPLED_PAIRS = 5000
PRIOR_PAIRS = 30
SURE = 0.01  # the odds of a link, under which a pair is taken for strangers
ROUNDS = 3  # since who is a stranger depends on the weights


class Sample(NamedTuple):
    scores: Floats  # a row for each field
    are_apart: Array

    @classmethod
    def of(cls, evidence: Evidence, first: Ints, second: Ints) -> Sample:
        pairs = Compared.of(evidence.fields, first, second)
        scores = [evidence.score(f, pairs) for f in range(len(evidence.fields))]
        return cls(np.array(scores), evidence.are_apart(pairs))

    def gains(self, weights: Floats, log_odds: float, usual: Floats | float = 0) -> Floats:
        """Each field's mean score in favour, over the usual, where the rest rule out a link."""
        weighted = weights[:, None] * self.scores
        is_out = expit(weighted - weighted.sum(axis=0) - log_odds + np.log(SURE))
        is_out = np.maximum(is_out, self.are_apart)
        gains = (is_out * (self.scores.clip(0).T - usual).T).sum(axis=1)
        return gains / (is_out.sum(axis=1) + PRIOR_PAIRS)


def with_overlaps(evidence: Evidence, records: Records) -> Evidence:
    if not evidence.is_learnt:
        return evidence
    rng, weights = np.random.default_rng(0), np.ones(len(evidence.fields))
    is_counted = evidence.coincidences[0].is_counted
    anyone = rng.choice(np.flatnonzero(is_counted), 4 * SAMPLED_PAIRS)
    anyones, samples = Sample.of(evidence, *_successive(records, anyone)), []
    for f, field in enumerate(evidence.fields):
        order = rng.permutation(np.flatnonzero(is_counted & (field.codes != BLANK)))
        near = _successive(records, order[np.argsort(field.codes[order], kind="stable")])
        sample = Sample.of(evidence, *rng.permutation(near, axis=1)[:, :SAMPLED_PAIRS])
        samples.append(Sample(*(part[..., sample.scores[f] > 0] for part in sample)))
    # Links may be as common as agreement on the most varied field, as where entities are few.
    log_odds = max(
        evidence.log_odds, np.log(min(own.rates_among_all[0] for own in evidence.coincidences))
    )
    for _ in range(ROUNDS):
        usual, overlaps = anyones.gains(weights, log_odds), []
        for f, sample in enumerate(samples):
            added = np.delete(sample.gains(weights, log_odds, usual), f).clip(0).sum()
            overlaps.append(added and added / max(sample.scores[f].mean(), 0.5))
        weights = 1 / (1 + np.array(overlaps))
    return replace(evidence, weights=weights)


def _successive(records: Records, order: Ints) -> Ints:
    """The pairs of one record and the next, but for those that one of two files holds alone."""
    pairs = np.array([order[:-1], order[1:]])
    files = pairs >= records.sizes[0] if len(records.sizes) > 1 else pairs
    return pairs[:, files[0] != files[1]]
