"""The stages that turn tempering on, and space its rungs."""

from dataclasses import dataclass, replace

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.plan import Epoch, Outlook, Plan
from dmcmc_cli.inference.tempering import NEARLY_ZERO
from dmcmc_cli.inference.warmup.methods import with_method

# Chains that are still apart after an epoch of this many sweeps are in different modes, provided
# that each has mixed where it is, to this ESS. Otherwise they may only be slow to diffuse.
PATIENCE, MIXED_ESS = 2000, 100
# On a rugged target they may never mix even there, as in a glass.
LONGEST_PATIENCE = 2**16

FIRST_RUNGS, LEAST_RUNGS, MOST_RUNGS = 16, 4, 128
REJECTION = 0.4  # of swaps, at which a replica makes the most round trips for the work
# A ladder is even if no pair's rejection is above a multiple of the mean, plus a margin for noise.
EVEN_RATIO, EVEN_MARGIN = 1.25, 0.05
ENOUGH_RUNGS = 1 / 1.2  # as a share of those that it should have
ANCHOR_RANGE = 50  # nats from its anchor, within which a stepping stone cannot overflow


def with_ladder(plan: Plan, moves: Moves, count: int) -> Plan:
    """Without a proper reference, the hottest rung must keep some of the target's pull."""
    if moves.log_reference_mass is None:
        betas = np.geomspace(1.0, 0.001, count)
    else:
        betas = np.append(np.geomspace(1.0, 0.01, count - 1), NEARLY_ZERO)
    return with_method(
        replace(plan, betas=betas.tolist(), anchors=[0.0] * count), plan.method, moves
    )


@dataclass(frozen=True)
class StartTempering:
    moves: Moves
    method: str
    chains: int

    def __call__(self, plan: Plan, epoch: Epoch) -> Plan:
        sweeps = epoch.steps / self.moves.n_sites
        if plan.tempered or not epoch.apart or sweeps < PATIENCE or plan.is_on_trial:
            return plan
        is_glassy = self.moves.rugged and sweeps >= LONGEST_PATIENCE
        if not is_glassy and epoch.ess_within() < MIXED_ESS:
            return plan
        hot = Plan(self.method, self.chains, plan.tuning, decisions=plan.decisions)
        if self.method != plan.method:
            hot = hot.saying("method", f"Went back to {self.method}, which suits hot chains.")
        return (
            with_ladder(hot, self.moves, FIRST_RUNGS)
            .asking(Outlook.AFRESH)
            .saying(
                "tempering",
                f"Turned on tempering, as the chains stayed apart for {sweeps:,.0f} sweeps.",
            )
        )


@dataclass(frozen=True)
class TuneLadder:
    """Puts the rungs at equal rates of rejection (Syed et al. 2022)."""

    count: int | None  # of rungs, if the user gave one

    def __call__(self, plan: Plan, epoch: Epoch) -> Plan:
        if epoch.ladder is None:
            return plan
        (rejection, highest), old = epoch.ladder, np.array(plan.betas)
        barrier = np.append(0.0, np.cumsum(rejection + 1e-6))
        wanted = int(np.clip(np.ceil(barrier[-1] / REJECTION) + 1, LEAST_RUNGS, MOST_RUNGS))
        heights = np.linspace(0.0, barrier[-1], self.count or wanted)
        betas = np.append(np.interp(heights[:-1], barrier, old), old[-1])

        def at_new_betas(values: Floats) -> Floats:
            return np.interp(-betas, -old[: len(values)], values)

        is_even = rejection.max() < EVEN_RATIO * rejection.mean() + EVEN_MARGIN
        is_anchored = np.abs(np.diff(old) * (highest - plan.anchors[:-1])).max() < ANCHOR_RANGE
        is_tuned = is_even and is_anchored and len(old) > ENOUGH_RUNGS * len(betas)
        return plan.asking(
            Outlook.READY if is_tuned else Outlook.LONGER,
            betas=betas.tolist(),
            anchors=at_new_betas(np.nan_to_num(highest, neginf=0.0)).tolist(),
            rates=np.exp(at_new_betas(np.log(plan.rates))).tolist(),
        ).saying(
            "ladder",
            f"Spaced {len(old)} temperatures so that swaps are accepted about equally often, "
            f"{1 - rejection.mean():.0%} of the time.",
        )
