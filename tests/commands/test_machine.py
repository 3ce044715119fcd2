"""The machine's limits hold, and its faults heal."""

import os
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from helpers import (
    ROOT,
    SMALL_GAUSSIAN,
    config,
    dmcmc,
    linear_data,
    python_target,
    regression,
    spawn,
    write,
)
from numba.core.codegen import JITCodeLibrary

import dmcmc_cli as dm
from dmcmc_cli import limits
from dmcmc_cli.compiled import cache, entry_points
from dmcmc_cli.config import load_config

DAMAGE = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[:600] + bytes(200) + content[800:],
}


def doubled(x):
    return 2 * x


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_compiled_again(damage, monkeypatch, caplog):
    monkeypatch.setenv("DMCMC_CACHE_DIR", "cache")
    caplog.set_level("INFO")

    def in_a_new_process(x):
        monkeypatch.setattr("dmcmc_cli.compiled.machine_code._compiled", {})
        return entry_points.entry_point(doubled)(x)

    assert in_a_new_process(3) == 6
    (path,) = Path("cache").glob("*/*")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [in_a_new_process(4) for _ in range(2)] == [8, 8]
    assert caplog.text.count("Compiling") == 2


def test_ctrl_c_waits_for_llvm_and_then_ends_the_run(monkeypatch):
    finalize, survived = JITCodeLibrary._finalize_specific, []

    def interrupted(library):
        if not survived:
            signal.raise_signal(signal.SIGTERM)  # A shell may have told us to ignore SIGINT.
            survived.append(True)
        finalize(library)

    monkeypatch.setenv("DMCMC_CACHE_DIR", "cache")
    monkeypatch.setattr(JITCodeLibrary, "_finalize_specific", interrupted)
    monkeypatch.setattr("dmcmc_cli.compiled.machine_code._compiled", {})
    path = write("c.yaml", config(SMALL_GAUSSIAN, "naive", seconds=10))
    assert dmcmc("sample", path, "--out", "out").exit_code == 130
    assert survived and dm.load("out").status == "interrupted"


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("4:memory:/", "memory/memory.limit_in_bytes"),
    ],
)
def test_a_container_s_memory_is_the_limit(line, file, monkeypatch):
    Path("groups", file).parent.mkdir(parents=True)
    Path("groups", file).write_text("2000000000\n")
    Path("groups/memory.max").write_text("max\n")
    monkeypatch.setattr(limits, "CGROUPS", Path("groups"))
    monkeypatch.setattr(limits, "OWN_CGROUPS", Path(write("own", line)))
    monkeypatch.setattr(limits, "_memory_allowed", limits._memory_allowed.__wrapped__)
    outcome = dmcmc("check", write("c.yaml", config({"kind": "ising", "lattice": [2000, 2000]})))
    assert outcome.exit_code == 2 and "the limit here is 1.5 GB" in outcome.stderr


def test_a_limit_on_address_space_holds():
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))

    path = write("c.yaml", config({"kind": "ising", "lattice": [2000, 2000]}))
    process = spawn("check", path, preexec_fn=limit)
    assert "would need about 4.0 GB" in process.communicate()[1] and process.returncode == 2


def test_cores_are_those_that_loky_finds():
    code = "from dmcmc_cli.limits import cores; print(cores())"
    environment = os.environ | {"LOKY_MAX_CPU_COUNT": "1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"1\n"


def test_one_worker_is_one_thread_in_every_command(monkeypatch):
    sizes, usual = [], limits.cores
    monkeypatch.setattr(limits, "_cores_allowed", lambda: 8)
    monkeypatch.setattr(limits, "cores", lambda: sizes.append(usual()) or usual())
    data, run = linear_data(30_000, 12), {"workers": 1}
    dm.exact({"target": regression(data), "run": run})
    dm.vi({"target": regression(data.assign(y=data["y"] > 0), "logistic"), "run": run})
    dm.check(load_config(ROOT / "configs" / "linkage.yaml", ["run.workers=1"]))
    assert len(sizes) > 8 and set(sizes) == {1} and threading.active_count() < 8


def test_a_blas_that_a_model_loads_gets_one_thread():
    model = """
        import scipy.linalg, threadpoolctl
        assert {blas["num_threads"] for blas in threadpoolctl.threadpool_info()} == {1}
        initial = [0.0]
        def log_joint(t): return -t[0] ** 2
    """
    environment = {k: v for k, v in os.environ.items() if k not in limits.THREAD_VARIABLES}
    process = spawn("vi", write("c.yaml", config(python_target(model))), env=environment)
    assert "Converged" in process.communicate()[1]


@pytest.mark.parametrize(("given", "code"), [("4G", 0), ("0.5 GB", 0), ("lots", 2), ("-1", 2)])
def test_the_memory_variable_works_or_is_refused(given, code, monkeypatch):
    monkeypatch.setenv("DMCMC_MEMORY_GB", given)
    assert dmcmc("check", write("c.yaml", config(SMALL_GAUSSIAN))).exit_code == code


def test_a_precision_out_of_all_reach_is_refused():
    outcome = dmcmc("sample", write("c.yaml", config(SMALL_GAUSSIAN, "naive", mcse=1e-200)))
    assert outcome.exit_code == 2 and "run.mcse" in outcome.stderr


ALIASED = f"""
target: {{kind: binary, probabilities: &p {[0.5] * 1000}}}
sweep: {{target.probabilities: [{"*p, " * 99}*p], seed: {list(range(100))}}}
"""


@pytest.mark.parametrize(
    "text", ["target: {kind: permutation, log_weights: {size: 10000}}", ALIASED], ids=len
)
def test_what_is_too_large_is_refused_before_it_is_made(text, monkeypatch):
    import tracemalloc

    monkeypatch.setenv("DMCMC_MEMORY_GB", "0.5")
    tracemalloc.start()
    outcome = dmcmc("sample", write("c.yaml", text))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert outcome.exit_code == 2 and "DMCMC_MEMORY_GB" in outcome.stderr and peak < 2e8


def test_a_cluster_with_no_workers_or_another_dmcmc_is_refused(monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr("dmcmc_cli.commands.executors.pools.CONNECT_SECONDS", 1)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        settings = config(SMALL_GAUSSIAN, steps=100, scheduler=cluster.scheduler_address)
        with pytest.raises(dm.InputError, match="has no workers"):
            dm.sample(settings)
        cluster.scale(1)
        cluster.wait_for_workers(1)
        monkeypatch.setattr(cache, "source_digest", lambda: "other")
        with pytest.raises(dm.InputError, match="Install the same"):
            dm.sample(settings)
