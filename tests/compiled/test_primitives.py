import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, spawn, thorough
from pandas.testing import assert_frame_equal
from small_targets import settings_for

import dmcmc_cli as dm
from dmcmc_cli.compiled import entry_point, vector
from dmcmc_cli.compiled.random import Stream
from dmcmc_cli.models.regression.families.binomial import Binomial
from dmcmc_cli.models.regression.selection.excess import compiled_cumulant


@entry_point
def _exp_and_log(x, exps, logs):
    for i in range(len(x)):
        exps[i] = vector.exp(x[i])
        logs[i] = vector.log(exps[i]) if exps[i] > 0 else -np.inf


@entry_point
def _uniforms(rng, out):
    for i in range(len(out)):
        out[i] = rng.uniform()


def test_polynomial_exp_and_log_match_libm():
    x = np.append(np.linspace(-707, 709, 100_001), -np.inf)
    exps, logs = np.zeros((2, len(x)))
    _exp_and_log(x, exps, logs)
    np.testing.assert_allclose(exps, np.exp(x), rtol=2e-13)
    np.testing.assert_allclose(logs, x, rtol=1e-13, atol=1e-13)


@entry_point
def _single_logs(x, logs):
    for i in range(len(x)):
        logs[i] = vector.single_log(x[i])


@entry_point
def _cumulants(family, etas, out):
    for i in range(len(etas)):
        out[i] = family.cumulant(etas[i])


def test_one_formula_gives_the_logistic_cumulant_to_numpy_and_to_compiled_code():
    etas, compiled = np.sinh(np.linspace(-9, 9, 1001)), np.zeros(1001)
    _cumulants(compiled_cumulant(Binomial.cumulant), etas, compiled)
    for found in (compiled, Binomial.cumulant(np, etas)):
        assert found == pytest.approx(np.logaddexp(0, etas), rel=1e-12, abs=1e-13)


def test_the_single_precision_log_matches_libm():
    x = np.geomspace(2.0**-33, 1.1, 100_001, dtype=np.float32)
    _single_logs(x, logs := np.zeros_like(x))
    np.testing.assert_allclose(logs, np.log(x, dtype=float), rtol=4e-7)


def test_stream_is_numpys_sfc64():
    seed, out = np.random.SeedSequence(7), np.zeros(100)
    _uniforms(Stream.seeded(seed), out)
    np.testing.assert_array_equal(out, np.random.Generator(np.random.SFC64(seed)).random(100))


def test_an_edit_to_inlined_code_runs_and_the_cache_may_be_unwritable(tmp_path):
    shutil.copytree(ROOT / "dmcmc_cli", "dmcmc_cli")
    helper = tmp_path / "dmcmc_cli" / "inference" / "helper.py"
    helper.with_name("probe.py").write_text(
        "from dmcmc_cli.compiled import entry_point\nfrom dmcmc_cli.inference.helper import value\n"
        "@entry_point\ndef probe():\n    return value()\nprint(probe())\n"
    )

    def probe(value, cache):
        helper.write_text(
            f"from dmcmc_cli.compiled import inline\n@inline\ndef value(): return {value}"
        )
        env = os.environ | {"DMCMC_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
        return int(
            subprocess.check_output([sys.executable, "-m", "dmcmc_cli.inference.probe"], env=env)
        )

    assert probe(1, tmp_path / "cache") == 1
    assert list((tmp_path / "cache").glob("*/*"))
    assert probe(2, tmp_path / "cache") == 2
    assert probe(3, helper / "below a file") == 3


@pytest.mark.parametrize(
    ("name", "neighborhood", "method"),
    [
        ("torus", "flip", "cluster"),
        ("linear", "flip", "tempered_gibbs"),
        ("deduplication", "link", "scan"),
        ("compiled", "flip", "informed"),
        thorough("potts", "category", "scan"),
        thorough("permutation", "swap", "tabu"),
        thorough("logistic", "flip", "naive"),
        thorough("linkage", "link", "scan"),
    ],
)
def test_with_compiling_switched_off_the_draws_are_the_same(name, neighborhood, method):
    run = {"chains": 1, "steps": 200 if name == "deduplication" else 600, "warmup": 0, "thin": 20}
    settings = settings_for(name, neighborhood, sampler={"method": method}, run=run)
    compiled = dm.sample(settings, "compiled")
    env = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    plain = spawn("sample", "compiled/config.yaml", "--out", "plain", env=env)
    said = plain.communicate()[1]
    assert plain.returncode == 0 and "Warning" not in said, said
    assert_frame_equal(dm.load("plain").draws, compiled.draws, check_dtype=False, atol=1e-8)
