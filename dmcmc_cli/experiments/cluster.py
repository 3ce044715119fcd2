"""Work on a Dask cluster. Inputs travel with each task, so workers need no shared disk."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dmcmc_cli.config import Config
from dmcmc_cli.errors import InputError, RunError, missing_extra
from dmcmc_cli.experiments.api import execute
from dmcmc_cli.experiments.context import Context, Status
from dmcmc_cli.files.folder import load
from dmcmc_cli.files.result import Result
from dmcmc_cli.files.writing import replacing

if TYPE_CHECKING:
    pass

CONNECT_SECONDS = 10


@contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise missing_extra("run.scheduler", "dask") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"run.scheduler: there is no Dask scheduler at {address}. Start one with `dask "
            "scheduler`, and its workers with `dask worker ADDRESS`."
        ) from None
    with client:
        try:
            yield client
        except KilledWorker:
            raise RunError(
                "Workers keep dying on one task. Give them more memory, and resume."
            ) from None


def for_workers(config: Config) -> Config:
    """Dask's own threads fill a worker's cores."""
    return config.self_contained().varied({"run.scheduler": None, "run.workers": 1})


def run_cells(
    client: Any, command: str, cells: dict[str, Config], context: Context
) -> dict[str, Result]:
    """Each cell's folder is written here as soon as its worker sends it."""
    executor: Executor = client.get_executor(pure=False)
    futures = {
        executor.submit(_run_cell, command, for_workers(c)): name for name, c in cells.items()
    }
    results = {}
    for future in as_completed(futures):
        name = futures.pop(future)
        results[name] = _unpacked(future.result(), context.out and context.out / name)
        detail = f"{len(results)} of {len(cells)} cells"
        context.show(Status("on the cluster", detail, len(results) / len(cells)))
    return results


def _run_cell(command: str, config: Config) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        execute(command, config, Context(Path(folder)))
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
