"""The stages that turn tempering on, and space its rungs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.inference.kernels import sampler_class
from dmcmc_cli.inference.modes.annealing import schedule
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.plan import FITTED, FLAT, Depth, Epoch, Outlook, Plan
from dmcmc_cli.inference.tempering import NEARLY_ZERO
from dmcmc_cli.inference.warmup.methods import with_method

# Chains that are still apart after an epoch of this many sweeps are in different modes, provided
# that each has mixed where it is, to this ESS. Otherwise they may only be slow to diffuse, which
# only a fitted reference would mend.
PATIENCE, MIXED_ESS = 2000, 100
# Where a search has found few modes, a ladder will be short. In a small model it then pays sooner.
FEW_MODES, LEAST_PATIENCE = 8, 500
SLOW_SHARE = 1 / 4  # of that patience, which an effective sample may take while chains are sampling
# On a rugged target they may never mix even there, as in a glass.
LONGEST_PATIENCE = 2**16

FIRST_RUNGS, LEAST_RUNGS, MOST_RUNGS = 16, 3, 128
REJECTION = 0.4  # of swaps, at which a replica makes the most round trips for the work
# A ladder is even if no pair's rejection is above a multiple of the mean, plus a margin for noise.
EVEN_RATIO, EVEN_MARGIN = 1.25, 0.05
ENOUGH_RUNGS = 1 / 1.2  # as a share of those that it should have
SATURATION = 12
MOST_SPACINGS = 8  # A jump in the path, as where draws are impossible, can never be evened out.
ANCHOR_RANGE = 50  # nats from its anchor, within which a bridge cannot overflow


def with_ladder(plan: Plan, moves: Moves, count: int, name: str = FLAT) -> Plan:
    """Without a proper reference, the hottest rung must keep some of the target's pull."""
    if name == FITTED:
        betas = np.append(schedule(count - 1)[:0:-1], NEARLY_ZERO)
    elif moves.log_reference_mass is None:
        betas = np.geomspace(1.0, 0.001, count)
    else:
        betas = np.append(np.geomspace(1.0, 0.01, count - 1), NEARLY_ZERO)
    ladders = plan.ladders | {name: {"betas": betas.tolist(), "anchors": [0.0] * count}}
    return with_method(replace(plan, ladders=ladders), plan.method, moves)


@dataclass(frozen=True)
class StartTempering:
    moves: Moves
    method: str
    chains: int
    others: Sequence[str] = ()  # methods that warm-up may try first

    def __call__(self, plan: Plan, epoch: Epoch) -> Plan:
        sweeps = self._sweeps(plan, epoch.steps)
        if plan.tempered or not epoch.apart or sweeps < self._patience(plan) or plan.is_on_trial:
            return plan
        is_untried = "cluster" in self.others and plan.method != "cluster" and not plan.cluster_size
        if is_untried and sweeps < PATIENCE:
            return plan
        is_glassy = self.moves.rugged and sweeps >= LONGEST_PATIENCE
        if not (is_glassy or self.moves.sites) and epoch.ess_within() < MIXED_ESS:
            return plan
        return self.begin(plan, f"the chains stayed apart for {sweeps:,.0f} sweeps")

    def _sweeps(self, plan: Plan, steps: float) -> float:
        return steps * sampler_class(plan.method).sweeps_a_step(plan, self.moves)

    def _patience(self, plan: Plan) -> float:
        if self.moves.sites and plan.n_modes <= FEW_MODES:
            return min(max(LEAST_PATIENCE, self.moves.n_sites), PATIENCE)
        return PATIENCE

    def if_slow(self, plan: Plan, steps: float) -> Plan | None:
        """For chains that are sampling, and take so many steps for an effective sample."""
        sweeps = self._sweeps(plan, steps)
        if (
            plan.tempered
            or not self.moves.sites
            or sweeps < max(self._patience(plan), self.moves.n_sites) * SLOW_SHARE
        ):
            return None
        return self.begin(plan, f"an effective sample was taking {sweeps:,.0f} sweeps")

    def begin(self, plan: Plan, reason: str) -> Plan:
        chains = self.chains if self.moves.heat_frees else plan.chains
        plan = replace(plan, chains=chains, epochs=0, steps_apart=0.0, next_steps=0, restarts=())
        if self.method != plan.method:
            plan = with_method(plan, self.method, self.moves).saying(
                "method", f"Went back to {self.method}, which suits hot chains."
            )
        plan = plan.asking(Outlook.AFRESH).saying(
            "tempering",
            f"Turned on tempering, as {reason}.",
        )
        if self.moves.search and self.moves.heat_frees:
            return replace(plan, search=Depth.THOROUGH)
        return with_ladder(plan, self.moves, FIRST_RUNGS)


@dataclass(frozen=True)
class TuneLadder:
    """Puts the rungs at equal rates of rejection (Syed et al. 2022)."""

    name: str
    count: int | None  # of rungs, if the user gave one

    def __call__(self, plan: Plan, epoch: Epoch) -> Plan:
        rejection, gaps, highest = epoch.ladders[self.name]
        old, anchors = (np.array(plan.ladders[self.name][key]) for key in ("betas", "anchors"))
        # Where every swap fails, the rate no longer tells how far apart the rungs are.
        distances = rejection + rejection**SATURATION * np.log1p(-np.diff(old) * gaps)
        barrier = np.append(0.0, np.cumsum(distances + 1e-6))
        wanted = int(np.clip(np.ceil(barrier[-1] / REJECTION) + 1, LEAST_RUNGS, MOST_RUNGS))
        heights = np.linspace(0.0, barrier[-1], self.count or wanted)
        # A steep penalty is felt on a log scale of β, from where it comes to about a nat.
        steepness = max(gaps[-1], 1.0)
        inside = np.expm1(np.interp(heights[1:-1], barrier, np.log1p(steepness * old))) / steepness
        betas = np.concatenate([old[:1], inside, old[-1:]])

        def at_new_betas(values: Floats) -> Floats:
            return np.interp(-betas, -old[: len(values)], values)

        is_even = rejection.max() < EVEN_RATIO * rejection.mean() + EVEN_MARGIN
        is_spaced = is_even and len(old) > ENOUGH_RUNGS * len(betas)
        is_anchored = np.abs(np.diff(old) * (highest - anchors[:-1])).max() < ANCHOR_RANGE
        is_tuned = is_anchored and (is_spaced or plan.epochs >= MOST_SPACINGS)
        anchors = at_new_betas(np.nan_to_num(highest, neginf=0.0))
        ladders = plan.ladders | {self.name: {"betas": betas.tolist(), "anchors": anchors.tolist()}}
        rates = (
            np.exp(at_new_betas(np.log(plan.rates))).tolist() if self.name == FLAT else plan.rates
        )
        outlook = Outlook.READY if is_tuned else Outlook.LONGER
        return plan.asking(outlook, ladders=ladders, rates=rates).saying(
            f"{self.name} ladder",
            f"Spaced {len(old)} temperatures from the {self.name} reference so that swaps are "
            f"accepted about equally often, {1 - rejection.mean():.0%} of the time.",
        )
