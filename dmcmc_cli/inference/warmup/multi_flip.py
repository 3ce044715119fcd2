"""The stages that size the steps of `multi_flip`, and give it up where it does not pay."""

import math
from dataclasses import dataclass

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.compiled import entry_point
from dmcmc_cli.compiled.saving import parts
from dmcmc_cli.inference.kernels import sampler_class
from dmcmc_cli.inference.kernels.multi_flip import ACCEPTED, CHANGES, TRIES, MultiFlip
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.plan import Epoch, Outlook, Plan
from dmcmc_cli.inference.walk import ValueWalk
from dmcmc_cli.inference.warmup.methods import with_method

FAILURES = 2  # are added to each size's tries, so that a few lucky ones count for little
LEAST_ACCEPTANCE = 0.35  # Larger steps may change more sites, but with long waits between.
MARGIN = 1.2  # by which another size must do better
AUDITED_CHAINS = 4
# Guesses hide a move if it is likely enough to matter, and they make it much less so. In nats:
LIKELY, HIDDEN = -5.0, 4.0


def _tallied(epoch: Epoch) -> tuple[Floats, Floats, Floats]:
    """The sizes, how often each is accepted, and how many sites a step of it changes."""
    samplers = [parts(kernel, MultiFlip)[0] for kernel in epoch.kernels]
    tally = np.sum([sampler.tally for sampler in samplers], axis=0)
    rates = tally / (tally[:, [TRIES]] + FAILURES)
    return samplers[0].sizes, rates[:, ACCEPTED], rates[:, CHANGES]


def tune_size(plan: Plan, epoch: Epoch) -> Plan:
    """To change the most sites a step, which happens near an acceptance of 0.6."""
    sizes, acceptance, changes = _tallied(epoch)
    worth = changes * np.minimum(acceptance / LEAST_ACCEPTANCE, 1.0) ** 2
    best = int((worth * np.where(sizes == plan.size, MARGIN, 1.0))[::-1].argmax())
    rung = len(sizes) - 1 - best  # If none changes anything, the smallest.
    outlook = Outlook.READY if sizes[rung] == plan.size else Outlook.RETUNED
    return plan.asking(outlook, size=float(sizes[rung])).saying(
        "size",
        f"Sized multi_flip to change {changes[rung]:,.1f} variables a step. "
        f"{acceptance[rung]:.0%} of such steps are accepted.",
    )


@dataclass(frozen=True)
class GiveUpMultiFlip:
    """For a sampler of single sites, if that would change more of them for the work, or would
    make moves that the guesses hide."""

    moves: Moves
    single: str

    def __call__(self, plan: Plan, epoch: Epoch) -> Plan:
        if plan.tempered or not plan.size:
            return plan
        walks = epoch.states[:AUDITED_CHAINS]
        ratios = np.zeros((2, len(walks), self.moves.most_moves))
        for walk, exact, guessed in zip(walks, *ratios):
            _audit(walk, exact, guessed)
        exact, guessed = np.minimum(ratios, 0.0)
        ours, theirs = (
            sampler_class(m).step_cost(self.moves.costs) for m in (plan.method, self.single)
        )
        gain = _tallied(epoch)[2].max() / ours * theirs / max(np.exp(exact).mean(), math.ulp(1))
        if ((exact > LIKELY) & (guessed < exact - HIDDEN)).any():
            reason = "the gradient hides some likely moves"
        elif gain < 1:
            reason = "multi_flip changed fewer variables for the same work"
        else:
            return plan.saying("method", "Chose multi_flip, which changes many variables a step.")
        kept = {topic: said for topic, said in plan.decisions.items() if topic != "size"}
        return (
            with_method(plan, self.single, self.moves)
            .asking(Outlook.AFRESH, next_steps=0, steps_apart=0.0, decisions=kept)
            .saying("method", f"Chose {self.single}, as {reason}.")
        )


@entry_point
def _audit(walk: ValueWalk, exact: Floats, guessed: Floats) -> None:
    walk.log_ratios(exact)
    walk.guess_log_ratios(guessed)
