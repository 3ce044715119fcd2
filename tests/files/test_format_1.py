"""Run folders that commit bb81063 wrote, with the row counts, sums and predictions that it gave."""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import xarray
from helpers import assert_within_error, dmcmc
from pandas.testing import assert_frame_equal

import dmcmc_cli as dm
from dmcmc_cli.inference.simulation import Simulation

SAMPLED = ["gaussian", "linear", "wide", "logistic", "linkage", "tempered", "python"]
GROUPS = ["sweep", "compare"]


@pytest.fixture(autouse=True)
def _unpacked(_in_scratch_folder):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(filter="data")


def files_in(folder):
    paths = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.mark.parametrize("name", [*SAMPLED, *GROUPS, "exact", "vi"])
def test_it_opens_whole_and_unchanged(name):
    before, result = files_in(name), dm.load(name)
    expected = json.loads(Path("expected/tables.json").read_text())[name]
    assert result.format == 1
    assert result.table_names == list(expected)
    for table, (rows, total) in expected.items():
        assert len(result.table(table)) == rows
        assert result.table(table).select_dtypes("number").sum().sum() == pytest.approx(total)
    assert dm.resume(name).format == 1
    assert files_in(name) == before
    assert "<img" in dm.write_report(name).read_text()
    if "draws" in expected:
        assert xarray.open_datatree(dm.export(name))["posterior"].data_vars


@pytest.mark.parametrize("name", ["linear", "logistic", "exact", "vi"])
def test_it_predicts_what_it_did(name):
    expected = pd.read_csv(f"expected/{name}.csv")
    assert_frame_equal(dm.predict(name, "expected/rows.csv"), expected, rtol=1e-6)


@pytest.mark.parametrize("name", SAMPLED + GROUPS)
def test_it_resumes_from_its_states_and_keeps_all_that_was_written(name, monkeypatch):
    before, begun, starts = files_in(name), Simulation.begun, []
    monkeypatch.setattr(Simulation, "begun", lambda job, xs: starts.append(xs) or begun(job, xs))
    outcome = dmcmc("resume", name, "--set", "run.steps=3000")
    assert outcome.exit_code == 0
    assert "warms up again" in outcome.stderr and "before-upgrade" in outcome.stderr
    assert {len(xs) for xs in starts} == {2}
    assert files_in(f"{name}/before-upgrade") == before
    assert dm.load(f"{name}/before-upgrade").format == 1
    upgraded = dm.resume(name, ["run.steps=4000"])
    assert upgraded.format == 2
    for run in upgraded.runs.values() or [upgraded]:
        assert list(run.chains["steps"]) == [4000, 4000]
    assert files_in(f"{name}/before-upgrade") == before


@pytest.mark.parametrize("name", ["gaussian", "linear", "logistic", "tempered", "python"])
def test_a_resumed_run_reaches_the_exact_answer(name):
    result = dm.resume(name, ["run.mcse=0.01"])
    table = "inclusion" if "inclusion" in result.table_names else "marginals"
    ours, truth = result.table(table), dm.exact(f"{name}/config.yaml").table(table)
    assert result.converged
    errors = ours["mcse"] + truth["mcse"]
    assert_within_error(ours["probability"], errors, truth["probability"], slack=1e-6)


def test_a_resumed_selection_keeps_the_default_prior_that_it_began_with():
    before = dm.load("linear").inclusion["prior"]
    assert list(dm.resume("linear", ["run.steps=3000"]).inclusion["prior"]) == pytest.approx(before)
