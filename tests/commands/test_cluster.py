import os
import signal
import socket
import threading
import time
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import ROOT, SMALL_GAUSSIAN, config, python_target
from pandas.testing import assert_frame_equal

import dmcmc_cli as dm
from dmcmc_cli.commands.executors import pools

pytestmark = pytest.mark.usefixtures("never_exact")
MODEL = """
    initial = 0
    def log_target(x): return params["slope"] * x
    def neighbors(x): return (x - 1) % 5, (x + 1) % 5
"""


@pytest.fixture(scope="module")
def client():
    places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **places) as local, Client(local) as made:
        yield made


def on(client, settings):
    return settings | {"run": settings["run"] | {"scheduler": client.scheduler.address}}


def test_a_sweep_gives_the_local_tables_without_a_shared_disk_and_with_a_worker_killed(client):
    settings = config(python_target(MODEL, params={"slope": 0}), "informed", steps=5000)
    settings["sweep"] = {"target.params.slope": [i / 8 for i in range(8)]}
    local, victim = dm.sample(settings), next(iter(client.run(os.getpid).values()))

    def sabotage():
        while not list(Path("out").glob("cell-*")):
            time.sleep(0.01)
        os.remove("model.py")
        os.kill(victim, signal.SIGKILL)

    (thread := threading.Thread(target=sabotage, daemon=True)).start()
    remote = dm.sample(on(client, settings), "out")
    thread.join()
    assert_frame_equal(remote.summary, local.summary)
    assert_frame_equal(dm.load("out").runs["cell-8"].draws, local.runs["cell-8"].draws)


@pytest.mark.parametrize("plain", [True, False])
def test_chains_on_a_cluster_are_the_local_chains(client, plain):
    target = python_target(MODEL, params={"slope": 0.3}) if plain else SMALL_GAUSSIAN
    settings = config(target, "informed", thin=1, steps=3000 if plain else 200_000)
    local, remote = dm.sample(settings), dm.sample(on(client, settings))
    for name in ("summary", "marginals", "draws"):
        assert_frame_equal(remote.table(name), local.table(name))


def test_loci_on_a_cluster_are_the_local_loci(client):
    pd.DataFrame({"locus": ["a", "b"], "panel": [100, 900]}).to_csv("loci.csv", index=False)
    files = {"data": ROOT / "configs/data/locus.z", "ld": ROOT / "configs/data/locus.ld"}
    settings = config(
        {"kind": "fine_mapping", "n": 5000, "loci": "loci.csv", "region": "1:1-1025000"} | files
    )
    local, remote = dm.sample(settings), dm.sample(on(client, settings))
    assert remote.converged
    assert_frame_equal(remote.inclusion, local.inclusion)


def test_an_absent_scheduler_is_refused_before_anything_is_written(monkeypatch):
    monkeypatch.setattr(pools, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(dm.InputError, match="dask scheduler"):
            dm.sample(config(SMALL_GAUSSIAN, scheduler=address), "out")
    assert not Path("out").exists()
