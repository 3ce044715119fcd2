"""Exact answers, and the choice of a way to one. Costs are declared nanoseconds."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmcmc_cli.diagnostics.estimates import Averages
from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.exact.elimination import LOG_SUM, MEAN, VARIANCE, Elimination
from dmcmc_cli.inference.exact.enumeration import enumerate_states
from dmcmc_cli.inference.exact.ordering import Order, best_order
from dmcmc_cli.inference.factors import Factors, Solution
from dmcmc_cli.inference.model import (
    Enumerable,
    ExactAnswer,
    Factorised,
    Model,
    Solvable,
    impossible,
)
from dmcmc_cli.inference.observer import Estimates
from dmcmc_cli.limits import memory_available

# What `sample` will spend at once; the most that it will, where sampling proves hard; and `exact`.
CHEAP, WORTHWHILE, BEARABLE = 1e9, 16e9, 120e9
# Of elimination. The last is for one frequency of `law_of_sum`.
VARIABLE_COST, FACTOR_COST, ENTRY_COST, WAVE_COST = 2e5, 2e4, 60.0, 8.0
ENTRY_BYTES = 60

Watcher = Callable[[float], None]  # It is told the share of the work that is done.


class Route(NamedTuple):
    cost: float
    solve: Callable[[int, np.random.Generator, Watcher], ExactAnswer]  # with so many draws
    is_complete: bool = True  # whether every observable is then exact, and none left to the draws


def find_route(model: Model, budget: float) -> Route | None:
    routes = [_by_elimination(model, budget), _by_enumeration(model, budget)]
    return min(filter(None, routes), key=lambda r: (not r.is_complete, r.cost), default=None)


def cheap_route(model: Model) -> Route | None:
    """Zeros can wall a chain in, so with them sampling is a last resort."""
    return find_route(model, WORTHWHILE if _has_zeros(model) else CHEAP)


def budget_after(work: float) -> float:
    """Once chains have cost as much as the exact answer would, that is the better bet."""
    return min(CHEAP * 2 ** math.floor(math.log2(max(work / CHEAP, 1))), WORTHWHILE)


def _has_zeros(model: Model) -> bool:
    return isinstance(model, Factorised) and model.factors().has_zeros


def require_route(model: Model) -> Route:
    """However long it takes, for a model within its kind's limit on states."""
    if route := find_route(model, BEARABLE) or _by_enumeration(model, math.inf):
        return route
    if not isinstance(model, Enumerable):
        raise InputError("target: the states of this kind cannot be listed. Use `dmcmc sample`.")
    if model.most_enumerable == 0:
        raise InputError("target: it has continuous unknowns, so use `dmcmc sample`.")
    most, tangled = model.most_enumerable, isinstance(model, Factorised)
    raise InputError(
        f"target: it has at least 2^{model.log_n_states(most) / math.log(2):.4g} states, and exact "
        f"lists at most 2^{math.log2(most):.0f} of this kind. "
        f"{'It is too large or too densely connected for variable elimination. ' * tangled}"
        "Use `dmcmc sample`."
    )


def refuse_if_impossible(model: Model) -> None:
    """Wherever elimination can tell at little cost."""
    if _has_zeros(model) and (route := _by_elimination(model, CHEAP)):
        route.solve(1, np.random.default_rng(0), lambda done: None)


def _by_enumeration(model: Model, budget: float) -> Route | None:
    if not isinstance(model, Enumerable):
        return None
    most = min(budget / model.cost_of_a_state, model.most_enumerable)
    if most < 1 or (log_count := model.log_n_states(most)) > math.log(most) + 1e-9:
        return None
    if (
        log_count == 0 and budget <= WORTHWHILE
    ):  # More likely its moves are at fault, as chains say.
        return None
    count = math.exp(log_count)

    def solve(n_draws: int, rng: np.random.Generator, watch: Watcher) -> ExactAnswer:
        if isinstance(model, Solvable):
            return model.solve(n_draws, rng)
        return enumerate_states(model, n_draws, rng, lambda done: watch(done / count))

    return Route(count * model.cost_of_a_state, solve)


def _by_elimination(model: Model, budget: float) -> Route | None:
    if not isinstance(model, Factorised):
        return None
    factors = model.factors()
    overhead = VARIABLE_COST * len(factors.sizes) + FACTOR_COST * factors.number
    if overhead > budget:
        return None
    sizes = factors.sizes.tolist()
    scopes = [[variable for variable in scope if sizes[variable] > 1] for scope in factors.scopes]
    most = min((budget - overhead) / ENTRY_COST, memory_available() / ENTRY_BYTES)
    if (order := best_order(sizes, scopes, most)) is None:
        return None
    waves = WAVE_COST * order.entries * len(sizes) / 2
    with_counts = factors.wants_counts and waves <= budget
    return Route(
        cost=overhead + ENTRY_COST * order.entries + waves * with_counts,
        solve=partial(_eliminate, model, factors._replace(scopes=scopes), order, with_counts),
        is_complete=with_counts or factors.tells_all,
    )


def _eliminate(
    model: Any,
    factors: Factors,
    order: Order,
    with_counts: bool,
    n_draws: int,
    rng: np.random.Generator,
    watch: Watcher,
) -> ExactAnswer:
    tables = zip(factors.scopes, map(np.squeeze, factors.tables))
    done = Elimination(factors.sizes.tolist(), order.variables, tables, factors.scale)
    if done.whole[LOG_SUM] == -math.inf:
        raise impossible()
    total, marginals = (done.whole[MEAN], done.whole[VARIANCE]), np.concatenate(done.marginals())
    solution = Solution(marginals, total, done.law_of_sum() if with_counts else None)
    features, known = model.read_solution(solution)
    known["log_target"] = factors.scale * total[0], factors.scale**2 * total[1]
    names = ["log_target", *model.readings.observables]
    mean, variance = np.transpose([known.get(name, (np.nan, np.nan)) for name in names])
    dtype = model.readings.blank_snapshot.dtype
    low = factors.low.astype(dtype)
    drawn = model.tabulate(done.draws(n_draws, rng).astype(dtype, copy=False) + low)
    best = done.likeliest().astype(dtype) + low
    return ExactAnswer(
        method="elimination",
        log_evidence=done.whole[LOG_SUM],
        mean=mean,
        variance=variance,
        estimates=Estimates(Averages.exact(features), best[None], np.ones(1)),
        best=best,
        best_log_target=model.log_target(best),
        draws=(drawn.readings, drawn.snapshots),
    )
