import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from helpers import (
    assert_within_error,
    birthwt,
    dmcmc,
    pima,
    python_target,
    regression,
    row,
    spawn,
    write,
)
from scipy import integrate, special, stats

import dmcmc_cli as dm
from dmcmc_cli.config import load_config
from dmcmc_cli.diagnostics.pareto import pareto_k
from dmcmc_cli.inference.variational.chains import drift
from dmcmc_cli.inference.variational.gaussian import Gaussian
from dmcmc_cli.inference.variational.proposal import Proposal
from dmcmc_cli.inference.variational.sample import Sample
from dmcmc_cli.models.build import build_posterior
from dmcmc_cli.models.regression.families.binomial import Binomial

X, Y = np.linspace(-2, 2, 20), [int(c) for c in "00001000010111101111"]
# x, y, prior sd; then by quadrature the log evidence, mean, sd, best ELBO, and its q's mean and sd.
CASES = [
    (X, Y, 1, -10.374324, 1.265550, 0.486171, -10.383667, 1.263722, 0.473471),
    (X, Y, 2, -10.198452, 1.614680, 0.630797, -10.220760, 1.607534, 0.591689),
    (X, Y, 100, -13.682384, 1.842033, 0.750347, -13.718445, 1.824497, 0.674455),
    (X * 1000, Y, 2, -16.677919, 0.001842, 0.000750, -16.713988, 0.001825, 0.000674),
    ([-2, -1, 1, 2], [0, 0, 1, 1], 10, -0.812497, 8.839784, 5.849710, -1.0497, 9.020624, 3.948364),
]


def one_slope(x, y, sd, **vi):
    data = pd.DataFrame({"x": x, "y": y})
    target = regression(data, "logistic", intercept=False, standardize=False, prior={"sd": sd})
    return {"seed": 1, "target": target, "vi": vi}


def pima_model(predictors, **vi):
    target = regression(
        pima(), "logistic", response="type", predictors=predictors, prior={"sd": 10}
    )
    return {"seed": 1, "target": target, "vi": vi}


@pytest.mark.parametrize("method", ["natural", "score"])
@pytest.mark.parametrize("case", CASES)
def test_one_slope_matches_quadrature(case, method):
    evidence, mean, sd, elbo, q_mean, q_sd = case[3:]
    result = dm.vi(one_slope(*case[:3], method=method))
    slope, se = row(result.coefficients, "x"), sd / result.importance_ess**0.5
    assert result.converged
    assert_within_error(result.log_evidence, result.log_evidence_mcse, evidence)
    assert_within_error([slope["mean"], slope["sd"]], [se, 1.5 * se], [mean, sd])
    assert elbo - (1e-5 if method == "natural" else 0.02) < result.run["elbo"] < elbo + 1e-5
    closeness = (0.002 if method == "natural" else 0.15) * q_sd
    np.testing.assert_allclose([slope["q_mean"], slope["q_sd"]], [q_mean, q_sd], atol=closeness)


@pytest.mark.parametrize("family", ["diagonal", "full"])
@pytest.mark.parametrize("case", CASES[:2])
def test_classic_adagrad_reaches_the_best_elbo(case, family):
    result = dm.vi(one_slope(*case[:3], method="score", optimizer="adagrad", family=family))
    assert result.converged
    assert result.run["elbo"] > case[6] - 0.02


def test_adagrad_far_from_the_best_is_not_called_converged():
    result = dm.vi(one_slope(*CASES[3][:3], method="score", optimizer="adagrad", tolerance=10))
    assert not result.converged
    assert "below the best ELBO" in result.verdict


@pytest.mark.parametrize("method", ["natural", "score"])
def test_with_no_information_q_is_the_prior(method):
    result = dm.vi(one_slope(0 * X, Y, 2, method=method))
    assert result.run["elbo"] == pytest.approx(-20 * np.log(2), abs=1e-5)
    np.testing.assert_allclose(result.coefficients[["q_mean", "q_sd"]], [[0, 2]], atol=1e-5)


@pytest.mark.parametrize("method", ["natural", "score"])
def test_too_few_iterations_exit_3_with_the_tables(tmp_path, method):
    settings = one_slope(*CASES[4][:3], method=method, max_iterations=1)
    settings["target"]["data"].to_csv("d.csv", index=False)
    settings["target"]["data"] = "d.csv"
    outcome = dmcmc("vi", write("c.yaml", settings), "--out", "out")
    assert outcome.exit_code == 3
    assert "max_iterations" in outcome.stderr
    assert (tmp_path / "out" / "coefficients.csv").exists()


def test_sigma_is_refused_with_a_pointer_to_sd():
    with pytest.raises(dm.InputError, match=r"prior\.sigma.*Did you mean 'sd'"):
        dm.vi({"target": regression(pima(), "logistic", prior={"sigma": 2})})


