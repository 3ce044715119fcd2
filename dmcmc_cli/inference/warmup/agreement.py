"""The stages that wait for the chains to agree."""

from dataclasses import dataclass, replace

import numpy as np

from dmcmc_cli.inference.plan import Epoch, Outlook, Plan

# In the first epochs, the descent from the starts can hide that chains are in different modes.
SCOUTING_EPOCHS = 4
NEGLIGIBLE = 20.0  # nats


def free_the_trapped(plan: Plan, epoch: Epoch) -> Plan:
    """A chain in a mode that is known to have no weight takes the state of one that is not."""
    if plan.tempered or plan.is_on_trial or not epoch.apart or plan.epochs < SCOUTING_EPOCHS:
        return plan
    is_trapped = epoch.most_log_masses() < plan.least_log_evidence - NEGLIGIBLE
    if is_trapped.all() or not is_trapped.any():
        return plan
    sources = np.arange(len(is_trapped))
    sources[is_trapped] = np.resize(sources[~is_trapped], is_trapped.sum())
    positions = epoch.positions()
    return plan.asking(
        Outlook.AFRESH,
        restarts=[positions[i] for i in sources],
        next_steps=epoch.steps // 2,
        steps_apart=0.0,
    ).saying("trapped", "Moved chains out of modes that have no weight.")


@dataclass(frozen=True)
class AwaitAgreement:
    """Also notes the longest spell apart, which sampling must far outlast, and recalls scouts."""

    chains: int  # that are to sample

    def __call__(self, plan: Plan, epoch: Epoch) -> Plan:
        length = f"{len(epoch.states)} chains, in an epoch of {epoch.steps:,} steps"
        if epoch.agree:
            return plan.saying("agreement", f"Warm-up found agreement among {length}.")
        plan = plan.asking(Outlook.LONGER)
        if epoch.held_apart:
            plan = replace(plan, steps_apart=max(plan.steps_apart, epoch.steps))
        elif not epoch.apart and plan.epochs >= SCOUTING_EPOCHS:
            plan = replace(plan, chains=self.chains)
        return plan.saying("agreement", f"Warm-up had not yet found agreement among {length}.")
