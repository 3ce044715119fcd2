"""How chains move on one model, under one tuning."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dmcmc_cli.arrays import Array
from dmcmc_cli.diagnostics.verdict import Shortfall
from dmcmc_cli.inference.backend import COMPILED, Backend
from dmcmc_cli.inference.costs import Costs
from dmcmc_cli.inference.findings import Search
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.inference.modes.space import SiteSpace
from dmcmc_cli.inference.observer import Estimates
from dmcmc_cli.inference.plan import Stage
from dmcmc_cli.inference.state import State
from dmcmc_cli.inference.walk import Ability

# A mode that holds a probe for under 100 sweeps escapes the search. A run must be this long to
# meet one of 1% twenty times. A large model makes do with so many visits to sites.
RARE_MODE_SWEEPS, RARE_MODE_VISITS = 200_000, 12 * 10**6


@dataclass(frozen=True)
class Assembly:
    """What a model has to hand when it composes one chain's kernel."""

    state: Any
    sampler: Kernel  # a stretch of the method that was chosen
    stride: float  # the stretches between steps of its auxiliary kernels
    is_new: bool  # whether the chain is at its start, and not carried over from an epoch


@dataclass(frozen=True, kw_only=True)
class Moves:
    new_state: Callable[[Array], State]  # at x, with caches that `restore` will fill
    costs: Costs
    n_sites: int
    most_moves: int
    most_changed: int = 0  # the longest list that the walk's `changed` can give
    abilities: frozenset[Ability] = frozenset()
    backend: Backend = COMPILED

    # The chain's whole kernel: the sampler, with whatever must run beside it.
    compose: Callable[[Assembly], Kernel] = lambda assembly: assembly.sampler
    # By method, a sampler to take in place of the usual one, made from that one.
    own_samplers: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    # The method that `auto` begins with, and then those that it may turn to.
    methods: tuple[str, ...] = ("scan", "rejection_free")

    # The stages of warm-up that tune these kernels, and any doubts that a poor tuning leaves.
    stages: Sequence[Stage] = ()
    # These two look for modes, and run only where something is left to `auto`.
    search: Search | None = None
    searching_stages: Sequence[Stage] = ()
    searches_first: bool = True  # or only once chains have stayed apart
    # Whether any search can weigh its modes, and the hottest rung can pass between them. If not,
    # every scout is tempered from where it stands, so that modes which stay apart still show.
    heat_frees: bool = True
    sites: SiteSpace | None = None  # where a reference can be fitted to the modes
    shortfalls: Callable[[Estimates], list[Shortfall]] = lambda estimates: []
    # Whether it may have many modes. With no search, warm-up then sends out more chains.
    rugged: bool = False
    # Site visits, over all chains, within which a run may not yet have met a rare mode.
    least_visits: int = 0
    # log Σ exp(log_target - log_likelihood) over the states that the moves reach, where known.
    log_reference_mass: float | None = None