@pytest.mark.parametrize("method", ["natural", "score"])
@pytest.mark.parametrize(("family", "elbo"), [("full", -259.8628), ("diagonal", -260.1993)])
def test_pima_matches_long_importance_sampling(method, family, elbo):
    result = dm.vi(pima_model(["npreg", "glu", "bmi", "ped", "age"], method=method, family=family))
    assert result.log_evidence == pytest.approx(-259.857, abs=0.01)
    assert result.run["elbo"] == pytest.approx(elbo, abs=1e-3 if method == "natural" else 0.03)
    sd = np.array([0.92918, 0.043896, 0.0042441, 0.018337, 0.36532, 0.013452])
    mean = [-10.049, 0.12604, 0.035665, 0.086741, 1.3455, 0.024106]
    assert (np.abs(result.coefficients["mean"] - mean) < 0.05 * sd).all()
    np.testing.assert_allclose(result.coefficients["sd"], sd, rtol=0.05)


def test_levels_references_and_raw_units_on_birthwt():
    prior = {"sd": 2.5, "intercept_sd": 2.5}
    target = regression(birthwt(), "logistic", response="low", standardize=False, prior=prior)
    result = dm.vi({"seed": 1, "target": target})
    black = row(result.coefficients, "race[black]")
    assert result.log_evidence == pytest.approx(-127.3123, abs=0.03)
    assert black["mean"] == pytest.approx(1.2489, abs=0.05 * 0.53)
    assert black["or_low"] == pytest.approx(np.exp(black["low"]))
    other = dm.vi({"target": target | {"reference": {"race": "BLACK"}}}).coefficients["variable"]
    assert [name for name in other if "race" in name] == ["race[other]", "race[white]"]


def test_counts_match_the_same_rows_one_by_one():
    counts = pd.DataFrame({"x": [0.0, 1, 2], "y": [1, 4, 5], "n": [6, 7, 5]})
    rows = [(x, int(i < y)) for x, y, n in counts.itertuples(index=False) for i in range(n)]
    grouped, single = (
        dm.vi({"seed": 1, "target": regression(data, "logistic", standardize=False, **keys)})
        for data, keys in ((counts, {"trials": "n"}), (pd.DataFrame(rows, columns=["x", "y"]), {}))
    )
    orders = np.log(special.comb(counts["n"], counts["y"])).sum()
    assert grouped.run["elbo"] == pytest.approx(single.run["elbo"] + orders)
    np.testing.assert_allclose(grouped.coefficients["q_mean"], single.coefficients["q_mean"])


def test_a_named_prior_is_in_the_datas_units():
    named = {"glu": {"mean": 0.05, "sd": 1e-5}, "intercept": {"mean": -7, "sd": 1e-4}}
    settings = pima_model(["glu", "bmi"])
    settings["target"]["prior"]["coefficients"] = named
    table = dm.vi(settings).coefficients
    np.testing.assert_allclose(table["mean"][:2], [-7, 0.05], rtol=1e-4)
    np.testing.assert_allclose(table["q_sd"][:2], [1e-4, 1e-5], rtol=1e-3)


def test_intervals_match_quadrature():
    grid = np.linspace(-10, 60, 20_001)
    density = stats.norm.pdf(grid, 0, 10) * (special.expit(grid) * special.expit(2 * grid)) ** 2
    truth = np.interp([0.025, 0.975], np.cumsum(density) / density.sum(), grid)
    result = dm.vi(one_slope(*CASES[4][:3]))
    se = (0.025 / result.importance_ess) ** 0.5 / np.interp(
        truth, grid, density / np.exp(CASES[4][3])
    )
    assert_within_error(result.coefficients[["low", "high"]].iloc[0], se, truth)


@pytest.mark.parametrize(("mean", "sd"), [(0.3, 0.1), (-4, 3), (20, 40)])
def test_the_closed_form_expectation_matches_quadrature(mean, sd):
    truth = integrate.quad(lambda z: np.logaddexp(0, mean + sd * z) * stats.norm.pdf(z), -9, 9)[0]
    value = Binomial().expected(np.array([mean]), np.array([sd**2]))[0][0]
    assert value == pytest.approx(truth, abs=1e-7)


@pytest.mark.parametrize("dof", [1.5, 4, 30])
def test_pareto_k_agrees_with_arviz(dof):
    logs = np.log(np.abs(np.random.default_rng(1).standard_t(dof, 4000)))
    assert pareto_k(logs) == pytest.approx(float(array_stats.psislw(-logs)[1]), abs=0.01)


def test_an_own_log_joint_far_from_gaussian_gets_its_evidence():
    source = """
        initial = [1.0, 1.0]
        def log_joint(theta): return -theta[0] ** 2 / 2 - 2 * (theta[1] - theta[0] ** 2 / 2) ** 2
    """
    result = dm.vi({"seed": 1, "target": python_target(source)})
    assert result.converged
    assert_within_error(result.log_evidence, result.log_evidence_mcse, np.log(np.pi))
    np.testing.assert_allclose(result.coefficients["sd"], [1, 0.75**0.5], rtol=0.08)
    assert result.run["elbo"] < result.log_evidence - 0.1


