import numpy as np
import pytest
from helpers import SMALL_GAUSSIAN, assert_within_error, config, python_target, row
from scipy import stats

import dmcmc_cli as dm

pytestmark = pytest.mark.usefixtures("never_exact")
AS_FILE = """
    initial = 0
    def log_target(x): return -(x / 3) ** 2 if abs(x) <= 7 else -float("inf")
    def neighbors(x): return x - 1, x + 1
"""
# Acceptance rate, and ESS of x a step, from the exact transition matrices.
EXACT = {
    "naive": (0.811869, 0.046789),
    "sqrt": (0.989987, 0.058472),
    "barker": (0.998697, 0.059026),
    "min": (0.967894, 0.057031),
    "max": (0.947012, 0.055810),
    "linear": (0.861524, 0.048091),
}


@pytest.mark.parametrize(
    ("name", "form"), [*((name, "built in") for name in EXACT), ("naive", "file"), ("sqrt", "file")]
)
def test_acceptance_ess_and_variance_are_the_exact_ones(name, form):
    target = SMALL_GAUSSIAN if form == "built in" else python_target(AS_FILE)
    settings = config(target, chains=16, steps=100_000 if form == "built in" else 4000)
    settings["sampler"] = {"method": "naive"} if name == "naive" else {"balancing": name}
    result, (acceptance, ess) = dm.sample(settings), EXACT[name]

    rates = result.chains["acceptance_rate"]
    assert_within_error(rates.mean(), rates.sem(), acceptance)
    log_target = row(result.summary, "log_target")  # Its mean is -variance / 9.
    assert_within_error(-9 * log_target["mean"], 9 * log_target["mcse"], 4.477572860)
    measured = row(result.summary, "x")["ess"]
    assert_within_error(
        measured / result.chains["steps"].sum() / ess, 3 / min(measured, 1e4) ** 0.5, 1
    )


def test_exact_gives_the_normaliser():
    result = dm.exact({"target": SMALL_GAUSSIAN})
    assert result.log_evidence == pytest.approx(1.670617623)
    assert row(result.summary, "x")["sd"] ** 2 == pytest.approx(4.477572860)
    assert result.marginals.set_index("value")["probability"][0] == pytest.approx(0.188130836)


def test_correlated_marginals_match_scipy():
    mean, cov = [0.5, 1], [[2, 1.2], [1.2, 3]]
    target = {"kind": "discrete_gaussian", "mean": mean, "cov": cov, "low": [-3, 0], "high": 4}
    grid = np.stack(np.meshgrid(np.arange(-3, 5), np.arange(5), indexing="ij"), axis=-1)
    mass = stats.multivariate_normal(mean, cov).pdf(grid)
    truth = np.append(mass.sum(axis=1), mass.sum(axis=0)) / mass.sum()
    np.testing.assert_allclose(dm.exact({"target": target}).marginals["probability"], truth)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"sd": -1}, "target.sd"),
        ({"low": 9}, "target.low"),
        ({"sd": None, "cov": [[1, 2], [2, 1]]}, "positive definite"),
        ({"mean": [0, 0], "high": [1, 2, 3]}, "target.mean"),
        ({"low": -1e14}, "GB of memory"),
    ],
)
def test_bad_settings_name_their_key(keys, words):
    with pytest.raises(dm.InputError, match=words):
        dm.sample({"target": SMALL_GAUSSIAN | keys})
