"""A model in plain Python runs in several processes as it does in one."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import config, python_target, spawn, write
from pandas.testing import assert_frame_equal

import dmcmc_cli as dm
from dmcmc_cli.commands.executors import chains

MODEL = """
    import functools, os
    import numpy as np
    initial = (0,) * 16
    open(f"pid-{{os.getpid()}}", "w").close()
    {top}
    def log_target(x):
        {inside}
        return 0.3 * sum(a * b for a, b in zip(x, x[1:])) - 0.5 * sum(x)
    def neighbors(x): return [(*x[:i], 1 - v, *x[i + 1 :]) for i, v in enumerate(x)]
"""


def model(top="", inside=""):
    return python_target(MODEL.format(top=top, inside=inside))


def pids():
    return {int(path.name[4:]) for path in Path().glob("pid-*")}


def in_a_worker_after_its_checks(action):
    """As keys of `model`."""
    top = f"calls = []; is_worker = os.getppid() == {os.getpid()}"
    return {"top": top, "inside": f"if is_worker and os.path.exists('moved'): {action}"}


@pytest.fixture
def moved(monkeypatch):
    """The run waits for its processes, in place of starting without them."""
    advance = chains.Growing.advance

    def advance_when_ready(self, *args):
        if self.starting:
            self._move_to(self.starting)
            Path("moved").touch()
        return advance(self, *args)

    monkeypatch.setattr(chains, "LEAST_RUN_SECONDS", -1.0)
    monkeypatch.setattr(chains.Growing, "advance", advance_when_ready)


@pytest.mark.parametrize(("form", "thin", "tempering"), [("custom", None, 3), ("flip", 1, "off")])
def test_two_processes_give_the_tables_of_one(moved, form, thin, tempering):
    """Under flip the model is one that numba cannot compile."""
    target = model("@functools.cache\n    def unpicklable(): pass", "unpicklable()")
    settings = {"neighborhood": form, "sampler": {"method": "naive", "tempering": tempering}}
    one, two = (
        dm.sample(config(target, steps=300, warmup=100, thin=thin, workers=n) | settings)
        for n in (1, 2)
    )
    assert len(pids()) > 1 and not two.notes
    for name in ("summary", "marginals", "draws", "best"):
        assert_frame_equal(two.table(name), one.table(name), check_exact=True)
    assert not any(map(psutil.pid_exists, pids() - {os.getpid()}))


def test_a_fault_in_a_worker_names_its_line(moved):
    with pytest.raises(dm.InputError, match=r"model.py, line 8.*ZeroDivisionError.*log_target\(\("):
        dm.sample(config(model(**in_a_worker_after_its_checks("1 / 0")), workers=2), "out")
    assert dm.load("out").status == "failed"


def test_a_worker_that_dies_gives_one_message(moved):
    with pytest.raises(dm.RunError, match=r"run\.workers=1"):
        dm.sample(config(model(**in_a_worker_after_its_checks("os._exit(1)")), workers=2))


def test_a_file_that_gives_each_process_another_model_stays_in_one(moved):
    target = model("tilt = os.getpid() % 997 / 997 + 0.1", "return tilt * sum(x)")
    result = dm.sample(config(target, steps=2000, warmup=0, workers=2))
    assert "runs on one core" in result.notes[0]
    tilts = result.draws["log_target"] / result.draws.filter(like="x[").sum(axis=1)
    assert tilts.std() < 1e-12


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_every_process_quietly_and_the_run_resumes_to_the_same_draws(number):
    top = "calls = []"
    inside = (
        "calls.append(0); len(calls) == 5000 and (print('hi'), open(f'busy-{os.getpid()}', 'w'))"
    )
    path = write("c.yaml", config(model(top, inside), "naive", steps=10**9, warmup=0, workers=2))
    process = spawn("sample", path, "--out", "out", start_new_session=True)
    while len(list(Path().glob("busy-*"))) < 3 or (
        number == signal.SIGKILL and not Path("out/checkpoint/state.npz").exists()
    ):
        assert process.poll() is None
        time.sleep(0.05)
    (os.kill if number == signal.SIGKILL else os.killpg)(process.pid, number)
    printed, said = process.communicate(timeout=30)  # It waits for all who hold the pipes.
    if number == signal.SIGKILL:
        return
    assert (process.returncode, "hi" in printed, "Traceback" in said) == (130, False, False)
    steps = int(dm.load("out").chains["steps"].max()) + 100
    unbroken = dm.sample(config(model(top, inside), "naive", steps=steps, warmup=0, workers=1))
    assert_frame_equal(dm.resume("out", [f"run.steps={steps}"]).draws, unbroken.draws)


def test_a_script_needs_no_main_guard():
    settings = config(model(), seconds=4, workers=2)
    write("script.py", f"import dmcmc_cli\nprint('once')\ndmcmc_cli.sample({settings})")
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "once\n"
    assert len(pids()) > 1
