"""From settings to a model of one file: find the candidate pairs, and index their values."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from dmcmc_cli.arrays import Array, Floats, frozen
from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.models.linkage.agreement import Agreement
from dmcmc_cli.models.linkage.candidates import Candidates, allowed_pairs, find_candidates
from dmcmc_cli.models.linkage.evidence import Compared, Evidence
from dmcmc_cli.models.linkage.fields import BLANK
from dmcmc_cli.models.linkage.neighbours import distinct
from dmcmc_cli.models.linkage.partition.likelihood import Values
from dmcmc_cli.models.linkage.partition.model import Deduplication
from dmcmc_cli.models.linkage.records import Records, read_records
from dmcmc_cli.models.linkage.settings import DeduplicationSettings
from dmcmc_cli.timing import report_stage

FIRST_LINKS = 0.2  # that are expected for each record, before any pair is seen
LEAST_LOG_WEIGHT = 1.0  # of a pair that leads on to others
MOST_PAIRS = 16  # a record's best pairs


@dataclass
class AnyToAny:
    """For the quick fit, pairs are linked independently."""

    records: Records

    def log_odds(self, links: float) -> float:
        return float(np.log((links + 0.5) / (self.records.n_pairs - links + 0.5)))

    def chances(self, pairs: Compared, log_weights: Floats) -> Floats:
        return expit(log_weights)

    def log_rivals(self, pairs: Compared, log_weights: Floats) -> Floats:
        """The fewer records are alone, the likelier one that seems so belongs somewhere."""
        alone = 1 / (1 + pairs.by_record(len(self.records), np.exp(np.minimum(log_weights, 30))))
        return np.log((alone.sum() + 1) / len(alone) / alone)

    def is_needed(self, pairs: Compared, log_weights: Floats) -> Array:
        """A few pairs are enough to bring a record to each cluster that it might join."""
        return pairs.ranks(log_weights).min(axis=0) < MOST_PAIRS

    def worths(self, chances: Floats, shares: Floats, ceilings: Floats) -> Floats:
        return ceilings


def deduplication(
    settings: DeduplicationSettings, neighborhood: NeighborhoodSettings
) -> Deduplication:
    records = read_records(settings)
    if len(records) < 2:
        raise InputError(
            f"{settings.data.name}: it has one record, so there is nothing to compare."
        )
    linking = AnyToAny(records)
    evidence = Evidence.guessed(records.fields, linking.log_odds(FIRST_LINKS * len(records)))
    found = find_candidates(records, evidence, linking, settings.prune)
    report_stage("indexing the candidates")
    found = _with_transitive_pairs(found, records)
    return Deduplication(records, found, _values(found))


def _with_transitive_pairs(found: Candidates, records: Records) -> Candidates:
    """Two records that are each linked to a third are likely to be together, however unlike."""
    pairs, n = found.pairs, len(records)
    log_weights = found.evidence.log_weights(pairs)
    is_best = (pairs.ranks(log_weights) < MOST_PAIRS) & (log_weights > LEAST_LOG_WEIGHT)
    ends = np.array(pairs[:2])
    graph = csr_array((is_best[is_best], (ends[is_best], ends[::-1][is_best])), (n, n))
    first, second = (graph @ graph).nonzero()
    keys = distinct(np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second))
    more = allowed_pairs(records, keys[~np.isin(keys, pairs.keys, assume_unique=True)])
    pairs = Compared.joined([pairs, more.part(~found.evidence.are_apart(more))])
    return replace(found, pairs=pairs.part(np.argsort(pairs.keys, kind="stable")))


def _values(found: Candidates) -> Values:
    """Two values that meet in no candidate pair are taken as unlike."""
    evidence, pairs = found.evidence, found.pairs
    width, count = max(field.n_levels for field in evidence.fields), 1
    codes, odds, near = [], [np.ones((1, width), np.float32)], []
    for field, own_odds, levels in zip(evidence.fields, evidence.odds, pairs.levels):
        order = 1 + np.argsort(-field.counts[1:], kind="stable")
        codes.append(np.append(BLANK, count + np.argsort(order))[field.codes])
        odds.append(np.pad(own_odds[order, :-1], ((0, 0), (0, width - field.n_levels))))
        count, is_near = count + len(order), (levels > 0) & (levels < field.n_levels - 1)
        a, b = (codes[-1][end[is_near]] for end in pairs[:2])
        near += [one << 34 | other << 4 | levels[is_near] for one, other in ((a, b), (b, a))]
    table, edges = np.concatenate(odds), distinct(np.concatenate(near))
    return Values(
        codes=frozen(np.transpose(codes), np.int32),
        odds=frozen(table, np.float32),
        surprises=frozen(np.log(table[:, 0], dtype=float)),
        near=Graph.of_sorted_edges(edges >> 34, edges >> 4 & 2**30 - 1, count),
        near_levels=frozen(edges & 15, np.uint8),
        weights=frozen(evidence.weights),
        agreement=Agreement.of([field.prior[1:] for field in evidence.fields], evidence.weights),
    )
