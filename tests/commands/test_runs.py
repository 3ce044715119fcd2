import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    SMALL_GAUSSIAN,
    config,
    dmcmc,
    linear_data,
    printed_table,
    python_target,
    regression,
    spawn,
    write,
)
from pandas.testing import assert_frame_equal

import dmcmc_cli as dm
from dmcmc_cli.commands import sample as sampling
from dmcmc_cli.commands.executors import chains
from dmcmc_cli.files.folder import Folder
from dmcmc_cli.inference import job

pytestmark = pytest.mark.usefixtures("never_exact")
TWO_MODES = """
    initial = 0
    def log_target(x): return 8.0 * abs(x) + 0.1 * x
    def neighbors(x): return [y for y in (x - 1, x + 1) if abs(y) <= 5]
"""


def some_target(kind):
    if kind == "python":
        return python_target(TWO_MODES.replace("8.0", "0.2"))
    return SMALL_GAUSSIAN if kind == "gaussian" else regression(linear_data(p=300))


def assert_same_tables(first, second):
    assert first.table_names == second.table_names
    for name in first.table_names:
        a, b = (r.table(name).drop(columns="seconds", errors="ignore") for r in (first, second))
        assert_frame_equal(a, b, check_dtype=False, check_exact=True)


@pytest.mark.parametrize("kind", ["gaussian", "python", "selection"])
def test_tables_depend_on_the_seed_alone(kind, monkeypatch):
    target, method = some_target(kind), None if kind == "selection" else "informed"
    one = dm.sample(config(target, method, workers=1))
    monkeypatch.setattr(chains, "THREAD_SECONDS", 0.0003)
    assert_same_tables(one, dm.sample(config(target, method, workers=2)))
    assert one.draws.groupby("chain")["log_target"].mean().nunique() == 4


@pytest.mark.parametrize("kind", ["gaussian", "python", "selection"])
@pytest.mark.parametrize("thin", [None, 1])
def test_an_extended_run_is_the_longer_run(kind, thin, monkeypatch):
    monkeypatch.setattr(job, "SPILL_BYTES", 9000)
    target, method = some_target(kind), None if kind == "selection" else "informed"
    dm.sample(config(target, method, steps=1000, thin=thin), "out")
    dm.resume("out", ["run.steps=2000"])
    assert_same_tables(dm.load("out"), dm.sample(config(target, method, steps=2000, thin=thin)))


@pytest.mark.parametrize("table_format", ["csv", "parquet"])
def test_a_folder_reads_back_whole_and_repeats_itself(table_format):
    data = linear_data().rename(
        columns={"x0": "=1+1", "x1": "'-a", "x2": 'a,"b"', "x3": "NA", "x4": "step"}
    )
    result = dm.sample({"target": regression(data), "output": {"format": table_format}}, "out")
    assert_same_tables(result, dm.load("out"))
    assert_same_tables(result, dm.sample("out/config.yaml"))
    if table_format == "csv":
        assert "'=1+1" in Path("out/inclusion.csv").read_text()
        assert ",'=1+1," in Path("out/draws.csv").read_text()


def test_a_full_trajectory_begins_at_its_start_and_marks_its_moves(monkeypatch):
    monkeypatch.setattr(job, "SPILL_BYTES", 9000)
    settings = config(SMALL_GAUSSIAN, "informed", chains=1, steps=3000, warmup=0, thin=1, initial=5)
    result = dm.sample(settings | {"output": {"format": "parquet"}}, "out")
    draws = result.draws
    assert list(draws["step"]) == list(draws["draw"]) == list(range(3001))
    assert draws["x"][0] == 5
    assert (draws["accepted"][1:] == (draws["x"].diff()[1:] != 0)).all()
    assert result.summary["mean"][0] == pytest.approx(draws["x"].mean())


def test_by_default_a_long_run_keeps_few_draws_and_a_small_checkpoint():
    short, long = (
        dm.sample(config(SMALL_GAUSSIAN, "informed", steps=n), str(n)) for n in (10**4, 10**6)
    )
    assert 5000 <= long.draws.groupby("chain").size().max() <= 10_001
    sizes = [Folder(result.folder).checkpoint.stat().st_size for result in (short, long)]
    assert sizes[1] < 1.01 * sizes[0]


def test_two_standard_errors_cover_the_truth_19_times_in_20():
    exact, hits = dm.exact({"target": SMALL_GAUSSIAN}), []
    likely = exact.marginals["probability"] > 0.01
    for seed in range(100):
        result = dm.sample(config(SMALL_GAUSSIAN, "informed", seed))
        errors = (result.marginals["probability"] - exact.marginals["probability"]).abs()
        hits.append((errors <= 2 * result.marginals["mcse"])[likely].mean())
    assert abs(np.mean(hits) - 0.954) < 4.5 * np.std(hits) / 10


def test_a_value_never_visited_has_an_error_bar():
    marginals = dm.sample(config(SMALL_GAUSSIAN | {"high": 40}, "informed")).marginals
    assert (marginals["probability"] == 0).any()
    assert (marginals["mcse"] > 0).all()


