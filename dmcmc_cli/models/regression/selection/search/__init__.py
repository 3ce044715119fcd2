"""The search for models that no chain would climb to, one predictor at a time.

Many predictors may each be too weak to enter until most of the others are in, and a few may matter
only together. Both are looked for by least squares, and then judged by the model's own posterior.
"""

import math
from collections.abc import Callable, Generator

import numpy as np

from dmcmc_cli.arrays import Array
from dmcmc_cli.inference.findings import Findings, Request
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.models.regression.selection.search.lasso import lasso_supports
from dmcmc_cli.models.regression.selection.search.pruning import Candidate, LeastSquares
from dmcmc_cli.models.regression.selection.search.teams import Teams
from dmcmc_cli.models.regression.selection.working_set import core_including

NEGLIGIBLE = 10.0  # nats below the best model
MOST_JUDGED, MOST_MODES, MOST_TEAM_ROUNDS = 6, 4, 4
LEAST_DISPERSED = 2  # chains. The search may do worse than they do, so it never replaces them all.


def search_models(
    problem: LeastSquares,
    log_target: Callable[[Array], float],
    tuning_at: Callable[[Array], Tuning],
    request: Request,
) -> Generator[None, None, Findings]:
    """`log_target` may be a lower bound. `tuning_at` suits the kernels to the best model."""
    found = yield from _candidates(problem, request)
    judged = {x.tobytes(): (log_target(x), x) for x in map(problem.model_of, found)}
    ranked = sorted(judged.values(), key=lambda pair: -pair[0])
    (highest, best), space = ranked[0], problem.space
    if highest == -math.inf:
        return Findings(starts=list(request.states), sentence="Searched for models, in vain.")
    modes = [x for value, x in ranked[:MOST_MODES] if value > highest - NEGLIGIBLE]
    # A chain can add or drop one predictor unaided, and most often trade one for another.
    leaps = [x != best for x in modes if max((x > best).sum(), (x < best).sum()) > 1]
    tuning = request.tuning | core_including(
        space, request.tuning, np.flatnonzero(np.any(modes, 0))
    )
    tuning |= {
        "best": best[None] > 0,
        "leaps": np.unique(np.vstack([tuning["leaps"], *leaps]), axis=0),
    }
    starts = [best, *request.states[: max(len(request.states) - 1, LEAST_DISPERSED)]]
    tuning["size"] = np.maximum(tuning["size"], best.sum())
    return Findings(
        starts=starts,
        sentence=f"Searched for models, and started a chain at the best, of size {best.sum()}.",
        least_log_evidence=highest,
        tuning=tuning | tuning_at(best),
    )


def _candidates(problem: LeastSquares, request: Request) -> Generator[None, None, list[Candidate]]:
    """The best few under each of the problem's scores."""
    found: list[Candidate] = []
    making_teams = request.map(Teams, [problem], request.rng.spawn(1))  # on another core meanwhile
    for columns, gram in lasso_supports(problem, request.rng, is_thorough=request.is_thorough):
        found += problem.prune(columns, gram)
        yield
    best, (teams,) = max(c for c in found if c.strictness == 1), making_teams
    for _ in range(MOST_TEAM_ROUNDS):
        yield
        joined = [
            np.union1d(best.columns, team).astype(int) for team in teams.against(best.columns)
        ]
        found += [c for columns in joined for c in problem.prune(columns)]
        found += [c for columns in joined for c in problem.as_it_is(columns)]
        if (leader := max(c for c in found if c.strictness == 1)).score < best.score + 1:
            break
        best = leader
    found.sort(reverse=True)
    strict = {
        c.columns: c for c in found if c.strictness == 1 and c.score > best.score - NEGLIGIBLE
    }
    lenient = {c.strictness: c for c in reversed(found) if c.strictness < 1}
    return [*list(strict.values())[:MOST_JUDGED], *lenient.values()]
