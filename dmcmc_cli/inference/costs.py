"""Declared costs, and the pace that follows from them.

Costs are rough nanoseconds. They are declared and never measured, so a seed gives the same run on
any machine. They space out a chain's chores, and choose among kernels that are all correct. No
rule about tempering or stopping reads them.
"""

import math
from typing import NamedTuple

READING_COST = 40.0
SWAP_COST = 100.0
# Moves get this many nanoseconds for each that is spent on a reading, on adding up the features,
# and on changing from one rung of a ladder to the next.
READING_SHARE, FEATURES_SHARE, RUNG_SHARE = 40.0, 20.0, 1.5
NEVER = 2.0**40


class Costs(NamedTuple):
    ratio: float
    apply: float
    changed: float  # to find anew the ratios that one move changes
    restore: float
    features: float
    observe: float = 0.0
    visit: float | None = None  # one site of a scan, where that is cheaper than a ratio
    cluster: float = 0.0  # one site of a cluster, for a model that is `Pairwise`
    multi_flip: float | None = None  # to make many moves at once, and guess every ratio there
    stretch: float = 0.0  # lost by interrupting the moves for a reading
    # A step of the kernels that run beside the sampler, and the moves' share for each of them:
    auxiliary: float = 0.0
    auxiliary_share: float = 8.0
    is_spare: bool = False  # whether they keep to that share even in a tiny space
    reweigh: float = 0.0  # every move after that step, for a sampler that holds weights


class Pace(NamedTuple):
    """Mean steps between one of each of a chain's chores and the next."""

    reading: int
    features: float
    auxiliary: float
    draw: float
    exchange: int

    @classmethod
    def of(
        cls, costs: Costs, step: float, shortest: float, longest: float, thin: int | None
    ) -> Pace:
        """`step` is a step's cost. Readings are from `shortest` to `longest` steps apart."""

        def spacing(cost: float, share: float) -> float:
            return max(min(share * cost / step, longest), shortest)

        chore = costs.auxiliary + costs.reweigh
        auxiliary = spacing(chore, costs.auxiliary_share) if chore else NEVER
        if costs.is_spare:
            auxiliary = max(auxiliary, costs.auxiliary_share * chore / step)
        reading = spacing(READING_COST + costs.observe + costs.stretch, READING_SHARE)
        reading = math.ceil(min(reading, auxiliary))
        if thin:
            reading = round(thin / math.ceil(thin / reading))
        change = costs.restore + 2 * chore + SWAP_COST
        exchange = max(RUNG_SHARE * change / (step + chore / auxiliary), shortest)
        features = spacing(costs.features, FEATURES_SHARE)
        return cls(reading, features, auxiliary, thin or reading, math.ceil(exchange))
