"""`compare` for regressions, which are ranked by their evidence."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.commands.context import Context
from dmcmc_cli.commands.ledger import Ledger
from dmcmc_cli.commands.subruns import finish_group, run_or_reload
from dmcmc_cli.commands.vi import run_vi
from dmcmc_cli.config import Config
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.result import Result
from dmcmc_cli.inference.variational.inference import method_for
from dmcmc_cli.inference.variational.posterior import Posterior
from dmcmc_cli.models.build import build_posterior


def compare_fits(ledger: Ledger, variants: dict[str, Config]) -> Result:
    rows = _shared_rows(ledger, variants)

    def fit(variant: Config, context: Context) -> Result:
        return run_vi(variant, context, build_posterior(variant.settings.target, rows))

    with ledger.open():
        runs = {
            name: run_or_reload(fit, v, ledger.context.within(name)) for name, v in variants.items()
        }
        facts = [run.run for run in runs.values()]
        evidence = np.array([fact["log_evidence"] for fact in facts])
        table = pd.DataFrame(
            {
                "name": list(runs),
                "n": pd.array([fact["n"] for fact in facts], dtype="Int64"),
                "elbo": [fact["elbo"] for fact in facts],
                "log_evidence": evidence,
                "mcse": [fact["log_evidence_mcse"] for fact in facts],
                "log_bayes_factor": evidence - evidence[0],
                "seconds": [fact["seconds"]["inference"] for fact in facts],
            }
        )
        return finish_group(ledger, {"compare": table}, runs, _fit_verdict(table, runs))


def _shared_rows(ledger: Ledger, variants: dict[str, Config]) -> Any:
    """Evidence is the probability of the data, so it compares only for the same outcomes."""
    used, baselines = {}, set()
    for name, variant in variants.items():
        posterior = build_posterior(variant.settings.target)
        if isinstance(posterior, Posterior):  # Every variant is checked first.
            method_for(posterior.has_gradients, variant.settings.vi)
        baselines.add(posterior.baseline)
        if posterior.rows is not None and posterior.outcomes is not None:
            used[name] = posterior.rows, posterior.outcomes
    if len(baselines) > 1:
        raise InputError(
            "compare: a linear model's evidence is known only beside another with the same flat "
            "priors. Give every variant the same `kind` and `intercept`."
        )
    if len(used) < len(variants):
        return None
    shared = reduce(np.intersect1d, (rows for rows, _ in used.values()))
    outcomes = {name: values[:, np.isin(rows, shared)] for name, (rows, values) in used.items()}
    (first, reference), *others = outcomes.items()
    for name, values in others:
        mirrored = np.stack([values[1] - values[0], values[1]])  # with the other event
        if not len(shared) or not any(np.array_equal(reference, v) for v in (values, mirrored)):
            raise InputError(
                f"compare: {name} and {first} do not explain the same outcomes, so their evidence "
                "cannot be compared. Give them the same data and response."
            )
    if any(len(rows) > len(shared) for rows, _ in used.values()):
        ledger.note(
            [f"Every model is fitted to the {len(shared):,} rows that all of them can use."]
        )
    return pd.Series(1.0, shared)


def _fit_verdict(table: pd.DataFrame, runs: dict[str, Result]) -> str:
    ranked = table.sort_values("log_evidence", ascending=False)
    verdict = f"{ranked['name'].iloc[0]} has the highest evidence"
    if len(ranked) > 1:
        lead, error = -ranked["log_evidence"].diff().iloc[1], np.hypot(*ranked["mcse"].iloc[:2])
        verdict += f", by {lead:.3f} ± {error:.3f} nats over {ranked['name'].iloc[1]}"
    is_bound = (table["elbo"] != table["log_evidence"]).any()
    verdict += "." + " The ELBO is only a lower bound, and ranks nothing." * int(is_bound)
    if unsure := [name for name, run in runs.items() if not run.run["converged"]]:
        verdict += f" Not converged: {', '.join(unsure)}."
    return verdict