def test_chains_in_different_modes_exit_3_with_tables_but_a_fixed_budget_exits_0():
    path = write("c.yaml", config(python_target(TWO_MODES), "informed", chains=8, max_seconds=0.5))
    outcome = dmcmc("sample", path, "--out", "out")
    assert outcome.exit_code == 3
    assert "x" in set(printed_table(outcome)["variable"])
    fixed = dmcmc("sample", path, "--set", "run.steps=500", "--set", "run.warmup=50")
    assert fixed.exit_code == 0
    assert "Not converged" in fixed.stderr and "different modes" in fixed.stderr


def test_a_folder_that_holds_anything_is_never_overwritten():
    Path("out").mkdir()
    write("out/notes.txt", "mine")
    with pytest.raises(dm.InputError, match="never overwritten"):
        dm.sample({"target": SMALL_GAUSSIAN}, "out")
    assert os.listdir("out") == ["notes.txt"]


def test_resume_refuses_changed_data_a_changed_model_and_a_busy_folder():
    linear_data().to_csv("d.csv", index=False)
    dm.sample(config(regression("d.csv"), steps=100), "out")
    with pytest.raises(dm.InputError, match="it is a total"):
        dm.resume("out", ["run.steps=50"])
    with pytest.raises(dm.InputError, match="cannot change"):
        dm.resume("out", ["target.prior.g=3"])
    with Folder(Path("out")).locked():
        other = spawn("resume", "out", "--set", "run.steps=200")
        assert "another process" in other.communicate()[1]
        assert other.returncode == 2
    linear_data(seed=1).to_csv("d.csv", index=False)
    with pytest.raises(dm.InputError, match="has changed"):
        dm.resume("out", ["run.steps=200"])


def test_opening_a_folder_runs_no_code():
    dm.sample(
        config(python_target(TWO_MODES + "\n    open('ran', 'w')"), "naive", steps=9, warmup=0),
        "out",
    )
    os.remove("ran")
    result = dm.load("out")
    assert all(len(result.table(name)) for name in result.table_names)
    assert not Path("ran").exists()
    write("out/run.json", json.dumps(result.run | {"format": 99}))
    with pytest.raises(dm.InputError, match="Upgrade"):
        dm.load("out")


def test_a_full_disk_leaves_the_last_checkpoint_whole(monkeypatch):
    dm.sample(config(SMALL_GAUSSIAN, "informed", steps=1000), "out")

    def fill_the_disk(stream, *arrays, **named):
        stream.write(b"half a checkpoint")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(np, "savez", fill_the_disk)
        patched.setattr(sampling, "CHECKPOINT_SECONDS", 0.0)
        outcome = dmcmc("resume", "out", "--set", "run.steps=2000")
    assert outcome.exit_code == 1
    assert "No space left" in outcome.stderr
    assert list(dm.load("out").chains["steps"]) == [1000] * 4
    assert_same_tables(dm.resume("out"), dm.sample(config(SMALL_GAUSSIAN, "informed", steps=2000)))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_ended_by_a_signal_resumes_to_the_same_draws(number):
    dm.sample(config(SMALL_GAUSSIAN, "informed", steps=1))  # Compiles.
    path = write("c.yaml", config(SMALL_GAUSSIAN, "informed", chains=1, steps=10**12))
    hurried = "from dmcmc_cli import cli; import dmcmc_cli.commands.sample as s; "
    hurried += "s.CHECKPOINT_SECONDS = 0.3; cli.main()"
    process = subprocess.Popen([sys.executable, "-c", hurried, "sample", path, "--out", "out"])
    while not Folder(Path("out")).checkpoint.exists():
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(number)
    process.communicate()
    if number != signal.SIGKILL:
        assert process.returncode == 130
        assert dm.load("out").status == "interrupted"
        assert len(dm.load("out").draws) >= 5000
    saved = sampling.read_checkpoint(Folder(Path("out")).checkpoint)
    steps = int(saved["chains"][0][".clock"]["steps"]) + 1000
    unbroken = dm.sample(config(SMALL_GAUSSIAN, "informed", chains=1, steps=steps))
    assert_same_tables(dm.resume("out", [f"run.steps={steps}"]), unbroken)


def test_exact_refuses_a_large_target_at_once():
    with pytest.raises(dm.InputError, match=r"2\^25"):
        dm.exact({"target": {"kind": "ising", "lattice": [64, 64]}})


def test_compare_reports_each_sampler_against_the_first():
    result = dm.compare(config(SMALL_GAUSSIAN, steps=200_000), "out")
    table = result.compare.set_index("name")
    assert list(table.index) == ["naive", "sqrt", "barker", "auto"]
    np.testing.assert_allclose(table["acceptance_rate"][:3], [0.8119, 0.99, 0.9987], atol=0.004)
    rates = table["ess_per_step"] * table["steps_per_second"]
    np.testing.assert_allclose(table["speedup"], rates / rates["naive"])
    assert (table["max_error"] < 4.5 * result.runs["naive"].marginals["mcse"].max()).all()
    assert result.verdict.startswith(rates.idxmax())
    assert isinstance(dm.load("out").runs["sqrt"].draws, pd.DataFrame)
