import json
import os
import pty
import re
import shutil
import subprocess
import sys
from pathlib import Path

import arviz_stats
import numpy as np
import pandas as pd
import pytest
import xarray
import yaml
from helpers import (
    COMMAND,
    ROOT,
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

import dmcmc_cli as dm
from dmcmc_cli import models
from dmcmc_cli.cli import main

TOGGLE = "initial = 0\ndef neighbors(x): return [1 - x]\n"
NASTY = {"x0": "<script>", "x1": "[red]", "x2": "=1+1", "x3": "$\\bad$", "x4": "\x1b[2J"}


@pytest.fixture
def nasty_config():
    data = linear_data().assign(y=lambda d: d["y"] > 0).rename(columns=NASTY)
    data.to_csv("d.csv", index=False)
    return write("c.yaml", {"seed": 1, "target": regression("d.csv", "logistic")})


def test_help_is_light_and_every_command_has_an_example():
    probe = "import sys, dmcmc_cli.cli; print({'numpy', 'pydantic', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"
    for name in main.commands:
        assert re.search(rf"Example:\n.*dmcmc {name}", dmcmc(name, "--help").stdout)


def test_vi_does_not_import_numba(nasty_config):
    probe = f"import sys, dmcmc_cli; dmcmc_cli.vi({nasty_config!r}); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "False\n"


def test_stdout_holds_the_table_alone_even_if_the_model_prints():
    source = TOGGLE + "print('hi')\ndef log_target(x): print(x); return 0"
    path = write("c.yaml", config(python_target(source), "naive"))
    outcome = dmcmc("sample", path)
    assert list(printed_table(outcome)["variable"]) == ["x", "log_target"]
    assert "Converged" in outcome.stderr
    assert json.loads(dmcmc("sample", path, "--json").stdout)["format"] == 2
    assert len(list(Path("runs").glob("c-*"))) == 2


def test_a_reader_that_stops_early_leaves_both_streams_quiet(nasty_config):
    process = spawn("vi", nasty_config, "--print", "draws", "--quiet")
    assert process.stdout.readline().startswith("chain,draw,intercept")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 0)