def test_models_are_compared_by_evidence_on_the_rows_that_all_can_use():
    small = ["npreg", "glu", "bmi", "ped"]
    variants = [
        {"name": "small", "target": {"predictors": small}},
        {"name": "with age", "target": {}},
    ]
    settings = pima_model([*small, "age"]) | {"compare": variants}
    table = dm.compare(settings).compare
    np.testing.assert_allclose(table["log_evidence"], [-257.232, -259.857], atol=0.01)
    np.testing.assert_allclose(table["log_bayes_factor"], [0, -2.625], atol=0.02)
    settings["target"] |= {
        "data": pima().assign(age=lambda d: d["age"].mask(d.index < 9)),
        "missing": "drop",
    }
    assert list(dm.compare(settings).compare["n"]) == [523, 523]
    variants[1]["target"] = {"data": pima().assign(type=lambda d: d["glu"] > 120)}
    with pytest.raises(dm.InputError, match="same outcomes"):
        dm.compare(settings)


def own(formula, initial="[0.0]", **run):
    source = f"import numpy as np\ninitial = {initial}\ndef log_joint(t): return {formula}"
    return {"seed": 1, "target": python_target(source), "run": run}


def test_each_coefficient_has_an_error_that_covers_its_mean_and_a_precise_sd():
    results = [dm.vi(one_slope(*CASES[4][:3]) | {"seed": seed}) for seed in range(60)]
    slopes = pd.concat([result.coefficients for result in results])
    assert stats.kstest((slopes["mean"] - CASES[4][4]) / slopes["mcse"], "norm").pvalue > 1e-4
    np.testing.assert_allclose(slopes["sd"], CASES[4][5], rtol=4.5 * 0.02)


def test_a_long_tailed_density_is_fitted_in_a_bounded_time():
    result = dm.vi(own("0.1 * t[0] - np.exp(t[0])"))
    assert result.converged
    assert_within_error(result.log_evidence, result.log_evidence_mcse, special.gammaln(0.1))
    assert_within_error(*result.coefficients.iloc[0][["mean", "mcse"]], special.digamma(0.1))


def test_a_second_mode_is_found_and_either_named_or_fitted():
    humps = "np.logaddexp(-t[0] ** 2 / 2, {} - (t[0] + 15) ** 2 / 2)"
    rivals, dominant = (dm.vi(own(humps.format(height))) for height in (-1, 20))
    assert not rivals.converged and "another mode near [-15." in rivals.verdict
    assert dominant.converged
    assert dominant.coefficients["mean"][0] == pytest.approx(-15, abs=0.01)


def test_a_second_mode_is_found_within_the_usual_radius_of_many_coefficients():
    humps = "np.logaddexp(-t[0] ** 2 / 2, -(t[0] - 9) ** 2 / 2) - t[1:] @ t[1:] / 2"
    result = dm.vi(own(humps, "[0.0] * 30"))
    assert not result.converged and "about 50% of the two" in result.verdict


@pytest.mark.parametrize(("lowest", "drifts"), [(-np.inf, False), (-0.8, True)])
def test_chains_drift_from_a_sample_that_lacks_the_neck_of_a_funnel(lowest, drifts):
    rng, funnel = np.random.default_rng(0), "-t[0] ** 2 / 2 - t[0] - (t[1] / np.exp(t[0])) ** 2 / 2"
    posterior = build_posterior(load_config(own(funnel, "[0.0, 0.0]")).settings.target)
    v, z = rng.normal(size=(2, 20_000))
    proposal = Proposal(Gaussian(np.zeros(2), np.diag([1.0, 2.0])), 6.0)
    sample = Sample(np.column_stack([v, z * np.exp(v)]), np.where(v > lowest, 0, -np.inf), proposal)
    assert (drift(posterior, sample, rng) is not None) == drifts


def test_a_plateau_far_from_the_peak_is_not_passed_over():
    """It has 1% of the mass, and most of the variance."""
    density = "np.logaddexp(-t[0] ** 2 / 0.02, -8.5 - t[0] ** 2 / 50)"
    result, share = dm.vi(own(density)), 1 / (1 + 0.1 / (5 * np.exp(-8.5)))
    sd = np.sqrt(25 * share + 0.01 * (1 - share))
    assert not result.converged or result.coefficients["sd"][0] == pytest.approx(sd, rel=0.1)


def test_the_time_limit_and_ctrl_c_each_keep_what_there_is():
    slow = "__import__('time').sleep(1e-4) or open('begun', 'w').close() or -(t**2).sum()"
    outcome = dmcmc("vi", write("c.yaml", own(slow, max_seconds=0.5)), "--out", "timed")
    assert outcome.exit_code == 3 and "max_seconds" in outcome.stderr
    process = spawn("vi", write("c.yaml", own(slow.replace("1e-4", "1e-3"))), "--out", "stopped")
    for _ in range(2):  # The first call only tries the start. Compiling comes after it.
        Path("begun").unlink(missing_ok=True)
        while not Path("begun").exists():
            time.sleep(0.01)
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    for name in ("timed", "stopped"):
        assert len(dm.load(name).coefficients) == 1 and not dm.load(name).converged
