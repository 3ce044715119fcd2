"""A sweep's cells on a cluster. Inputs travel with each task, so workers need no shared disk."""

import tempfile
from concurrent.futures import as_completed
from pathlib import Path

from dmcmc_cli.commands.context import Context, Status
from dmcmc_cli.commands.dispatch import run_one
from dmcmc_cli.commands.executors.pools import Pool
from dmcmc_cli.config import Config
from dmcmc_cli.files.folder import load
from dmcmc_cli.files.result import Result
from dmcmc_cli.files.writing import replacing
from dmcmc_cli.limits import sharing_cores


def run_cells(
    pool: Pool, command: str, cells: dict[str, Config], context: Context
) -> dict[str, Result]:
    """Each cell's folder is written here as soon as its worker sends it."""
    homes = {name: context.out and context.out.absolute() / name for name in cells}
    futures = {
        pool.executor.submit(_run_cell, command, config.for_workers(), homes[name]): name
        for name, config in cells.items()
    }
    results = {}
    for future in as_completed(futures):
        name = futures.pop(future)
        results[name] = _unpacked(future.result(), context.out and context.out / name)
        detail = f"{len(results)} of {len(cells)} cells"
        context.show(Status("on the cluster", detail, len(results) / len(cells)))
    return results


def _run_cell(command: str, config: Config, home: Path | None) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder, sharing_cores(1):
        run_one(command, config, Context(Path(folder), home=home))
        files = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _unpacked(files: dict[str, bytes], out: Path | None) -> Result:
    if out is None:
        with tempfile.TemporaryDirectory() as folder:
            return _unpacked(files, Path(folder)).in_memory()
    for name in sorted(files, key=lambda name: name == "run.json"):  # It vouches for the rest.
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(out / name) as stream:
            stream.write(files[name])
    return load(out)
