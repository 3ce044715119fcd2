"""The stages that choose among samplers, and set a sampler's clock.

Every choice here is among kernels that are all correct, so declared costs may guide it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from dmcmc_cli.inference.kernels import sampler_class
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.plan import Epoch, Outlook, Plan

# An accepted move is worth two or three informed ones, which undo each other more often.
ACCEPTED_MOVE_WORTH = 3
# Clusters need about this many sweeps for an effective sample, so they are tried only where single
# sites cost more, in an epoch that was long enough to tell.
CLUSTER_SWEEPS, LEAST_TRIAL_SWEEPS = 5, 64
CLUSTER_MARGIN = 1.5  # in ESS for the cost, since an epoch measures it only roughly
TRIAL_ESS_A_CHAIN = 4  # below which an ESS says only that the chains have not mixed
SETTLED_RATE = 2.0  # A clock is set once its rate is within this factor.
MOST_SPEEDING = 1e3  # in one epoch, so that a burst of instant jumps cannot stall the clock


def with_method(plan: Plan, method: str, moves: Moves) -> Plan:
    """A clock starts with too short a stretch, which is safe, and which an epoch mends."""
    rate = float(moves.most_moves) if sampler_class(method).has_own_clock else 1.0
    return replace(plan, method=method, rates=[rate] * plan.n_flat_rungs)


def _step_cost(method: str, moves: Moves) -> float:
    return sampler_class(method).step_cost(moves.costs)


@dataclass(frozen=True)
class TurnToJumps:
    """From a sampler that wastes its steps on rejections, to an informed one that does not."""

    moves: Moves
    usual: str
    informed: str

    def __call__(self, plan: Plan, epoch: Epoch) -> Plan:
        if plan.method != self.usual or plan.tempered:
            return plan
        worth = ACCEPTED_MOVE_WORTH * epoch.acceptance * _step_cost(self.informed, self.moves)
        if worth >= _step_cost(self.usual, self.moves):
            # The first epoch's acceptance is mostly that of leaving the starts.
            return plan.asking(Outlook.LONGER) if plan.epochs == 1 else plan
        return (
            with_method(plan, self.informed, self.moves)
            .asking(Outlook.AFRESH, next_steps=0, steps_apart=plan.steps_apart * epoch.acceptance)
            .saying(
                "method",
                f"Chose {self.informed}, as {self.usual} accepted only "
                f"{100 * epoch.acceptance:.2g}% of its moves.",
            )
        )


@dataclass(frozen=True)
class TryClusters:
    """While single sites mix slowly, every other epoch gives cluster moves a trial of equal cost.

    Clusters that win are kept for good. Single sites, started where clusters left them, might
    otherwise seem to mix well within the one mode that they cannot leave.
    """

    moves: Moves

    def __call__(self, plan: Plan, epoch: Epoch) -> Plan:
        if plan.tempered:
            return plan
        if plan.is_on_trial:
            return self._judge(plan, epoch)
        if plan.method == "cluster" or epoch.agree:
            return plan
        cost, chains = _step_cost(plan.method, self.moves) * epoch.steps, len(epoch.states)
        sweeps = cost / (_step_cost("cluster", self.moves) * self.moves.n_sites)
        if sweeps < LEAST_TRIAL_SWEEPS or sweeps * chains / CLUSTER_SWEEPS < epoch.ess:
            return plan
        incumbent = {
            "method": plan.method,
            "rates": plan.rates,
            "steps": epoch.steps,
            "steps_apart": plan.steps_apart,
            "positions": epoch.positions(),
            "ess": epoch.ess / chains,
        }
        trial = replace(plan, method="cluster", rates=[plan.cluster_size or self.moves.n_sites])
        steps = math.ceil(sweeps * self.moves.n_sites)
        # If the chains are still apart, the trial itself shows how long clusters keep them so.
        apart = 0.0 if epoch.apart else plan.steps_apart
        return trial.asking(
            Outlook.AFRESH, next_steps=steps, incumbent=incumbent, steps_apart=apart
        )

    def _judge(self, plan: Plan, epoch: Epoch) -> Plan:
        usual, ess = plan.incumbent or {}, epoch.ess / len(epoch.states)
        if ess > max(CLUSTER_MARGIN * usual["ess"], TRIAL_ESS_A_CHAIN):
            return plan.asking(Outlook.LONGER, incumbent=None).saying(
                "method",
                f"Chose cluster moves, as they gave {ess / usual['ess']:,.1f} times the effective "
                f"samples of {usual['method']} for the same work.",
            )
        return plan.asking(
            Outlook.AFRESH,
            incumbent=None,
            method=usual["method"],
            rates=usual["rates"],
            next_steps=2 * usual["steps"],
            steps_apart=usual["steps_apart"],
            restarts=usual["positions"],  # Clusters may have emptied a mode for good.
            cluster_size=tune_clock(plan, epoch).rates[0],
        ).saying("clusters", "Tried cluster moves, which at first did no better than single sites.")


def tune_clock(plan: Plan, epoch: Epoch) -> Plan:
    """Measures how many steps fill a unit of the sampler's own time, at each rung."""
    if not sampler_class(plan.method).has_own_clock:
        return plan
    (steps, elapsed), old = epoch.clocks, np.array(plan.rates)
    rates = np.clip((steps + 1) / np.maximum(elapsed, 1e-300), 1e-100, MOST_SPEEDING * old)
    is_set = (np.abs(np.log(rates / old)) < math.log(SETTLED_RATE)) | (steps == 0)
    return plan.asking(
        Outlook.READY if is_set.all() else Outlook.LONGER, rates=rates.tolist()
    ).saying(
        "clock",
        f"Set the clock of {plan.method}, which takes {old[0]:.3g} steps in a unit of time.",
    )
