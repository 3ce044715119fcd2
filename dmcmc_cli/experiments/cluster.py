"""Work on a Dask cluster. Inputs travel with each task, so workers need no shared disk."""

import tempfile
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dmcmc_cli.config import Config
from dmcmc_cli.errors import InputError, RunError, missing_extra
from dmcmc_cli.experiments.api import execute
from dmcmc_cli.experiments.ledger import Context, Status
from dmcmc_cli.files.folder import load
from dmcmc_cli.files.result import Result
from dmcmc_cli.files.writing import replacing
from dmcmc_cli.timing import Stopwatch

if TYPE_CHECKING:
    from dmcmc_cli.experiments.draw_store import DrawStore
    from dmcmc_cli.mcmc.simulation import Simulation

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


def _for_workers(config: Config) -> Config:
    """Dask's own threads fill a worker's cores."""
    return config.self_contained().varied({"run.scheduler": None, "run.workers": 1})


# Cells of a sweep


def run_cells(
    client: Any, command: str, cells: dict[str, Config], context: Context
) -> dict[str, Result]:
    """Each cell's folder is written here as soon as its worker sends it."""
    executor: Executor = client.get_executor(pure=False)
    futures = {
        executor.submit(_run_cell, command, _for_workers(c)): name for name, c in cells.items()
    }
    results = {}
    for future in as_completed(futures):
        name = futures.pop(future)
        results[name] = _unpacked(future.result(), context.out and context.out / name)
        context.show(
            Status(
                "on the cluster", f"{len(results)} of {len(cells)} cells", len(results) / len(cells)
            )
        )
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


# Chains of one run


class RemoteChains:
    """Advances each chain in a task of its own. Between rounds, the chains are here."""

    def __init__(
        self, client: Any, config: Config, simulation: "Simulation", store: "DrawStore"
    ) -> None:
        self.simulation, self.store, self.token = simulation, store, uuid.uuid4().hex
        self.executor: Executor = client.get_executor(pure=False)
        self.config = client.submit(_identity, _for_workers(config), pure=False)  # Sent only once.

    def __call__(self, steps: int) -> float:
        saved, ensemble = self.simulation.save(), self.simulation.ensemble
        futures = [
            self.executor.submit(
                _advance, self.token, self.config, _Parcel(saved | {"chains": [chain]}), steps
            )
            for chain in saved["chains"]
        ]
        slowest = 0.0
        for index, future in enumerate(futures):
            chain, parts, seconds = future.result().content
            ensemble.reinstate(index, chain)
            for number, frame in parts:
                self.store.keep(index, number, frame.assign(chain=index))
            slowest = max(slowest, seconds)
        return slowest


class _Parcel:
    """Dask would search a bare dict or tuple for tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _identity(value: Any) -> Any:
    return value


_latest_job: dict[str, Any] = {}
_building = threading.Lock()


def _advance(token: str, config: Config, saved: _Parcel, steps: int) -> _Parcel:
    from dmcmc_cli.experiments.sampling import build_job
    from dmcmc_cli.mcmc.simulation import Simulation
    from dmcmc_cli.mcmc.tables import draws

    with _building:
        if token not in _latest_job:
            _latest_job.clear()
            _latest_job[token] = build_job(config)
        job = _latest_job[token]
        simulation = Simulation(job, saved.content)
    parts, watch = [], Stopwatch()

    def spill(index: int, album: Any) -> None:
        parts.append((int(album.pages.spilled), draws(job, index, album)))

    simulation.ensemble.advance_one(steps, spill if simulation.spills else None, 0)
    return _Parcel((simulation.save()["chains"][0], parts, watch.total))