def on_a_terminal(*args):
    ours, theirs = pty.openpty()
    env = os.environ | {"COLUMNS": "120", "TERM": "xterm"}
    process = subprocess.Popen([*COMMAND, *args], stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as screen, pytest.raises(OSError):  # at the end of output
        while True:
            shown += screen.read(4096)
    assert process.wait() == 0
    return shown.decode()


def test_a_terminal_shows_progress_and_names_as_they_are(nasty_config):
    shown = on_a_terminal("vi", nasty_config)
    assert all(name in shown for name in ("<script>", "[red]", "=1+1", r"\x1b[2J"))
    assert "\x1b[2J" not in shown
    shown = on_a_terminal(
        "sample", write("g.yaml", config(SMALL_GAUSSIAN, "informed", seconds=1.5))
    )
    assert re.search(r"steps/s, acceptance 99\.\d%, \d s left", shown)


def test_the_page_is_self_contained_begins_with_the_verdict_and_escapes_names(nasty_config):
    assert "'=1+1" in dmcmc("vi", nasty_config, "--out", "out").stdout
    assert dmcmc("report", "out").exit_code == 0
    page = Path("out/report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page
    assert page.index("Converged") < page.index("<img")
    assert set(re.findall(r'src="(.{5})', page)) == {"data:"}
    assert all(Path("out", name).is_file() for name in re.findall(r'href="(.*?)"', page))


def test_a_report_never_runs_the_users_model():
    source = TOGGLE + "open('ran', 'w')\ndef log_target(x): return x"
    dm.sample(config(python_target(source)), "out")
    os.remove("ran")
    assert "Marginal probabilities" in dm.write_report("out").read_text()
    assert not Path("ran").exists()


def test_arviz_reads_the_export_and_agrees():
    ours = dm.sample(config(SMALL_GAUSSIAN, "informed", steps=4000), "out").summary.set_index(
        "variable"
    )
    posterior = xarray.open_datatree(dm.export("out"))
    theirs = arviz_stats.summary(posterior, round_to="none").loc[ours.index]
    np.testing.assert_allclose(theirs[["mean", "sd"]], ours[["mean", "sd"]], rtol=1e-4)
    np.testing.assert_allclose(theirs["mcse_mean"], ours["mcse"], rtol=0.02)
    np.testing.assert_allclose(theirs["r_hat"], ours["r_hat"], atol=0.01)


@pytest.mark.parametrize("kind", models.KINDS)
def test_every_starter_is_a_valid_config(kind):
    people = pd.DataFrame(
        {
            "surname": list("abab"),
            "born": range(19900101, 19900105),
            "sex": list("ffmm"),
            "y": [0, 1, 1, 0],
        }
    )
    for name in ("data.csv", "other.csv"):
        people.to_csv(name, index=False)
    write("terms.csv", "a,b,1")
    write("network.uai", "MARKOV 1 2 1 1 0 2 1 1")
    starter = dmcmc("init", kind).stdout
    write("model.py", "\n".join(re.findall(r"^#   (.*)", starter, re.M)))
    if kind == "fine_mapping":  # No file says how many people there were.
        starter = starter.replace("n: null", "n: 20000").replace("panel: null", "panel: 500")
        for name in ("locus.z", "locus.ld"):
            shutil.copy(ROOT / "configs" / "data" / name, name)
    assert "can be run" in dmcmc("check", "-", input=starter).stdout


def test_init_pairs_columns_that_two_files_name_differently():
    left = pd.read_csv(ROOT / "configs" / "data" / "people_a.csv", dtype=str)
    left.to_csv("a.csv", index=False)
    left[20:].add_prefix("old ").iloc[:, ::-1].to_csv("b.csv", index=False)
    starter = dmcmc("init", "record_linkage", "--data", "a.csv", "--data", "b.csv").stdout
    target = yaml.safe_load(starter)["target"]
    pairs = [target["id"], *target["fields"].values()]
    assert [(p["left"], p["right"]) for p in pairs] == [(n, f"old {n}") for n in left.columns]


def test_init_leaves_out_sparse_free_text():
    notes = [f"note {i}" if i % 3 == 0 else "" for i in range(60)]
    pd.DataFrame({"x": np.sin(range(60)), "notes": notes, "y": range(60)}).to_csv("d.csv")
    starter = dmcmc("init", "linear_regression", "--data", "d.csv").stdout
    assert yaml.safe_load(starter)["target"]["exclude"] == ["notes"]


def test_init_fills_in_a_spreadsheets_columns():
    data = linear_data(p=2).assign(
        patient=[f"p{i}" for i in range(60)], **{"my: outcome": list("aab") * 20}
    )
    data.loc[3, "x0"] = np.nan
    data.to_excel("my data.xlsx", index=False, startrow=2)
    starter = dmcmc("init", "logistic_regression", "--data", "my data.xlsx").stdout
    starter = starter.replace("positive: null", "positive: b")
    outcome = dmcmc("vi", "-", input=starter)
    assert list(printed_table(outcome)["variable"]) == ["intercept", "x0", "x1", "y"]
    assert "Dropped 1 of 60" in outcome.stderr
    assert "my: outcome = b" in dmcmc("check", "-", input=starter).stdout


def test_completion_offers_commands_and_kinds():
    assert "_DMCMC_COMPLETE" in dmcmc("completion", "bash").stdout
    env = {"_DMCMC_COMPLETE": "bash_complete", "COMP_WORDS": "dmcmc init lo", "COMP_CWORD": "2"}
    assert "logistic_regression" in spawn(env=os.environ | env).communicate()[0]


def test_a_problem_too_large_is_refused_with_the_memory_it_would_need():
    outcome = dmcmc("sample", write("c.yaml", "target: {kind: ising, lattice: [1e6, 1e6]}"))
    assert outcome.exit_code == 2
    assert re.search(r"would need about [\d,.]+ GB", outcome.stderr)


def test_the_wheel_holds_the_starters_and_the_page():
    from hatchling.builders.wheel import WheelBuilder

    shipped = {file.relative_path for file in WheelBuilder(str(ROOT)).recurse_included_files()}
    needed = {f"dmcmc_cli/starters/{kind}.yaml" for kind in models.KINDS}
    assert shipped >= needed | {"dmcmc_cli/report/page.html"}


def test_init_takes_the_response_that_it_is_told():
    linear_data(p=2).to_csv("d.csv", index=False)
    starter = dmcmc("init", "linear_regression", "--data", "d.csv", "--response", "X0").stdout
    assert yaml.safe_load(starter)["target"]["response"] == "x0"


def test_an_export_keeps_variables_whose_values_are_names():
    target = {"kind": "markov_network", "file": ROOT / "configs" / "data" / "lawn.bif"}
    draws = dm.sample(config(target), "out").draws
    exported = xarray.open_datatree(dm.export("out"))["posterior"][name := draws.columns[-1]]
    assert list(np.array(exported.attrs["levels"])[exported.values.ravel()]) == list(draws[name])
