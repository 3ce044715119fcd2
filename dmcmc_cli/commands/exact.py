"""`exact`, and the same answer where `sample` can afford it."""

import math
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmcmc_cli.commands.context import Context, Status
from dmcmc_cli.commands.jobs import keeps_states, model_of
from dmcmc_cli.commands.ledger import Ledger
from dmcmc_cli.config import Config
from dmcmc_cli.errors import ModelError, listing
from dmcmc_cli.files.result import Deferred, Result
from dmcmc_cli.inference import tables
from dmcmc_cli.inference.exact import CHEAP, Route, cheap_route, find_route, require_route
from dmcmc_cli.inference.model import ExactAnswer, Model
from dmcmc_cli.timing import Stopwatch

LEAST_DRAWS, MOST_DRAWS = 4000, 40_000
PATIENCE = 0.05  # the share of a time limit that must pass before the pace is judged


class Solved(NamedTuple):
    answer: ExactAnswer
    seconds: float


def run_exact(config: Config, context: Context, model: Model | None = None) -> Result:
    ledger, model = Ledger("exact", config, context), model or model_of(config)
    ledger.introduce(model)
    solved = _solve(require_route(model), ledger, math.inf)
    with ledger.open():
        return finish_exactly(ledger, model, solved)


def exact_if_quick(config: Config, model: Model) -> Result | None:
    with suppress(ModelError):
        return run_exact(config, Context(), model) if find_route(model, CHEAP) else None
    return None


def may_solve(config: Config) -> bool:
    """Whether `sample` is free to choose an exact answer."""
    sampler, run = config.settings.sampler, config.settings.run
    return sampler.method == "auto" and sampler.tempering in ("auto", "off") and not run.is_fixed


def is_cheap(model: Model) -> bool:
    with suppress(ModelError):
        return cheap_route(model) is not None
    return False


def in_place_of_sampling(
    ledger: Ledger, model: Model, budget: float | None = None
) -> Solved | None:
    """Unless it costs too much, or falls short of the precision that was asked for.

    The user's code may fail at a state so unlikely that no chain would ever ask about it.
    """
    run = ledger.config.settings.run
    with suppress(ModelError, TimeoutError):
        if route := find_route(model, budget) if budget else cheap_route(model):
            solved = _solve(route, ledger, run.max_seconds)
            is_precise = solved.answer.estimates.features.mcse.max(initial=0.0) <= run.mcse
            return solved if is_precise and solved.answer.is_sound else None
    return None


def _solve(route: Route, ledger: Ledger, most_seconds: float) -> Solved:
    settings, watch = ledger.config.settings, Stopwatch()

    def show(done: float) -> None:
        whole = watch.working / done
        if watch.working > PATIENCE * most_seconds and whole > most_seconds:
            raise TimeoutError
        ledger.context.show(Status("solving exactly", "", done, whole - watch.working))

    ledger.context.show(Status("solving exactly"))
    each = math.ceil(np.clip(settings.run.ess, LEAST_DRAWS, MOST_DRAWS) / settings.run.chains)
    answer = route.solve(each * settings.run.chains, np.random.default_rng(settings.seed), show)
    return Solved(answer, watch.working)


def finish_exactly(ledger: Ledger, model: Model, solved: Solved) -> Result:
    (found, seconds), chains = solved, ledger.config.settings.run.chains
    report, summary = model.report(found.estimates), tables.exact_summary(model, found)
    keep_states = keeps_states(ledger.config, model)
    made: dict[str, Deferred] = {
        "summary": summary,
        **report.tables,
        "chains": tables.exact_chains(found, chains, seconds),
        "draws": partial(tables.exact_draws, model, found, chains, keep_states),
        "best": partial(tables.best, model, found.best),
    }
    drawn = summary.loc[summary["ess"].notna(), "variable"].tolist()
    facts: dict[str, Any] = {
        "method": found.method,
        "converged": bool(found.is_sound),
        "precision_asked": True,
        "verdict": report.after(_verdict(found, drawn)),
        "decisions": [f"Solved the problem by {found.method}, so no chain was needed."],
        "log_evidence": float(found.log_evidence),
        "log_evidence_mcse": float(found.log_evidence_mcse),
        "best_log_target": float(found.best_log_target),
    }
    return ledger.finish(made, seconds, main_table=report.main_table, **facts | report.facts())


def _verdict(found: ExactAnswer, drawn: list[str]) -> str:
    if not found.is_sound:
        return (
            "Not converged, so do not rely on these estimates: importance sampling could not weigh "
            "some likely models. Use `dmcmc sample`."
        )
    how = "variable elimination" if found.method == "elimination" else "enumeration"
    verdict = f"Exact, by {how}. The log evidence is {found.log_evidence:.6f}."
    if found.log_evidence_mcse:
        verdict = (
            f"Exact, by {how}, with each model weighed by importance sampling. The log evidence "
            f"is {found.log_evidence:.3f} ± {found.log_evidence_mcse:.3f}."
        )
    if drawn:
        verdict += f" Estimated from {len(found.draws[0]):,} independent draws: {listing(drawn)}."
    return verdict
