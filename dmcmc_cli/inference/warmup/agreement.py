"""The stage that waits for the chains to agree."""

from dataclasses import dataclass, replace

from dmcmc_cli.inference.plan import Epoch, Outlook, Plan

# In the first epochs, the descent from the starts can hide that chains are in different modes.
SCOUTING_EPOCHS = 4


@dataclass(frozen=True)
class AwaitAgreement:
    """Also notes the longest spell apart, which sampling must far outlast, and recalls scouts."""

    chains: int  # that are to sample

    def __call__(self, plan: Plan, epoch: Epoch) -> Plan:
        length = f"{len(epoch.states)} chains, in an epoch of {epoch.steps:,} steps"
        if epoch.agree:
            return plan.saying("agreement", f"Warm-up found agreement among {length}.")
        plan = plan.asking(Outlook.LONGER)
        if epoch.apart:
            plan = replace(plan, steps_apart=max(plan.steps_apart, epoch.steps))
        elif plan.epochs >= SCOUTING_EPOCHS:
            plan = replace(plan, chains=self.chains)
        return plan.saying("agreement", f"Warm-up had not yet found agreement among {length}.")
