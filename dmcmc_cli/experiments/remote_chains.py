"""The chains of one run, on a Dask cluster."""

import threading
import uuid
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

from dmcmc_cli.config import Config
from dmcmc_cli.experiments.cluster import for_workers
from dmcmc_cli.timing import Stopwatch

if TYPE_CHECKING:
    from dmcmc_cli.experiments.draw_store import DrawStore
    from dmcmc_cli.mcmc.simulation import Simulation


class RemoteChains:
    """Advances each chain in a task of its own. Between rounds, the chains are here."""

    def __init__(
        self, client: Any, config: Config, simulation: "Simulation", store: "DrawStore"
    ) -> None:
        self.simulation, self.store, self.token = simulation, store, uuid.uuid4().hex
        self.executor: Executor = client.get_executor(pure=False)
        self.config = client.submit(_identity, for_workers(config), pure=False)  # Sent only once.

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
