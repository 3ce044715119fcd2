"""From settings to a linkage model: compare the files, prune the pairs, and index the rest."""

from itertools import pairwise

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Floats, frozen
from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.models.linkage import candidates as pruning
from dmcmc_cli.models.linkage import weights
from dmcmc_cli.models.linkage.candidates import Candidates
from dmcmc_cli.models.linkage.model import Linkage, Pruning
from dmcmc_cli.models.linkage.paths import NONE
from dmcmc_cli.models.linkage.records import Records, read_records
from dmcmc_cli.models.linkage.settings import LinkageSettings
from dmcmc_cli.models.linkage.tiles import Scorer, Tiling
from dmcmc_cli.models.linkage.walk import Pairs
from dmcmc_cli.models.linkage.weights import Agreement, MatchingPrior


def linkage(settings: LinkageSettings, neighborhood: NeighborhoodSettings) -> Linkage:
    records = read_records(settings)
    tiling, sizes = Tiling(records), records.sizes
    learnt = records.fields if settings.model == "comparison" else []
    distortion = settings.distortion or weights.DISTORTION
    known = [weights.by_frequency(field, distortion) for field in records.fields[len(learnt) :]]
    known += [weights.by_frequency(field, 0.0) for field in records.blocking]
    totals = pruning.level_totals(tiling, [field.n_levels for field in learnt])
    starts = np.cumsum([0, *map(len, totals)])
    agreement = Agreement(frozen(starts, np.int64), frozen(np.concatenate([[], *totals])))
    prior = MatchingPrior.of(
        weights.COMPARISON if settings.model == "comparison" else weights.HIT_MISS, *sizes
    )
    if not tiling.n_pairs:
        raise InputError(
            "target.block_on: no two records agree on these fields. Check their coding."
        )

    scorers = [*map(weights.guessed, totals), *known]
    bests = pruning.best_scores(tiling, scorers, sizes)
    even = prior.typical_log_odds(min(sizes) / 2)
    likely = min(int((best + even > 0).sum()) for best in bests)
    log_odds = prior.typical_log_odds(np.clip(likely, 0.1 * min(sizes), 0.9 * min(sizes)))
    kept = pruning.select(tiling, scorers, bests, log_odds, settings.prune)

    def bound(links: float, log_ratios: Floats, free: tuple[Floats, Floats]) -> float:
        fitted = [weights.by_level(log_ratios[a:b]) for a, b in pairwise(starts)]
        log_odds = prior.typical_log_odds(links)
        return pruning.pruned_links(tiling, kept, fitted + known, log_odds, free)

    pairs = _pairs(kept, records, agreement, known)
    pruned = Pruning(kept.log_weights, tiling.n_pairs, bound)
    return Linkage(records, pairs, prior, agreement, pruned)


def _pairs(kept: Candidates, records: Records, agreement: Agreement, known: list[Scorer]) -> Pairs:
    n_learnt, fixed = len(agreement.starts) - 1, np.zeros(len(kept.left))
    others = (records.fields + records.blocking)[n_learnt:]
    for field, levels, score in zip(others, kept.levels.T[n_learnt:], known):
        fixed += score(levels[:, None], field.left[kept.left])[:, 0]
    patterns = np.zeros(len(fixed), np.int64)
    for levels in kept.levels.T[:n_learnt]:
        patterns = pd.factorize(8 * patterns + levels)[0]
    distinct = kept.levels[np.unique(patterns, return_index=True)[1], :n_learnt].astype(np.int64)
    places = np.where(distinct < np.diff(agreement.starts), distinct + agreement.starts[:-1], NONE)
    order = np.argsort(kept.right, kind="stable")
    return Pairs(
        lefts=frozen(kept.left, np.int32),
        by_left=Graph.of_sorted_edges(kept.left, kept.right, len(records.left_ids)),
        by_right=Graph.of_sorted_edges(kept.right[order], order, len(records.right_ids)),
        fixed=frozen(fixed),
        patterns=frozen(patterns, np.int32),
        levels=frozen(places, np.int32),
    )
