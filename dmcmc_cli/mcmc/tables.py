"""The tables that every discrete target has."""

from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.diagnostics.estimates import Moments
from dmcmc_cli.mcmc import tempering
from dmcmc_cli.mcmc.ensemble import Ensemble
from dmcmc_cli.mcmc.logbook import Album
from dmcmc_cli.mcmc.plan import Job
from dmcmc_cli.mcmc.target import Enumeration, Target


def summary(target: Target, moments: Moments) -> pd.DataFrame:
    columns = moments.mean, np.sqrt(moments.variance), moments.mcse, moments.ess, moments.r_hat
    derived = moments.derive(lambda mean, variance: _derived(target, mean, variance))
    return _summary(target, np.column_stack(columns), derived)


def exact_summary(target: Target, found: Enumeration) -> pd.DataFrame:
    rows = [(m, sd, 0.0, np.nan, np.nan) for m, sd in zip(found.mean, np.sqrt(found.variance))]
    derived = _derived(target, found.mean, found.variance)
    return _summary(target, np.array(rows), {name: (v, 0.0) for name, v in derived.items()})


def _derived(target: Target, mean: Floats, variance: Floats) -> dict[str, Any]:
    names = ["log_target", *target.observables]
    with np.errstate(all="ignore"):
        return target.derived(dict(zip(names, mean)), dict(zip(names, variance)))


def _summary(target: Target, rows: Floats, derived: dict[str, Any]) -> pd.DataFrame:
    named = [(name, *row) for name, row in zip(target.observables, rows[1:]) if name[0] != "_"]
    named += [
        (name, value, np.nan, mcse, np.nan, np.nan) for name, (value, mcse) in derived.items()
    ]
    named.append(("log_target", *rows[0]))
    return pd.DataFrame(named, columns=["variable", "mean", "sd", "mcse", "ess", "r_hat"])


def draws(job: Job, chain: int, album: Album) -> pd.DataFrame:
    target, used = job.target, album.pages.used
    first = album.pages.spilled * len(album.moved)
    columns: dict[str, Any] = {
        "chain": np.full(used, chain),
        "draw": np.arange(first, first + used),
        "step": album.step_numbers[:used],
    }
    if job.run.thin == 1:
        columns["accepted"] = album.moved[:used]
    in_state = set(target.observables).intersection(target.state_names)
    for name, values in zip(["log_target", *target.observables], album.values[:used].T):
        if name[0] != "_" and name not in in_state:
            columns[name] = values
    frame = pd.DataFrame(columns)
    if not job.keep_states:
        return frame
    states = pd.DataFrame(target.state_columns(album.portraits[:used]), copy=True)
    names = [f"x[{name}]" if name in columns else name for name in target.state_names]
    return pd.concat([frame, states.set_axis(names, axis=1)], axis=1)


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
        table["round_trips"] = [chain.ladder.rounds.round_trips for chain in ensemble.chains]
    return table


def ladder(ensemble: Ensemble) -> pd.DataFrame:
    rejection = tempering.rejection_rates([chain.ladder for chain in ensemble.chains])
    betas = np.round(ensemble.plan.betas, 15)
    acceptance = np.append(1 - rejection, np.nan)
    return pd.DataFrame({"rung": range(len(betas)), "beta": betas, "swap_rate": acceptance})


def best(target: Target, portrait: Array) -> pd.DataFrame:
    values = np.asarray(target.state_columns(portrait[None]))[0]
    return pd.DataFrame({"variable": target.state_names, "value": values})
