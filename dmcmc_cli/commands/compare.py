"""`compare`: samplers at an equal budget, or regressions by their evidence."""

import re
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.commands.compare_fits import compare_fits
from dmcmc_cli.commands.context import Context
from dmcmc_cli.commands.ledger import Ledger
from dmcmc_cli.commands.subruns import finish_group, run_or_reload
from dmcmc_cli.config import Config
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.result import Result
from dmcmc_cli.inference.model import Model, RunsUserCode
from dmcmc_cli.models import KINDS

DEFAULT_SECONDS = 2.0
DEFAULT_VARIANTS: list[dict[str, Any]] = [
    {"name": "naive", "sampler": {"method": "naive"}},
    {"name": "sqrt", "sampler": {"method": "informed", "balancing": "sqrt"}},
    {"name": "barker", "sampler": {"method": "informed", "balancing": "barker"}},
    {"name": "auto", "sampler": {"method": "auto"}},
]
# A table may leave out its rows below this probability, so an absent row counts as that much.
LEAST_LISTED = 0.01
DOUBTFUL = 0.05


def variants_of(config: Config) -> dict[str, Config]:
    variants: dict[str, Config] = {}
    config.require_room_for_variants(len(config.settings.compare or DEFAULT_VARIANTS), "compare")
    for number, variant in enumerate(config.settings.compare or DEFAULT_VARIANTS):
        name = str(variant.get("name") or "")
        if not re.fullmatch(r"[^./\\\0][^/\\\0]{0,99}", name) or re.fullmatch(
            r"(?i)(run\.json|config\.yaml|report\.html|compare\.(csv|parquet)|input\..*)", name
        ):
            raise InputError(
                f"compare.{number}.name: give a name that can be a folder's, with no slash."
            )
        if name.casefold() in map(str.casefold, variants):
            raise InputError(f"compare.{number}.name: {name!r} is used twice. Rename one.")
        overrides = {key: value for key, value in variant.items() if key != "name"}
        variants[name] = config.varied({"compare": None}).varied(overrides, name)
    return variants


def compares_fits(config: Config) -> bool:
    changed = {
        key.partition(".")[0] for variant in config.settings.compare or () for key in variant
    }
    kind = KINDS[config.settings.target.kind]
    return "vi" in changed or bool(kind.family and kind.posterior and "target" in changed)


def run_compare(config: Config, context: Context) -> Result:
    ledger, variants = Ledger("compare", config, context), variants_of(config)
    return (compare_fits if compares_fits(config) else _compare_samplers)(ledger, variants)


def _compare_samplers(ledger: Ledger, variants: dict[str, Config]) -> Result:
    from dmcmc_cli.commands.exact import exact_if_quick
    from dmcmc_cli.commands.jobs import build_job, model_of
    from dmcmc_cli.commands.sample import run_sample

    exact: dict[str, Result | None] = {}
    latest: dict[str, Model] = {}

    def model_for(variant: Config) -> Model:
        """Most variants share one, which may be slow to build, and large. A user's own is built
        anew, since what one sampler left in its caches would speed up the next."""
        key = f"{_target_key(variant)} {variant.settings.neighborhood}"
        if key not in latest or isinstance(latest[key], RunsUserCode):
            latest.clear()
            latest[key] = model_of(variant)
        return latest[key]

    def run_variant(variant: Config, context: Context) -> Result:
        return run_sample(variant, context, model_for(variant), must_sample=True)

    for name, variant in variants.items():
        run = variant.settings.run
        if not run.is_fixed and not {"mcse", "ess", "max_seconds"} & _changed_keys(run):
            variants[name] = variant.varied({"run.seconds": DEFAULT_SECONDS})
        model = model_for(variant)
        build_job(variant, model)  # Every variant is checked before any runs.
        if (key := _target_key(variant)) not in exact:
            exact[key] = exact_if_quick(variant, model)
    with ledger.open():
        runs = {
            name: run_or_reload(run_variant, v, ledger.context.within(name))
            for name, v in variants.items()
        }
        rows = [
            _sampler_row(name, run, exact[_target_key(variants[name])])
            for name, run in runs.items()
        ]
        table = pd.DataFrame(rows)
        table.insert(5, "speedup", table["ess_per_second"] / table["ess_per_second"].iloc[0])
        return finish_group(ledger, {"compare": table}, runs, _sampler_verdict(table))


def _changed_keys(section: Any) -> set[str]:
    fields = type(section).model_fields
    return {key for key in section.model_fields_set if getattr(section, key) != fields[key].default}


def _target_key(config: Config) -> str:
    return repr(config.as_plain(lambda _, source: source.path or id(source.frame))["target"])


def _sampler_row(name: str, run: Result, exact: Result | None) -> dict[str, Any]:
    chains, seconds = run.chains, run.run["seconds"]["sampling"]
    ess, steps = _least_ess(run), chains["steps"].sum()
    row = {
        "name": name,
        "acceptance_rate": chains["acceptance_rate"].mean(),
        "steps_per_second": steps / seconds,
        "ess_per_step": ess / steps,
        "ess_per_second": ess / seconds,
        "converged": run.run["converged"],
    }
    return row | ({"max_error": _max_error(run, exact)} if exact else {})


def _least_ess(run: Result) -> float:
    """Where the answer is a table of probabilities, those in doubt count too: each is worth as many
    independent draws as would give its error. A model's size can mix while its members do not."""
    table, sizes = run.table(), [run.summary["ess"]]
    if {"probability", "mcse"} <= set(table):
        doubtful = table[table["probability"].between(DOUBTFUL, 1 - DOUBTFUL)]
        chances = doubtful["probability"]
        sizes.append(chances * (1 - chances) / doubtful["mcse"] ** 2)
    return float(pd.concat(sizes).min())


def _max_error(run: Result, exact: Result) -> float:
    """In the kind's first table, whose rows are named by the columns before `probability`."""
    name = KINDS[run.run["kind"]].tables[0]
    if name not in run.table_names or name not in exact.table_names:
        return np.nan
    keys = list(run.table(name).loc[:, :"probability"].columns[:-1])
    ours, truth = (r.table(name).set_index(keys)["probability"] for r in (run, exact))
    return float(ours.sub(truth, fill_value=min(LEAST_LISTED, truth.min())).abs().max())


def _sampler_verdict(table: pd.DataFrame) -> str:
    trusted = table[table["converged"]] if table["converged"].any() else table
    if trusted["ess_per_second"].isna().all():
        return "No sampler has a measurable ESS, so none can be called faster."
    best, first = trusted.nlargest(1, "ess_per_second").iloc[0], table["name"].iloc[0]
    times = f"{best['speedup']:{',.0f' if best['speedup'] >= 100 else '.3g'}}"
    lead = "" if best["name"] == first else f", {times} times those of {first}"
    verdict = f"{best['name']} gives the most effective samples a second{lead}."
    if slower := table.loc[table["speedup"] < 1, "name"].tolist():
        verdict += f" Slower than {first}: {', '.join(slower)}."
    if unsure := table.loc[~table["converged"], "name"].tolist():
        verdict += f" Not converged in this budget, so their ESS is rough: {', '.join(unsure)}."
    return verdict
