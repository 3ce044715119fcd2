"""The search for models that no chain would climb to, one predictor at a time.

Many predictors may each be too weak to enter until most of the others are in, and a few may matter
only together. Both are looked for by least squares, and then judged by the model's own posterior.
"""

import math
from collections.abc import Callable, Generator
from itertools import islice

import numpy as np

from dmcmc_cli.arrays import Array
from dmcmc_cli.inference.findings import Findings, Request
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.models.regression.selection.search.lasso import lasso_supports
from dmcmc_cli.models.regression.selection.search.pruning import Candidate, LeastSquares
from dmcmc_cli.models.regression.selection.search.teams import Teams
from dmcmc_cli.models.regression.selection.working_set import core_including

NEGLIGIBLE = 10.0  # nats below the best model
MOST_JUDGED, MOST_TEAM_ROUNDS = 12, 4
LEAST_SYNERGY = 8.0  # nats, by which a team must outdo its members for a chain not to find it
TEAMED_INFLATION = 4.0  # of a coefficient's variance, by the other columns of its model
MOST_PRUNING, LEAST_PRUNINGS = 3e7, 8  # in about the cube of their columns; and in number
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
    modes = [x for value, x in ranked if value > highest - NEGLIGIBLE]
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
    found += _rivals(problem, teams, best)
    found.sort(reverse=True)
    strict = {
        c.columns: c for c in found if c.strictness == 1 and c.score > best.score - NEGLIGIBLE
    }
    lenient = {c.strictness: c for c in reversed(found) if c.strictness < 1}
    return [*list(strict.values())[:MOST_JUDGED], *lenient.values()]


def _rivals(problem: LeastSquares, teams: Teams, best: Candidate) -> list[Candidate]:
    """Models about as good as the best, in which a team takes the place of some of its columns.

    Each is the best that lacks some columns, and barring one more of its own leads to the next
    (Lawler 1972).
    """
    columns = np.array(best.columns, int)
    inflations = np.linalg.pinv(problem.block(columns, columns), hermitian=True).diagonal()
    loners = np.union1d(columns[inflations < TEAMED_INFLATION], problem.always)
    models = dict.fromkeys(tuple(model.tolist()) for model in (columns, loners, problem.always))
    close = [team for model in models for team in teams.against(model, LEAST_SYNERGY)]
    pool = np.unique(np.concatenate([columns, *close]))
    if len(pool) == len(columns):
        return []
    gram = problem.block(pool, pool)
    found: dict[tuple[int, ...], Candidate] = {}
    waiting: list[frozenset[int]] = [frozenset()]
    for barred in islice(waiting, max(int(MOST_PRUNING / (len(pool) + 30) ** 3), LEAST_PRUNINGS)):
        kept = np.flatnonzero(~np.isin(pool, list(barred)))
        rival = problem.prune(pool[kept], gram[np.ix_(kept, kept)])[0]
        if rival.score > best.score - NEGLIGIBLE and rival.columns not in found:
            found[rival.columns] = rival
            teamed_first = sorted(rival.columns, key=lambda column: column in loners)
            waiting += [barred | {column} for column in teamed_first if problem.owners[column] >= 0]
    return list(found.values())
