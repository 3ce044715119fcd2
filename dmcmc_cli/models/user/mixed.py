"""A user's model in a box, with continuous unknowns beside the discrete ones."""

import math
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

import numpy as np

from dmcmc_cli.arrays import Array
from dmcmc_cli.errors import ModelError
from dmcmc_cli.inference.findings import Findings, Request, Search
from dmcmc_cli.inference.kernels.kernel import Every, InTurn, Kernel
from dmcmc_cli.inference.kernels.scan import Scan
from dmcmc_cli.inference.kernels.slices import CALLS_AN_AXIS, Slices, first_axes, tune_axes
from dmcmc_cli.inference.moves import Assembly, Moves
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.warmup import SCOUTS
from dmcmc_cli.models.box import NEEDED_SHARE
from dmcmc_cli.models.user.compiled import MOST_SPARE_CALLS, CompiledPython

TURNS_A_SWEEP, MOST_SHARE = 4, 8.0  # More turns for the continuous unknowns would be wasted.


class MixedPython(CompiledPython):
    most_enumerable = 0

    def first_tuning(self, starts: Sequence[Array]) -> Tuning:
        """An ordered variable may have several humps at a theta that no search has tried."""
        is_ordered = self.neighborhood.kind == "step" and self.sizes.max() > 2
        return first_axes(len(self.functions.theta)) | (
            {"lines": np.array(True)} if is_ordered else {}
        )

    def moves(self, tuning: Tuning) -> Moves:
        """The wait for a rare mode is limited in calls, and most are not the sampler's."""
        moves = super().moves(tuning)
        others = moves.costs.auxiliary / moves.costs.ratio / Scan.pace(moves, None).auxiliary
        calls = 1 + others * (1 + ("lines" in tuning) / NEEDED_SHARE)
        return replace(moves, least_visits=min(moves.least_visits, round(MOST_SPARE_CALLS / calls)))

    def short_moves(self, tuning: Tuning) -> Moves:
        moves = super().short_moves(tuning)

        def compose(chain: Assembly) -> Kernel:
            slices = Slices.along(tuning["axes"], is_new=chain.is_new)
            return InTurn(moves.compose(chain), Every.of(chain.stride, slices))

        calls = CALLS_AN_AXIS * len(self.functions.theta)
        share = float(np.clip(moves.n_sites / (TURNS_A_SWEEP * calls), 1.0, MOST_SHARE))
        return replace(
            moves,
            compose=compose,
            costs=moves.costs._replace(auxiliary=calls * moves.costs.ratio, auxiliary_share=share),
            stages=[tune_axes],
            sites=None,
            heat_frees=False,
            search=moves.search and partial(_at_the_start, moves.search),
        )

    def fingerprint(self, x: Array) -> list[float]:
        """At a start of 0, the data may drop out."""
        with suppress(ModelError), np.errstate(all="ignore"):
            return self._read(x, self.functions.thetas_near_start(1)[0])
        return super().fingerprint(x)


def _at_the_start(search: Search, request: Request) -> Generator[None, None, Findings]:
    """With theta held at its start, a search finds walls and far states, but cannot weigh them."""
    found = yield from search(request)
    starts = [*request.states, *found.starts]
    starts = list(islice(cycle(starts), max(SCOUTS, len(starts))))  # Each gets its own theta.
    return replace(found, starts=starts, least_log_evidence=-math.inf)
