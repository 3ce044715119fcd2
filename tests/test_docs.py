"""What the docs and the example configs show must run."""

import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    ROOT,
    assert_probabilities,
    assert_within_error,
    config,
    dmcmc,
    regression,
    spawn,
    thorough,
    write,
)
from scipy import stats
from scipy.special import softmax

import dmcmc_cli as dm
from dmcmc_cli import models
from dmcmc_cli.inference import kernels
from dmcmc_cli.schema import Section

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


SHOWN = "".join(block for page in PAGES for block in blocks(page, "sh"))
UNSHOWN = [
    path
    for path in sorted((ROOT / "configs").rglob("*.yaml"))
    if not re.search(rf"(?m)^dmcmc (sample|vi) {path.relative_to(ROOT)}", SHOWN)
]


@pytest.mark.parametrize("path", UNSHOWN, ids=lambda p: p.stem)
def test_every_other_config_runs(path):
    command = re.search(r"#   dmcmc (\w+) configs/|$", path.read_text())[1] or "sample"
    brief = ["run.steps=300", "run.warmup=0", "run.chains=2"]
    if path.stem in ("boltzmann", "blocks"):  # The same kernel serves other tests.
        brief += ["sampler.method=scan"]
    if path.parent.name == "paper":  # One sampler will do. The others are tested elsewhere.
        brief += ["compare=[{name: naive, sampler: {method: naive}}]"]
    outcome = dmcmc(command, path, "--out", "out", *(f"--set={item}" for item in brief))
    assert outcome.exit_code == 0, outcome.stderr
    assert "<img" in dm.write_report("out").read_text()


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda p: p.stem)
def test_every_command_runs(page):
    """All but the two that install dmcmc, which is what brought this test here. The comparison
    at the end of the first is among the other configs."""
    os.symlink(ROOT / "configs", "configs")
    lines = [
        line for block in blocks(page, "sh") for line in block.splitlines() if ".venv" not in line
    ]
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for line in lines:
        if re.search(r"[|>$]", line):
            done = subprocess.run(["bash", "-c", line], env=env, capture_output=True, text=True)
            code, said = done.returncode, done.stderr
        else:  # It needs no shell, and so no process of its own.
            outcome = dmcmc(*shlex.split(line, comments=True)[1:])
            code, said = outcome.exit_code, outcome.stderr
        assert code == 0 and "Error" not in said, (line, said)
    if page.stem == "linkage":
        exec(*blocks(page, "python"), found := {})
        assert len(found["people"]) == 140


INLINE = re.findall(r"`dmcmc (\w+ configs/[^`]+)`", "".join(page.read_text() for page in PAGES))


@pytest.mark.parametrize("line", list(map(thorough, INLINE)))
def test_every_command_within_a_sentence_runs_in_full(line):
    os.symlink(ROOT / "configs", "configs")
    outcome = dmcmc(*shlex.split(line))
    assert outcome.exit_code == 0, outcome.stderr


def test_the_python_examples_run():
    model, excerpt, api = blocks(ROOT / "docs" / "own-model.md", "python")
    example = (ROOT / "configs" / "models" / "change_point.py").read_text()
    assert all(line.partition("  #")[0] in example for line in excerpt.splitlines())
    Path("model.py").write_text(model)
    assert "square" in set(
        dm.sample({"target": {"kind": "python", "file": "model.py"}}).summary["variable"]
    )
    exec(api)
    assert Path("runs/bits/marginals.csv").exists()


def test_every_config_key_is_documented():
    def descendants(section):
        return [section, *(d for child in section.__subclasses__() for d in descendants(child))]

    importlib.import_module("dmcmc_cli.config")
    list(map(models.load, (kind.settings for kind in models.KINDS.values())))
    keys = {key for section in descendants(Section) for key in section.model_fields}
    spans = " ".join(re.findall(r"`[^`]+`", (ROOT / "docs" / "config.md").read_text()))
    assert len(keys) > 70
    assert {*keys, *models.KINDS, *kernels.SAMPLERS} - set(re.findall(r"\w+", spans)) == set()


def test_a_kernel_a_model_and_a_family_are_each_one_file_and_one_line():
    page = ROOT / "docs" / "architecture.md"
    shutil.copytree(ROOT / "dmcmc_cli", "dmcmc_cli")
    steps = re.findall(r"as `(\S+)`, and add\s+`(.*?)` to `(\w+)` in\s+`(\S+)`", page.read_text())
    for source, (file, line, table, registry) in zip(blocks(page, "python"), steps, strict=True):
        Path("dmcmc_cli", file).write_text(source)
        path = Path("dmcmc_cli", registry)
        path.write_text(path.read_text().replace(f"{table} = {{", f"{table} = {{{line},"))

    def run(command, target, method=None):
        process = spawn(
            command,
            write("c.yaml", config(target, method)),
            "--out",
            out := f"{command}-{target['kind']}",
        )
        assert (said := process.communicate()[1]) and process.returncode == 0, said
        return dm.load(out)

    stairs = run("sample", {"kind": "stairs"}, "glauber")
    assert_probabilities(stairs.marginals, np.tile(softmax(0.5 * np.arange(4)), 2))

    x, y, se = np.linspace(-1, 1, 12), np.sin(np.arange(12) / 9), np.resize([0.4, 0.8], 12)
    pd.DataFrame({"x": x, "y": y, "se": se}).to_csv("d.csv", index=False)
    prior = {"sd": 1, "intercept_sd": 1, "inclusion": 0.5}
    target = regression("d.csv", "meta", se="se", standardize=False, prior=prior)
    signal = 1 + np.outer(x, x)
    without, within = (
        stats.multivariate_normal(0 * y, c + np.diag(se**2)).pdf(y) for c in (1, signal)
    )
    for command in ("sample", "exact"):
        assert_probabilities(run(command, target).inclusion, within / (within + without))
    fit = run("vi", target)
    assert_within_error(fit.log_evidence, fit.log_evidence_mcse, np.log(within))
    predicted = pd.read_csv(spawn("predict", fit.folder, "d.csv").stdout)
    mean = signal @ np.linalg.solve(signal + np.diag(se**2), y)
    assert_within_error(
        predicted["mean"], (predicted["high"] - predicted["low"]) / 3.92 / 2000**0.5, mean
    )
