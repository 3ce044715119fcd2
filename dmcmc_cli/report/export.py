"""`export`: the draws as a netCDF file for ArviZ."""

import os
import warnings
from pathlib import Path

import numpy as np

from dmcmc_cli.errors import InputError, missing_extra
from dmcmc_cli.files.folder import folder_of, load
from dmcmc_cli.files.result import Result
from dmcmc_cli.files.writing import replacing

_BOOKKEEPING = ("chain", "draw", "step", "accepted")


def export(run: Result | str | os.PathLike[str]) -> Path:
    """Write `posterior.nc` in the run's folder, and return its path.

    ArviZ needs chains of one length, so longer ones are thinned evenly to the shortest.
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
    draws = result.draws.sort_values(["chain", "draw"]).select_dtypes(["number", "bool"])
    rows = list(draws.groupby("chain").indices.values())
    count = min(map(len, rows))
    kept = [chain[np.arange(count) * len(chain) // count] for chain in rows]
    if "log_target" in draws:  # Rounding error would break its ties, and upset ArviZ's ranks.
        draws = draws.assign(log_target=draws["log_target"].round(9))
    # A slash would begin a group in the file.
    columns = {name.replace("/", "∕"): column.to_numpy()[kept] for name, column in draws.items()}
    posterior = {name: values for name, values in columns.items() if name not in _BOOKKEEPING}
    groups = {"posterior": posterior}
    if result.run["command"] == "sample":
        stats = {"lp": posterior["log_target"], "step": columns["step"]}
        groups["sample_stats"] = stats | {
            key: columns[key] for key in ["accepted"] if key in columns
        }
    with warnings.catch_warnings(action="ignore"), replacing(path) as stream:
        stream.write(from_dict(groups).to_netcdf(engine="h5netcdf"))
    return path
