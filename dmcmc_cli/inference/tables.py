"""The tables that every discrete model has."""

from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.diagnostics.estimates import Moments
from dmcmc_cli.inference import tempering
from dmcmc_cli.inference.ensemble import Ensemble
from dmcmc_cli.inference.job import Job
from dmcmc_cli.inference.model import ExactAnswer, Model
from dmcmc_cli.inference.recorder import Draws

QUANTILES = {"low": 0.025, "median": 0.5, "high": 0.975}


def summary(model: Model, moments: Moments) -> pd.DataFrame:
    columns = moments.mean, np.sqrt(moments.variance), moments.mcse, moments.ess, moments.r_hat
    derived = moments.derive(lambda mean, variance: _derived(model, mean, variance))
    return _summary(model, np.column_stack(columns), derived)


def with_quantiles(summary: pd.DataFrame, draws: pd.DataFrame) -> pd.DataFrame:
    """For the rows that the draws hold."""
    draws = draws[draws.columns.intersection(list(summary["variable"]))]
    quantiles = draws.quantile(list(QUANTILES.values())).set_axis(list(QUANTILES)).T
    return summary.join(quantiles, on="variable")[
        [*summary.columns[:3], *QUANTILES, *summary.columns[3:]]
    ]


def exact_summary(model: Model, found: ExactAnswer) -> pd.DataFrame:
    """What is not known exactly is estimated from the independent draws."""
    unknown = np.full(len(found.mean), np.nan)
    rows = found.mean, np.sqrt(found.variance), 0 * found.mean + found.mcse, unknown, unknown
    derived = {n: (v, 0 * v) for n, v in _derived(model, found.mean, found.variance).items()}
    known = _summary(model, np.column_stack(rows), derived)
    if not np.isnan(found.mean + found.variance).any():
        return known
    drawn = summary(model, Moments.of_draws(found.draws[0]))
    drawn.loc[known["mean"].notna(), ["ess", "r_hat"]] = np.nan
    return known.fillna(drawn)


def _derived(model: Model, mean: Floats, variance: Floats) -> dict[str, Any]:
    names = ["log_target", *model.readings.observables]
    with np.errstate(all="ignore"):
        return model.readings.derived(dict(zip(names, mean)), dict(zip(names, variance)))


def _summary(model: Model, rows: Floats, derived: dict[str, Any]) -> pd.DataFrame:
    named = [
        (name, *row) for name, row in zip(model.readings.observables, rows[1:]) if name[0] != "_"
    ]
    named += [
        (name, value, np.nan, mcse, np.nan, np.nan) for name, (value, mcse) in derived.items()
    ]
    named.append(("log_target", *rows[0]))
    return pd.DataFrame(named, columns=["variable", "mean", "sd", "mcse", "ess", "r_hat"])


def draws(job: Job, chain: int, kept: Draws) -> pd.DataFrame:
    used, first = kept.rows.used, kept.rows.spilled * len(kept.moved)
    columns: dict[str, Any] = {
        "chain": np.full(used, chain),
        "draw": np.arange(first, first + used),
        "step": kept.step_numbers[:used],
    }
    if job.run.thin == 1:
        columns["accepted"] = kept.moved[:used]
    snapshots = kept.snapshots[:used] if job.keep_states else None
    return _draws(job.model, columns, kept.values[:used], snapshots)


def exact_draws(model: Model, found: ExactAnswer, chains: int, keep_states: bool) -> pd.DataFrame:
    """They are dealt out to chains, since tools for draws expect some."""
    readings, snapshots = found.draws
    chain, draw = np.divmod(np.arange(len(readings)), len(readings) // chains)
    columns = {"chain": chain, "draw": draw, "step": draw + 1}
    return _draws(model, columns, readings, snapshots if keep_states else None)


def _draws(
    model: Model, columns: dict[str, Any], readings: Floats, snapshots: Array | None
) -> pd.DataFrame:
    in_state = set(model.readings.observables).intersection(model.variables)
    for name, values in zip(["log_target", *model.readings.observables], readings.T):
        if name[0] != "_" and name not in in_state:
            columns[name] = values
    frame = pd.DataFrame(columns)
    if snapshots is None:
        return frame
    states = pd.DataFrame(model.columns(snapshots), copy=True)
    names = [f"x[{name}]" if name in columns else name for name in model.variables]
    return pd.concat([frame, states.set_axis(names, axis=1)], axis=1)


def exact_chains(found: ExactAnswer, chains: int, seconds: float) -> pd.DataFrame:
    steps = len(found.draws[0]) // chains
    return pd.DataFrame(
        {"chain": range(chains), "steps": steps, "acceptance_rate": 1.0, "seconds": seconds}
    )


def chains(ensemble: Ensemble, seconds: float) -> pd.DataFrame:
    clocks = [chain.clock for chain in ensemble.chains]
    table = pd.DataFrame(
        {
            "chain": range(len(clocks)),
            "steps": [clock.steps for clock in clocks],
            "acceptance_rate": [clock.accepted / max(clock.steps, 1) for clock in clocks],
            "seconds": seconds,
        }
    )
    if ensemble.plan.tempered:
        ladders = ensemble.ladders(ensemble.main_ladder)
        table["round_trips"] = [ladder.rounds.round_trips for ladder in ladders]
    return table


def ladder(ensemble: Ensemble) -> pd.DataFrame:
    def rungs(name: str, betas: list[float]) -> pd.DataFrame:
        rates = np.append(1 - tempering.by_pair(ensemble.ladders(name), "rejection"), np.nan)
        columns = {"rung": range(len(betas)), "beta": np.round(betas, 15), "swap_rate": rates}
        return pd.DataFrame(columns).assign(reference=name)

    ladders = ensemble.plan.ladders.items()
    return pd.concat([rungs(name, own["betas"]) for name, own in ladders], ignore_index=True)


def best(model: Model, snapshot: Array) -> pd.DataFrame:
    values = np.asarray(model.columns(snapshot[None]))[0]
    return pd.DataFrame({"variable": model.variables, "value": values})
