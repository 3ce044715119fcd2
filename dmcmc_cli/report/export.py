"""`export`: the draws as a netCDF file for ArviZ."""

import os
import warnings
from collections.abc import Hashable
from pathlib import Path

import numpy as np
import pandas as pd

from dmcmc_cli.errors import InputError, missing_extra
from dmcmc_cli.files.folder import folder_of, load
from dmcmc_cli.files.result import Result
from dmcmc_cli.files.writing import replacing


def export(run: Result | str | os.PathLike[str]) -> Path:
    """Write `posterior.nc` in the run's folder, and return its path.

    ArviZ needs chains of one length, so longer ones are thinned evenly to the shortest. Named
    values become numbers, and a variable's attribute `levels` lists the names in order.
    """
    try:
        import h5netcdf  # noqa: F401
        from arviz_base import from_dict
    except ImportError:
        raise missing_extra("export", "arviz") from None
    run = folder_of(run)
    result, path = load(run), run / "posterior.nc"
    if "draws" not in result.table_names or result.draws.empty:
        inside = "".join(f" Name a run in it, such as {Path(run, n)}." for n in [*result.runs][:1])
        raise InputError(f"{run}: it has no draws to export.{inside}")
    draws, levels = result.draws.sort_values(["chain", "draw"]), {}
    for name in draws.select_dtypes(exclude=["number", "bool"]):
        draws[name], levels[name] = pd.factorize(draws[name].astype(str), sort=True)
    rows = list(draws.groupby("chain").indices.values())
    count = min(map(len, rows))
    kept = [chain[np.arange(count) * len(chain) // count] for chain in rows]
    if "log_target" in draws:  # Rounding error would break its ties, and upset ArviZ's ranks.
        draws = draws.assign(log_target=draws["log_target"].round(9))
    columns = {_in_file(name): column.to_numpy()[kept] for name, column in draws.items()}
    bookkeeping = ("chain", "draw", *("step", "accepted") * ("log_target" in draws))
    posterior = {name: values for name, values in columns.items() if name not in bookkeeping}
    groups = {"posterior": posterior}
    if result.run["command"] == "sample":
        stats = {"lp": posterior["log_target"], "step": columns["step"]}
        groups["sample_stats"] = stats | {
            key: columns[key] for key in ["accepted"] if key in columns
        }
    with warnings.catch_warnings(action="ignore"), replacing(path) as stream:
        tree = from_dict(groups)
        for name, labels in levels.items():
            tree["posterior"][_in_file(name)].attrs["levels"] = list(labels)
        stream.write(tree.to_netcdf(engine="h5netcdf"))
    return path


def _in_file(name: Hashable) -> str:
    """A slash would begin a group."""
    return str(name).replace("/", "∕")
