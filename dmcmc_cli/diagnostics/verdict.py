"""The stopping rule, and its verdict in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.diagnostics.estimates import Moments

MOST_R_HAT = 1.01
MOST_EVIDENCE_MCSE = 0.05
_LONGER = "Run longer: `dmcmc resume` with a larger run.max_seconds, run.steps or run.seconds."
LEAST_ROUND_TRIPS = 200
# By which a known mode may seem to outweigh the whole, since its weight is only an estimate.
CONTRADICTION_NATS = 7.0
_MIX = (
    "If a longer run does not help, the chains sit in different modes: use sampler.tempering: "
    "auto, or a wider neighborhood."
)
_MIX_UNDER_AUTO = (
    "If a longer run does not help, the chains sit in modes that they cannot pass between: give "
    "the model moves that do, or weaken its constraints."
)
_MORE_RUNGS = "If a longer run does not help, give sampler.tempering more temperatures, or auto."
APART_R_HAT = 1.1  # above which chains are in different places, and not merely short


class Shortfall(NamedTuple):
    symptom: str
    factor: float = 2.0  # by which the run must grow, at a guess
    remedy: str = _LONGER
    hopeless: bool = False


CANNOT_MOVE = Shortfall(
    "the chain cannot move, because every neighbour of its state is impossible",
    remedy="Widen the neighborhood, or start elsewhere.",
    hopeless=True,
)
NOWHERE_POSSIBLE = Shortfall(
    "a chain never found a state of positive probability",
    remedy="Check that the zeros and the evidence leave one, and give it as run.initial.",
    hopeless=True,
)
NEVER_MOVED = Shortfall(
    "no move was accepted, although likely ones exist",
    remedy="Use the barker balancing function, or another sampler.method.",
)
UNFINISHED_WARMUP = Shortfall("the budget ended warm-up before it was finished")


def walled_in(symptom: str) -> Shortfall:
    remedy = (
        "Other states may lie beyond. If those variables are fixed, give each an equal low and "
        "high. If not, give the model `neighbors` that keep its constraints, or make them finite "
        "penalties."
    )
    return Shortfall(symptom, remedy=remedy, hopeless=True)


@dataclass
class Verdict:
    is_auto: bool = False  # whether tempering was left to `auto`, so that it is no remedy
    shortfalls: list[Shortfall] = field(default_factory=list)
    achieved: list[str] = field(default_factory=list)

    @property
    def converged(self) -> bool:
        return not self.shortfalls

    @property
    def hopeless(self) -> bool:
        return any(shortfall.hopeless for shortfall in self.shortfalls)

    @property
    def factor(self) -> float:
        return max((shortfall.factor for shortfall in self.shortfalls), default=1.0)

    def __str__(self) -> str:
        if self.converged:
            return f"Converged: {'; '.join(self.achieved)}."
        symptoms = "; ".join(shortfall.symptom for shortfall in self.shortfalls)
        remedies = " ".join(dict.fromkeys(shortfall.remedy for shortfall in self.shortfalls))
        return f"Not converged, so do not rely on these estimates yet: {symptoms}. {remedies}"

    @property
    def _mix(self) -> str:
        return _MIX_UNDER_AUTO if self.is_auto else _MIX

    def weigh_moments(self, moments: Moments, names: Sequence[str], least_ess: float) -> None:
        rows = [i for i, name in enumerate(names) if moments.varies[i] and name[0] != "_"]
        if moments.readings < 16 or np.isnan(moments.ess[rows]).any():
            self.shortfalls.append(Shortfall("there are too few draws to judge", 4.0))
            return
        if not rows:
            self.achieved.append("no summary variable varies")
            return
        for row in rows:
            if moments.stuck_somewhere[row]:
                symptom = f"{names[row]} never changes in some chains, and differs in others"
                self.shortfalls.append(Shortfall(symptom, remedy=self._mix))
                break
        self._weigh_r_hat(*max((moments.r_hat[row], names[row]) for row in rows))
        ess, name = min((moments.ess[row], names[row]) for row in rows)
        self.achieved.append(f"ESS at least {ess:,.0f}")
        if ess < least_ess:
            symptom = f"{name} has an ESS of {ess:,.0f}, short of {least_ess:,.0f}"
            self.shortfalls.append(Shortfall(symptom, least_ess / ess))

    def _weigh_r_hat(self, r_hat: float, name: str) -> None:
        self.achieved.append(f"R-hat at most {r_hat:.3f}")
        if r_hat > MOST_R_HAT:
            symptom = f"the chains disagree about {name} (R-hat {r_hat:.3f}, above {MOST_R_HAT})"
            self.shortfalls.append(
                Shortfall(symptom, 1.5, self._mix if r_hat > APART_R_HAT else _LONGER)
            )

    def weigh_time_apart(self, share: float, most: float) -> None:
        """A mode that held a chain through warm-up may never be entered again, and then no
        other test can see it. Its probability is at most about that stay's `share` of the run."""
        if share > most:
            symptom = "the run is too short to weigh the states that kept chains apart in warm-up"
            self.shortfalls.append(Shortfall(symptom, share / most))

    def weigh_round_trips(self, count: int) -> None:
        """Until many replicas have crossed the ladder, neither the weights of modes nor the
        evidence can be trusted, however small their errors look."""
        if count < LEAST_ROUND_TRIPS:
            symptom = (
                f"replicas made {count} round trips of the ladder, short of {LEAST_ROUND_TRIPS}"
            )
            remedy = _LONGER if self.is_auto else _MORE_RUNGS
            self.shortfalls.append(Shortfall(symptom, LEAST_ROUND_TRIPS / max(count, 1), remedy))

    def weigh_known_mass(self, known: float, most: float) -> None:
        """The logs of the weight of a mode that a search found, and of all that the chains saw."""
        if known > most + CONTRADICTION_NATS:
            symptom = (
                f"a known mode outweighs all that the chains visit, by {known - most:,.0f} nats"
            )
            self.shortfalls.append(Shortfall(symptom, remedy=self._mix))

    def weigh_error(self, what: str, errors: Floats, most: float) -> None:
        if not len(errors):
            return
        error = float(errors.max())
        if np.isnan(error):
            self.shortfalls.append(Shortfall(f"the standard error of {what} is still unknown", 4.0))
        elif error > most:
            symptom = f"the standard error of {what} is up to {error:.2g}, above {most:g}"
            self.shortfalls.append(Shortfall(symptom, (error / most) ** 2))
        else:
            self.achieved.append(f"standard error of {what} at most {error:.2g}")
