"""The pairs worth sampling over, and how far the rest might move their probabilities.

In a small file every pair is compared. Otherwise each record looks ever further along several
sortings, for as long as that still brings it plausible pairs. Where that links most records, the
rest are the likelier to be each other's, and the search is repeated among them.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError
from dmcmc_cli.limits import cores, thread_pool
from dmcmc_cli.models.linkage.evidence import Compared, Evidence, Linking
from dmcmc_cli.models.linkage.neighbours import Neighbours, every_pair
from dmcmc_cli.models.linkage.overlaps import with_overlaps
from dmcmc_cli.models.linkage.records import Records
from dmcmc_cli.timing import report_stage

KEEP_ALL, COMPARE_ALL = 10_000, 1_200_000  # pairs
MOST_KEPT, MOST_A_RECORD = 4_000_000, 4  # whichever allows more
DISTANCES = [range(1), *(range(2**k, 2 ** (k + 1)) for k in range(7))]
# Probabilities: under which a pair is not even noted, or is not fitted to; and that a record's new
# pairs must have, in all, for it to look further.
NEGLIGIBLE, LEAST_FITTED, LEAST_FOUND = 1e-6, 5e-3, 3e-3
FEEDBACK = 2  # by which a bias in the rates grows, since it moves the links that they are fitted to
HEDGE = 0.5  # nats, by which a link may be likelier to differ in a field than the quick fit says
MOST_RIVALRY = 4.0  # nats
LEAST_FREE = 0.02  # the chance of being unlinked, with which a record is searched for again
_BATCH = 2**18


@dataclass(frozen=True)
class Candidates:
    pairs: Compared  # in order
    evidence: Evidence
    # The links that are expected among the other pairs: by record, and by field and level.
    lost: Floats
    lost_levels: list[Floats]

    @property
    def n_lost(self) -> float:
        return float(self.lost.sum() / 2)

    def errors(self, chances: Floats, which: Ints) -> Floats:
        """How far pruning may have moved some of the pairs' probabilities: through their records'
        other options, and through the rates that are learnt from the links."""
        pairs, evidence = self.pairs.part(which), self.evidence
        bias = np.full(len(which), self.n_lost / (1 + chances.sum()))
        for f, counts in enumerate(evidence.level_counts(self.pairs, chances)):
            shares = self.lost_levels[f] / (counts + evidence.fields[f].prior)
            bias += evidence.is_learnt * evidence.weights[f] * np.append(shares, 0)[pairs.levels[f]]
        bias = FEEDBACK * bias + self.lost[pairs.first] + self.lost[pairs.second]
        return chances[which] * (1 - chances[which]) * np.minimum(bias, 1)


def find_candidates(
    records: Records, evidence: Evidence, linking: Linking, prune: float
) -> Candidates:
    search = _Search(records, with_overlaps(evidence, records), linking)
    among = np.ones(len(records), bool)
    while True:
        if is_complete := records.pairs_among(among) <= (COMPARE_ALL if prune else MOST_KEPT):
            search.compare(every_pair(records, among), least=0.0)
        else:
            search.look_around(among)
        report_stage("weighing the fields")
        search.refit()
        is_free = among & search.are_free()
        if is_complete or 2 * is_free.sum() > among.sum():
            break
        among = is_free
    if not len(search.pairs.first):
        raise InputError(
            "target.block_on: no two records agree on these fields, so none can be linked. "
            "If some should, check their coding."
        )
    return search.pruned(prune if len(search.pairs.first) > KEEP_ALL else 0.0)


def allowed_pairs(records: Records, keys: Ints) -> Compared:
    ends = np.array([keys >> 32, keys & 0xFFFFFFFF])
    return Compared.of(records.fields, *ends[:, (ends[0] != ends[1]) & records.allows(*ends)])


class _Search:
    def __init__(self, records: Records, evidence: Evidence, linking: Linking) -> None:
        self.records, self.evidence, self.linking = records, evidence, linking
        self.guess = evidence
        self.pairs = Compared.of(records.fields, *np.zeros((2, 0), np.int64))
        self.rivals, self.lost = np.zeros((2, len(records)))
        self.lost_levels = [np.zeros(field.n_levels) for field in records.fields]
        self.most = max(MOST_KEPT, MOST_A_RECORD * len(records))

    def look_around(self, is_active: Array) -> None:
        neighbours = Neighbours(self.records, is_active)
        for distances in DISTANCES:
            report_stage("sorting the records")
            known = self.pairs.keys
            self.compare(neighbours.at(distances, is_active), NEGLIGIBLE)
            if not len(known):
                self.refit()
            log_weights = self._reweigh()
            is_new = ~_is_among(self.pairs.keys, known)
            new = self.pairs.part(is_new)
            found = new.by_record(len(is_active), self._shares(new, log_weights[is_new]))
            goes_on = is_active & (found > LEAST_FOUND) & (distances != DISTANCES[-1])
            # What a record found last is the guess at what it would still find.
            self.lost += np.minimum(found, 1) * (is_active & ~goes_on) / 2
            if not (is_active := goes_on).any():
                return

    def compare(self, keys: Ints, least: float) -> None:
        """Note those of the pairs that are new, allowed, and may be as likely as `least`."""

        def weighed(batch: Ints) -> tuple[Compared, Floats]:
            pairs = allowed_pairs(self.records, batch)
            return pairs, self._ceilings(pairs, self.evidence.log_weights(pairs))

        keys, parts = keys[~_is_among(keys, self.pairs.keys)], [self.pairs]
        batches = np.array_split(keys, 1 + len(keys) // _BATCH)
        with thread_pool() as pool:
            for pairs, ceilings in pool.map(weighed, batches, buffersize=2 * cores()):
                report_stage("comparing records", len(parts) / len(batches))
                parts.append(self._drop_others(pairs, ceilings >= least, ceilings))
        self.pairs = Compared.joined(parts)
        self.pairs = self.pairs.part(np.argsort(self.pairs.keys, kind="stable"))
        if len(self.pairs.first) > 2 * self.most:
            log_weights = self._reweigh()
            shares = self._shares(self.pairs, log_weights)
            self.pairs = self._drop_others(
                self.pairs, shares >= np.sort(shares)[-self.most], shares
            )

    def _reweigh(self) -> Floats:
        """Bring the rivals up to date, and return the log weights of all the pairs."""
        log_weights = self.evidence.log_weights(self.pairs)
        self.rivals = self.linking.log_rivals(self.pairs, log_weights)
        return log_weights

    def are_free(self) -> Array:
        pairs = self._plausible()
        chances = self.linking.chances(pairs, self.evidence.log_weights(pairs))
        return pairs.by_record(len(self.records), chances) < 1 - LEAST_FREE

    def _plausible(self) -> Compared:
        log_weights = self._reweigh()
        return self.pairs.part(self._ceilings(self.pairs, log_weights) > LEAST_FITTED)

    def refit(self) -> None:
        """If look-alikes pass for links, it begins again from the guess, without them."""
        pairs = self._plausible()
        self.evidence = evidence = self.evidence.fitted(pairs, self.linking)
        hopeful = replace(evidence, log_odds=max(evidence.log_odds, self.guess.log_odds))
        chances = self.linking.chances(pairs, hopeful.log_weights(pairs)) * evidence.is_learnt
        if (
            seen := evidence.look_alikes.seen_in(pairs.levels, chances)
        ).couples != evidence.look_alikes.couples:
            guess = replace(self.guess, look_alikes=seen)
            self.evidence = with_overlaps(guess, self.records)
            self.refit()

    def pruned(self, prune: float) -> Candidates:
        """Less the unlikeliest pairs, which together hold the share `prune` of the links."""
        log_weights = self._reweigh()
        for field, levels in zip(self.records.fields, self.pairs.levels):
            log_weights += HEDGE * (levels == field.n_levels - 1)
        chances = self.linking.chances(self.pairs, log_weights)
        bounds = self._shares(self.pairs, log_weights), self._ceilings(self.pairs, log_weights)
        worths = self.linking.worths(chances, *bounds)
        ranked = np.sort(worths)
        count = int(np.searchsorted(ranked.cumsum(), prune * max(chances.sum(), 1)))
        count = min(count, int(np.searchsorted(ranked, prune)), len(ranked) - 1)
        least = ranked[max(count, len(ranked) - self.most)]
        is_kept = (worths >= least) & ~self.evidence.are_apart(self.pairs)
        is_kept[worths.argmax()] = True  # so that there is something to sample
        if prune:
            is_kept[is_kept] = self.linking.is_needed(
                self.pairs.part(is_kept), log_weights[is_kept]
            )
        # A likely pair is dropped only where others hold its cluster together.
        pairs = self._drop_others(
            self.pairs, is_kept, np.minimum(chances, bounds[0]) * (chances < 0.5)
        )
        return Candidates(pairs, self.evidence, self.lost, self.lost_levels)

    def _ceilings(self, pairs: Compared, log_weights: Floats) -> Floats:
        """Generous probabilities. A record's best partner may be taken by another, and a pair of
        two records that have better ones may merge their clusters."""
        rivals = np.minimum(self.rivals[pairs.first], self.rivals[pairs.second])
        return expit(log_weights - np.minimum(rivals, MOST_RIVALRY))

    def _shares(self, pairs: Compared, log_weights: Floats) -> Floats:
        return expit(log_weights - np.maximum(self.rivals[pairs.first], self.rivals[pairs.second]))

    def _drop_others(self, pairs: Compared, is_kept: Array, worths: Floats) -> Compared:
        is_lost = ~is_kept & (worths > NEGLIGIBLE**2)
        dropped, lost = pairs.part(is_lost), worths[is_lost]
        for end in (dropped.first, dropped.second):
            np.add.at(self.lost, end, lost)
        for total, more in zip(self.lost_levels, self.evidence.level_counts(dropped, lost)):
            total += more
        return pairs.part(is_kept)


def _is_among(keys: Ints, ordered: Ints) -> Array:
    return np.append(ordered, -1)[np.searchsorted(ordered, keys)] == keys
