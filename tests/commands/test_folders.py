"""A run folder is safe to share, can be moved, and cannot be resumed as another problem."""

import errno
import shutil
from pathlib import Path

import filelock
import numpy as np
import pandas as pd
import pytest
from helpers import SMALL_GAUSSIAN, config, dmcmc, linear_data, regression, spawn, write
from pandas.testing import assert_frame_equal

import dmcmc_cli as dm

DATA = linear_data(137, 4).round(3)
PEOPLE = DATA.assign(name=[f"secret{i}" for i in range(137)])


def test_a_checkpoint_holds_nothing_that_grows_with_the_rows_or_follows_them():
    DATA.assign(y=DATA["y"] > 0).to_csv("d.csv", index=False)
    dm.sample(config(regression("d.csv", "logistic"), steps=2000), "out")
    rows = np.column_stack([np.ones(137), DATA.drop(columns="y")])
    with np.load("out/checkpoint/state.npz") as saved:
        assert len(saved) > 5 and b"[137]" not in saved["outline"].tobytes()
        for array in saved.values():
            assert 137 not in array.shape
            if array.size >= 137 and array.dtype.kind == "f" and np.ptp(start := array.flat[:137]):
                residual = start - rows @ np.linalg.lstsq(rows, start)[0]
                assert not residual.std() < 1e-6 * start.std()  # as it would be of a predictor


@pytest.mark.parametrize("how", ["pipe", "frame"])
@pytest.mark.parametrize("sweep", [None, {"target.predictors": [["x0"], ["x0", "x1"]]}])
def test_only_the_columns_used_are_kept_and_the_run_says_so(how, sweep):
    data = "-" if how == "pipe" else PEOPLE
    settings = config(regression(data, exclude=["name", "x2", "x3"]), steps=300) | {"sweep": sweep}
    if how == "pipe":
        content = PEOPLE.to_csv(index=False, sep=";", decimal=",")
        dmcmc("sample", write("c.yaml", settings), "--out", "out", input=content)
    else:
        dm.sample(settings, "out")
    first = dm.load("out")
    assert "input.target.data holds every row of x0, x1, y from" in first.notes[0]
    (copy,) = Path("out").rglob("input.*")
    assert set(pd.read_parquet(copy).dropna(axis=1)) == {"x0", "x1", "y"}
    assert_frame_equal(dm.sample("out/config.yaml").inclusion, first.inclusion)
    assert dm.resume("out", ["run.steps=400"]).notes == first.notes


@pytest.mark.parametrize("keys", [{}, {"exclude": ["dose"]}, {"predictors": ["x0", "dose"]}])
def test_a_dataframe_s_index_has_the_same_part_in_the_copy(keys):
    data = DATA.rename(columns={"x1": "dose"}).set_index("dose")
    first = dm.exact(config(regression(data, **keys)), "out")
    assert_frame_equal(dm.exact("out/config.yaml").inclusion, first.inclusion)
    is_kept = pd.read_parquet("out/input.target.data")["dose"].notna().any()
    assert is_kept == ("predictors" in keys)


@pytest.fixture
def project():
    Path("project/data").mkdir(parents=True)
    DATA.to_csv("project/data/d.csv", index=False)
    settings = config(regression("data/d.csv", prior={"g": 50}), steps=300)
    return dm.sample(write("project/c.yaml", settings), "project/runs/first")


def test_no_file_of_a_run_names_a_folder_above_the_project(project, tmp_path):
    assert "d.csv" in (page := dm.write_report(project).read_text()) and "data/d.csv" not in page
    files = [path for path in project.folder.rglob("*") if path.is_file()]
    assert not any(tmp_path.name.encode() in path.read_bytes() for path in files)
    assert dm.check(dm.load(project.folder).config)


@pytest.mark.parametrize(
    ("moved", "run"), [("project", "elsewhere/runs/first"), ("project/runs/first", "elsewhere")]
)
def test_a_moved_project_or_run_resumes_to_the_same_draws(project, moved, run, monkeypatch):
    unbroken = dm.sample(project.config | {"run": {"steps": 600}})
    shutil.move(moved, "elsewhere")
    run = Path(run).absolute()
    monkeypatch.chdir("project" if Path("project").exists() else ".")
    assert len(dm.resume(run, ["run.steps=600"]).draws) == len(unbroken.draws)


@pytest.mark.parametrize("options", [[], ["--set", "run.steps=600"]])
def test_an_edited_config_is_not_resumed(project, options):
    path = project.folder / "config.yaml"
    path.write_text((text := path.read_text()).replace("g: 50", "g: 5"))
    outcome = dmcmc("resume", project.folder, *options)
    assert outcome.exit_code == 2 and "has been edited" in outcome.stderr
    assert "has been edited" in dmcmc("report", project.folder).stderr
    path.write_text("# A comment changes nothing.\n" + text)
    assert dmcmc("resume", project.folder, *options).exit_code == 0


def test_a_live_run_is_said_to_be_running():
    process = spawn("sample", write("c.yaml", config(SMALL_GAUSSIAN, seconds=60)), "--out", "out")
    try:
        while not Path("out/run.json").exists():
            assert process.poll() is None
        with pytest.raises(dm.InputError, match="still running"):
            dm.load("out")
        assert "still running" in dmcmc("report", "out").stderr
    finally:
        process.kill()
        process.communicate()
    assert "dmcmc resume" in dmcmc("report", "out").stderr


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS])
def test_without_flock_a_file_is_the_lock(code, monkeypatch):
    def refuse(*args):
        raise OSError(code, "no locks here")

    monkeypatch.setattr("fcntl.flock", refuse)
    dm.sample(config(SMALL_GAUSSIAN, steps=100), "out")
    with filelock.SoftFileLock("out/.in-use"):
        outcome = dmcmc("resume", "out", "--set", "run.steps=200")
    assert outcome.exit_code == 2 and "delete out/.in-use" in outcome.stderr
    assert dmcmc("resume", "out", "--set", "run.steps=200").exit_code == 0


def test_a_result_with_no_folder_cannot_be_reported():
    with pytest.raises(dm.InputError, match="out="):
        dm.write_report(dm.exact({"target": SMALL_GAUSSIAN}))
