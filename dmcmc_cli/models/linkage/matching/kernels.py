"""Linkage's own kernels, and the stage of warm-up that guides its paths."""

from typing import Any, Self

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.compiled import outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import unsigned
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.inference.kernels.scan import Scan
from dmcmc_cli.inference.plan import Epoch, Plan
from dmcmc_cli.models.linkage.agreement import MOST_UNLIKE
from dmcmc_cli.models.linkage.matching.paths import Guide, Path
from dmcmc_cli.models.linkage.matching.walk import LinkWalk

GUIDINGS = 4  # Each guide is fitted to chains that followed the one before.


class DrawHyperparameters(Kernel):
    """A Gibbs step, given the links."""

    def step(self, state: LinkWalk, rng: Variates) -> bool:
        drawn, agreement, beta = state.continuous, state.agreement, state.now.beta
        drawn.log_odds[0] = state.prior.draw_log_odds(state.sums.links, rng)
        for field in range(len(agreement.starts) - 1):
            agreement.draw_log_rates(field, MOST_UNLIKE, state.linked, beta, rng, drawn.log_rates)
        state.weigh_patterns()
        return True


class PathScan(Scan):
    """Visits the left records in order, and proposes an alternating path from each."""

    path: Path

    @classmethod
    def in_place_of(cls, usual: Any, guide: Guide) -> Self:
        return cls(**usual._asdict(), path=Path.empty(guide))

    def visit(self, walk: LinkWalk, first: int, thresholds: Floats, rng: Variates) -> int:
        """What a threshold falls short of the chance of an attempt by is again a log uniform."""
        accepted, guide = 0, self.path.guide
        for i in range(len(thresholds)):
            left = first + i
            threshold = thresholds[i] - guide.log_attempt(left, walk.left_links[unsigned(left)])
            if threshold < 0.0:
                accepted += self.try_path(walk, left, threshold, rng)
        return accepted

    @outline
    def try_path(self, walk: LinkWalk, start: int, threshold: float, rng: Variates) -> bool:
        path = self.path
        log_hastings = path.propose(start, walk.left_links, walk.right_links, rng)
        made, broken = path.made[: path.sums.n_made], path.broken[: path.sums.n_broken]
        if log_hastings + walk.log_weight(made) - walk.log_weight(broken) <= threshold:
            return False
        for pair in broken:
            walk.set_link(pair, -1)
        for pair in made:
            walk.set_link(pair, 1)
        return True


def guide_paths(plan: Plan, epoch: Epoch) -> Plan:
    done = int(plan.tuning["guidings"])
    if plan.method != "scan" or done == GUIDINGS:
        return plan
    return plan.retuned(chances=epoch.estimates.features.mean, guidings=np.array(done + 1)).saying(
        "paths", "Fitted the proposals of alternating paths to the links that warm-up found."
    )
