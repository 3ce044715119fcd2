"""A sweep: one run for each combination of values, with their tables stacked."""

import json
import math
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import pandas as pd

from dmcmc_cli.commands.context import Context
from dmcmc_cli.commands.dispatch import run_one
from dmcmc_cli.commands.executors.cells import run_cells
from dmcmc_cli.commands.executors.pools import Pool, dask_pool
from dmcmc_cli.commands.ledger import Ledger
from dmcmc_cli.commands.subruns import finish_group, finished, run_or_reload
from dmcmc_cli.config import Config
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.result import Result
from dmcmc_cli.files.source import Source
from dmcmc_cli.limits import cores, thread_pool
from dmcmc_cli.models import BULKY_TABLES
from dmcmc_cli.models.build import build_posterior
from dmcmc_cli.schema import loose

MOST_CELLS = 10_000


class Cell(NamedTuple):
    name: str
    values: dict[str, Any]
    config: Config


def cells_of(config: Config, *, shares_seed: bool = False) -> list[Cell]:
    sweep = config.settings.sweep or {}
    if (count := math.prod(map(len, sweep.values()))) > MOST_CELLS:
        raise InputError(
            f"sweep: it has {count:,} cells, and the limit is {MOST_CELLS:,}. Split it."
        )
    config.require_room_for_variants(count, "sweep")
    base, cells = config.varied({"sweep": None}), []
    seeds = [config.settings.seed] * count if shares_seed else config.seeds(count)
    for number, (seed, values) in enumerate(zip(seeds, product(*sweep.values())), 1):
        name, overrides = f"cell-{number:0{len(str(count))}}", dict(zip(sweep, values))
        cells.append(Cell(name, overrides, base.varied({"seed": seed} | overrides, name)))
    return cells


def run_sweep(command: str, config: Config, context: Context) -> Result:
    ledger = Ledger(command, config, context)
    cells = cells_of(config, shares_seed=command == "cv")  # The seed deals the folds.
    for cell in cells:  # Every cell's inputs are checked before any runs.
        _check_inputs(command, cell.config)
    with dask_pool(config.settings.run.scheduler) as cluster, ledger.open():
        results = (
            _on_cluster(cluster, command, cells, context)
            if cluster
            else _run_cells(command, cells, ledger)
        )
        runs = dict(zip((cell.name for cell in cells), results))
        main = next(iter(runs.values())).run["main_table"]
        names = dict.fromkeys([main, *(name for run in runs.values() for name in run.table_names)])
        tables = {
            name: partial(_stacked, name, cells, runs) for name in names if name not in BULKY_TABLES
        }
        unsure = [name for name, run in runs.items() if not run.run["converged"]]
        verdict = f"All {len(cells)} cells converged."
        if unsure:
            verdict = f"Not converged in {len(unsure)} of {len(cells)} cells. In {unsure[0]}: "
            verdict += runs[unsure[0]].run["verdict"]
        ledger.run["sweep"] = list(cells[0].values)
        return finish_group(ledger, tables, runs, verdict)


def _check_inputs(command: str, config: Config) -> None:
    from dmcmc_cli.commands.compare import compares_fits, variants_of

    if command == "compare":
        for variant in variants_of(config).values():
            _check_inputs("vi" if compares_fits(config) else "sample", variant)
    elif command == "cv":
        from dmcmc_cli.commands.cv import design_for_cv

        design_for_cv(config)
    elif command == "vi":
        build_posterior(config.settings.target)
    elif not config.settings.target.has_parts:
        from dmcmc_cli.commands.exact import is_cheap, may_solve
        from dmcmc_cli.commands.jobs import build_job, model_of

        if not (is_cheap(model := model_of(config)) and may_solve(config)):
            build_job(config, model)


def _run_cells(command: str, cells: list[Cell], ledger: Ledger) -> Iterator[Result]:
    """Cells share the cores only where one alone would leave some idle, and none is timed."""
    runs, context = [cell.config.settings.run for cell in cells], ledger.context
    may_share = command == "sample" and not any(run.seconds for run in runs)
    at_once = cores() // max(run.chains for run in runs) if may_share else 1

    def run_cell(cell: Cell) -> Result:
        if context.stop.is_set():
            raise KeyboardInterrupt
        inner = context.within(cell.name)
        return run_or_reload(partial(run_one, command), cell.config, inner)

    if at_once < 2:
        yield from map(run_cell, cells)
        return
    with context.deferring_interrupts(), thread_pool(at_once) as pool:
        results = list(pool.map(run_cell, cells))
    yield from results


def _on_cluster(
    cluster: Pool, command: str, cells: list[Cell], context: Context
) -> Iterator[Result]:
    done = {cell.name: finished(cell.config, context.within(cell.name)) for cell in cells}
    fresh = run_cells(
        cluster, command, {c.name: c.config for c in cells if not done[c.name]}, context
    )
    return (done[cell.name] or fresh[cell.name] for cell in cells)


def _stacked(name: str, cells: list[Cell], runs: dict[str, Result]) -> pd.DataFrame:
    having = [cell for cell in cells if name in runs[cell.name].table_names]
    return pd.concat([_with_values(runs[c.name].table(name), c) for c in having], ignore_index=True)


def _with_values(table: pd.DataFrame, cell: Cell) -> pd.DataFrame:
    def shown(value: Any) -> Any:
        value = value.name if isinstance(value, Source) else loose(value)
        return json.dumps(value, default=str) if isinstance(value, list | dict) else value

    keys = pd.DataFrame({key: shown(value) for key, value in cell.values.items()}, table.index)
    return pd.concat([keys, table], axis=1)
