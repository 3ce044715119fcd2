"""The pilot, which weighs the modes of an atlas and makes a reference of those that matter."""

from collections.abc import Callable, Generator, Iterable
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.inference.modes.annealing import Curve, schedule
from dmcmc_cli.inference.modes.atlas import NEGLIGIBLE, Atlas, Part
from dmcmc_cli.inference.modes.probes import LEAST_CHANCE
from dmcmc_cli.inference.modes.reference import log_mixing_weights

PARTICLES, FIRST_STAGES, MOST_STAGES, GROWTH = 12, 32, 512, 4
GOOD_SPREAD = 1.0  # at which a mode's weight is known to about a third
GRID = schedule(64, 1e7)

Annealer = Callable[[Floats, Ints, Floats, int, int], Curve]


def fit_reference(
    atlas: Atlas, anneal: Annealer, map: Callable[..., Iterable[Any]]
) -> Generator[None, None, dict[str, Array]]:
    """Parts that are left with one mode are lumped with the rest, as part 0."""
    labels, log_weights = np.zeros(len(atlas.labels), int), [np.zeros((1, len(GRID)))]
    for number, part in enumerate(atlas.parts.values()):
        curves = (yield from _weighed(part, anneal, map, number)) if len(part.modes) > 1 else []
        if len(part.modes) > 1:
            labels[part.sites] = len(log_weights)
            log_masses = np.array([np.interp(GRID, c.betas, c.log_masses) for c in curves])
            log_weights.append(
                log_mixing_weights(log_masses, _log_shares(atlas, part, curves), GRID)
            )
    counts = np.array([len(rows) for rows in log_weights])
    laws = np.array([atlas.law(rank) for rank in range(atlas.depth)]) + LEAST_CHANCE
    totals = np.add.reduceat(laws, np.cumsum(atlas.sizes) - atlas.sizes, axis=1)
    return {
        "laws": laws / totals[:, atlas.owners],
        "labels": labels,
        "counts": counts,
        "betas": GRID,
        "log_weights": np.array(
            [np.resize(rows, (atlas.depth, len(GRID))) for rows in log_weights]
        ),
    }


def _weighed(
    part: Part, anneal: Annealer, map: Callable[..., Iterable[Any]], seed: int
) -> Generator[None, None, list[Curve]]:
    """Anneal ever more slowly from each mode that may matter, and drop those that cannot."""
    curves: dict[Any, Curve] = {}
    rough, stages = part.modes, FIRST_STAGES
    while rough and stages <= MOST_STAGES:
        tasks = [
            (m.probe.law, part.sites, schedule(stages, m.shortfall), PARTICLES, 1000 * seed + i)
            for i, m in enumerate(rough)
        ]
        for mode, curve in zip(rough, map(lambda task: anneal(*task), tasks)):
            curves[mode] = curve
            if np.isfinite(log_mass := curve.log_masses[-1]):
                mode.least, mode.most = log_mass, log_mass + curve.spread
            else:  # No draw from its law was possible, so it can be of no use in a reference.
                mode.least = mode.most = -np.inf
            yield
        part.keep_the_weighty()
        rough = [m for m in part.modes if curves[m].spread > GOOD_SPREAD and len(part.modes) > 1]
        stages *= GROWTH
    part.modes = [mode for mode in part.modes if mode.least > -np.inf] or part.modes[:1]
    return [curves[mode] for mode in part.modes]


def _log_shares(atlas: Atlas, part: Part, curves: list[Curve]) -> Floats:
    """A particle counts for its own mode only as far as that mode's law explains where it ended.
    Otherwise modes that overlap would be counted twice."""
    own = atlas.values_of(part.sites)
    firsts = np.cumsum(atlas.sizes[part.sites]) - atlas.sizes[part.sites]
    log_laws, logs = np.array([mode.probe.log_law[own] for mode in part.modes]), []
    for k, curve in enumerate(curves):
        scores = log_laws[:, firsts + curve.ends[:, part.sites] - atlas.low[part.sites]].sum(axis=2)
        explained = np.maximum(scores[k] - np.logaddexp.reduce(scores, axis=0), -NEGLIGIBLE)
        logs.append(np.logaddexp.reduce(curve.log_weights[:, -1] + explained))
    return np.array(logs) - np.logaddexp.reduce(logs)
