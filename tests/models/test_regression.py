"""Weights, priors on g, the table of coefficients, credible sets and cross-validation."""

import io
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import (
    assert_probabilities,
    assert_within_error,
    config,
    dmcmc,
    linear_data,
    printed_table,
    regression,
    uscrime,
    write,
)
from scipy import stats
from scipy.integrate import quad_vec
from scipy.special import expit, logsumexp, softmax

import dmcmc_cli as dm
from dmcmc_cli.cli.display import print_frame
from dmcmc_cli.models.regression.scores import scores
from dmcmc_cli.models.regression.selection.tables import _SetFinder

DATA = linear_data(40, 3).assign(w=np.resize([1, 3, 0, 2, 5], 40))


def data_for(kind):
    return DATA if kind == "linear" else DATA.assign(y=DATA["y"] > 0)


@pytest.mark.parametrize("kind", ["linear", "logistic"])
@pytest.mark.parametrize("command", ["exact", "sample", "vi"])
def test_a_weight_is_that_many_rows(kind, command):
    data = data_for(kind)
    repeated = data.loc[data.index.repeat(data["w"])].drop(columns="w")
    truth = getattr(dm, command.replace("sample", "exact"))(config(regression(repeated, kind)))
    method = "tempered_gibbs" if command == "sample" else None
    found = getattr(dm, command)(config(regression(data, kind, weights="w"), method))
    mcse = np.hypot(found.coefficients["mcse"], truth.coefficients["mcse"])
    assert_within_error(found.coefficients["mean"], mcse, truth.coefficients["mean"])
    assert (mcse < 0.05 * truth.coefficients["sd"]).all()
    if command != "sample":
        error = np.hypot(found.log_evidence_mcse, truth.log_evidence_mcse)
        assert_within_error(found.log_evidence, error, truth.log_evidence)


def test_a_weight_must_be_whole():
    with pytest.raises(dm.InputError, match="row 1, column 'w': a weight is a number of rows"):
        dm.check({"target": regression(DATA.assign(w=0.5), weights="w")})


def r_squared(data, models):
    z = (data - data.mean()).to_numpy()
    gram, y = z.T @ z, list(data).index("y")
    others = np.delete(np.arange(len(gram)), y)
    parts = (others[m] for m in models)
    return (
        np.array([gram[y, c] @ np.linalg.solve(gram[c][:, c], gram[c, y]) for c in parts])
        / gram[y, y]
    )


def hyper_g_evidence(r2, k, n):
    """By adaptive quadrature over u = g / (1 + g), which is Beta(1, 1/2) when a = 3."""
    top = -(n - 1) / 2 * np.log1p(-r2)

    def integrand(t):  # u = 1 - t², which takes away the prior's pole
        return np.exp(k * np.log(t) - (n - 1) / 2 * np.log1p(-(1 - t * t) * r2) - top / 2)

    return np.log(quad_vec(integrand, 0, 1, epsrel=1e-13, norm="max")[0]) + top / 2


@pytest.mark.parametrize(("p", "method"), [(6, None), (15, None), (15, "tempered_gibbs")])
def test_hyper_g_on_uscrime_matches_quadrature(p, method, monkeypatch):
    data = uscrime().iloc[:, -p - 1 :]
    if p > 6:
        monkeypatch.setattr("dmcmc_cli.models.regression.selection.integrated.MOST_LISTED", 1)
    models = np.array(list(product([False, True], repeat=p)))
    logs = hyper_g_evidence(r_squared(data, models), models.sum(axis=1), len(data))
    result = dm.sample(config(regression(data, prior={"g": "hyper_g", "inclusion": 0.5}), method))
    assert_probabilities(result.inclusion, softmax(logs) @ models)
    if not method:
        assert result.log_evidence == pytest.approx(logsumexp(logs) - p * np.log(2), abs=1e-6)


def test_bric_is_the_larger_of_n_and_p_squared_and_is_stated():
    data = linear_data(30, 8)
    named, given = (dm.exact(config(regression(data, prior={"g": g}))) for g in ("bric", 64))
    assert named.log_evidence == given.log_evidence
    assert "g = max(n, p²) = 64" in str(named.description)
    assert "Beta(1, 1.5)" in str(named.description)


def test_the_default_prior_on_size_moves_smoothly_with_the_columns():
    data = linear_data(72, 50)
    lines = (dm.check({"target": regression(data.iloc[:, -p - 1 :])}) for p in range(28, 44))
    sizes = [float(re.search(r"([\d.]+) expected", str(own))[1]) for own in lines]
    assert np.abs(np.diff(np.log(sizes))).max() < 0.03


def test_the_linear_fit_is_least_squares_as_g_grows():
    data = DATA.drop(columns="w").assign(x0=DATA["x0"] * 50 + 300)
    x, n = np.column_stack([data[["x0", "x1", "x2"]], np.ones(40)]), 40
    fitted, (squares,), *_ = np.linalg.lstsq(x, data["y"])
    law = stats.t(n - 1, fitted, np.sqrt(squares / (n - 1) * np.linalg.inv(x.T @ x).diagonal()))
    fit = dm.vi(config(regression(data, prior={"g": 1e10})), "out")
    truth = [law.mean(), law.std(), *law.interval(0.95)]
    np.testing.assert_allclose(fit.coefficients[["mean", "sd", "low", "high"]].T, truth, 1e-6)
    predicted = dm.predict("out", data)
    np.testing.assert_allclose(predicted["mean"], x @ fitted, atol=1e-6)
    spread = np.sqrt(squares / (n - 1) * (1 + (x * np.linalg.pinv(x).T).sum(axis=1)))
    assert_within_error(
        predicted["high"], 0.045 * spread, stats.t(n - 1, x @ fitted, spread).ppf(0.975)
    )
    assert "Effects" in dm.write_report(fit).read_text()


def test_the_linear_fit_mixes_over_g_as_selection_does():
    target = regression(DATA, prior={"g": "hyper_g"}, exclude=["w"])
    fit = dm.vi(config(target))
    sure = dm.exact(config(target | {"prior": {"g": "hyper_g", "inclusion": 1 - 1e-12}}))
    table, averaged = fit.coefficients, sure.coefficients
    assert fit.log_evidence == pytest.approx(sure.log_evidence, abs=1e-6)
    np.testing.assert_allclose(table["mean"], averaged["mean"], 1e-6)
    np.testing.assert_allclose(table["sd"][:3], averaged["sd"][:3], 1e-6)
    for end in ("low", "high"):
        assert_within_error(averaged[end], 0.045 * table["sd"], table[end])


def test_linear_models_are_compared_by_their_evidence():
    variants = [
        {"name": n, "target": {"predictors": c}} for n, c in (("a", ["x0"]), ("b", ["x0", "x1"]))
    ]
    table = dm.compare({"target": regression(DATA), "compare": variants}).compare
    r2 = r_squared(DATA[["x0", "x1", "y"]], np.array([[True, False], [True, True]]))
    logs = (39 - np.array([1, 2])) / 2 * np.log(41) - 39 / 2 * np.log(1 + 40 * (1 - r2))
    assert table["log_bayes_factor"][1] == pytest.approx(logs[1] - logs[0])
    variants[1]["target"]["intercept"] = False
    with pytest.raises(dm.InputError, match="same flat priors"):
        dm.compare({"target": regression(DATA), "compare": variants})


@pytest.mark.parametrize("method", [None, "tempered_gibbs"])
def test_averaged_logistic_coefficients_match_quadrature(method):
    x, y = DATA["x0"].to_numpy() + 2, (DATA["y"] > 0).to_numpy()
    grid = np.linspace(-8, 8, 801)
    eta = grid[:, None, None] + grid[:, None] * x
    likelihood = np.exp((y * eta - np.logaddexp(0, eta)).sum(axis=2))
    prior = softmax(-(grid**2) / 8)
    mass = likelihood * np.outer(prior, prior)
    within = mass.sum() / (mass.sum() + prior @ likelihood[:, 400])
    mass[:, 400] += prior * likelihood[:, 400]
    laws = np.array([mass.sum(axis=1), mass.sum(axis=0)]) / mass.sum()
    keys = {"standardize": False, "prior": {"sd": 2, "intercept_sd": 2, "inclusion": 0.5}}
    target = regression(pd.DataFrame({"x": x, "y": y}), "logistic", **keys)
    result = dm.sample(config(target, method, mcse=0.005))
    table, mean = result.coefficients, laws @ grid
    sd = np.sqrt(laws @ grid**2 - mean**2)
    assert_within_error(table["mean"], table["mcse"], mean)
    assert_within_error(table["sd"], 0.02 * sd, sd)
    assert_within_error(table["high"], 0.07 * sd, grid[(laws.cumsum(axis=1) < 0.975).sum(axis=1)])
    assert_within_error(table["p_positive"], 0.01, laws @ (grid > 0))
    assert_within_error(table["mean_if_included"][1], 0.02 * sd[1], mean[1] / within)
    np.testing.assert_allclose(table["or_high"], np.exp(table["high"]))
    models = result.models.set_index("predictors")
    assert_within_error(models["probability"]["x"], models["mcse"]["x"], within)
    assert 0 < models["mcse"]["x"] < 0.02


def test_on_80_columns_a_ratio_stands_beside_its_interval(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    data = data_for("logistic").rename(columns={"x0": "systolic_blood_pressure_at_entry"})
    print_frame(dm.vi(config(regression(data, "logistic"))).coefficients, out := io.StringIO())
    assert "odds_ratio or_low or_high" in " ".join(out.getvalue().splitlines()[0].split())


def test_one_effect_on_hundreds_of_copies_is_one_set_of_them_all():
    data = linear_data(100, 2, signal=3)
    copies = pd.DataFrame(np.tile(data[["x0"]], 400)).add_prefix("c")
    sets = dm.sample(config(regression(copies.join(data[["x1", "y"]])))).credible_sets
    assert sorted(sets.groupby("set").size()) == [1, 400]


def test_two_likely_effects_are_not_one_set():
    z = np.linalg.qr(np.c_[np.ones(100), np.random.default_rng(0).normal(size=(100, 3))])[0].T[1:]
    a, b = 2 * z[0] + z[1], 2 * z[0] - z[1]
    data = pd.DataFrame({"a": a, "b": b, "y": 0.18 * (a + b) + z[2]})
    result = dm.exact(config(regression(data, prior={"inclusion": 0.5})))
    assert result.inclusion["probability"].between(0.88, 0.95).all()
    assert result.credible_sets.empty


@pytest.mark.parametrize(("chance_alone", "is_set"), [(0.2, False), (0.6, True)])
def test_a_member_of_a_set_must_stand_in_for_the_others(chance_alone, is_set):
    """a has a chance of 0.94, and beside it b has one of 0.2."""
    is_in = np.array([[1, 1, 0, 0], [1, 0, 1, 0]], bool)
    weights = np.array([0.94 * 0.2, 0.94 * 0.8, 0.06 * chance_alone, 0.06 * (1 - chance_alone)])
    members, coverage = _SetFinder(is_in, weights, np.array([[1, 0.8], [0.8, 1]])).grow(0)
    assert (members, coverage > 0.95) == ([0, 1] if is_set else [0], is_set)


def test_a_notebook_shows_the_verdict_the_table_and_the_plots():
    result = dm.sample(config(regression(DATA.rename(columns={"x0": "<b>"}), exclude=["w"])))
    page = result._repr_html_()
    assert "Exact" in page and "&lt;b&gt;" in page and "<b>" not in page
    assert result.plots()["Inclusion"].axes and result.plots()._repr_html_().count("<img") >= 2


# Cross-validation


def test_leaving_one_out_matches_least_squares_on_the_rest():
    data = DATA.drop(columns="w")[:20]
    settings = config(regression(data, prior={"g": 1e10})) | {"cv": {"folds": 20, "fit": "vi"}}
    result = dm.cv(settings)
    x, y = np.c_[np.ones(20), data[["x0", "x1", "x2"]]], data["y"].to_numpy()
    hat = x @ np.linalg.pinv(x)
    left, residuals = 1 - hat.diagonal(), y - hat @ y
    scale = np.sqrt((residuals @ residuals - residuals**2 / left) / 18 / left)
    np.testing.assert_allclose(result.predictions["mean"], y - residuals / left, atol=1e-6)
    found = result.scores.set_index("metric")["value"]
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean((residuals / left) ** 2)))
    assert_within_error(
        found["log_score"], 0.01, stats.t(18, 0, scale).logpdf(residuals / left).mean()
    )


def test_selection_inside_the_folds_finds_nothing_in_noise():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(40, 200))).add_prefix("x").assign(y=rng.normal(size=40))
    target = regression(data, prior={"inclusion": {"expected": 10}, "max_size": 5})
    result = dm.cv(config(target, steps=2000) | {"cv": {"folds": 4}})
    inside = dm.predict(dm.sample(config(target, steps=2000)), data)["mean"]
    assert data["y"].corr(inside) > 0.6 > 0.35 > data["y"].corr(result.predictions["mean"])


def test_cv_predicts_every_row_and_plots_its_calibration():
    data = data_for("logistic").assign(g=["rare", *"ab" * 19, "a"])
    data.loc[5, "x1"] = np.nan
    data.to_csv("d.csv", index=False)
    target = regression("d.csv", "logistic", missing="drop", weights="w")
    path = write("c.yaml", config(target) | {"cv": {"folds": 5, "fit": "vi"}})
    metrics = printed_table(dmcmc("cv", path, "--out", "out"))["metric"]
    assert list(metrics) == ["log_score", "auc", "brier", "calibration_slope"]
    table = dm.load("out").predictions
    assert table["mean"].isna().equals((data["w"] == 0) | data["x1"].isna())
    chances = np.where(data["y"], table["mean"], 1 - table["mean"])[data["w"] == 1]
    np.testing.assert_allclose(table["log_score"][data["w"] == 1], np.log(chances), atol=1e-5)
    assert "Calibration" in dm.write_report("out").read_text()


def test_scores_match_their_definitions_and_their_errors_the_spread_between_samples():
    rng, tables = np.random.default_rng(0), []
    for _ in range(300):
        eta = rng.normal(0, 1.5, 400).round(1)
        y = (rng.random(400) < expit(0.7 * eta)) * 1.0
        held = pd.DataFrame(
            {"observed": y, "mean": expit(eta), "log_score": eta, "size": 1, "weight": 1}
        )
        tables.append(scores(held, is_yes_no=True).set_index("metric"))
    wins = stats.mannwhitneyu(eta[y == 1], eta[y == 0]).statistic
    assert tables[-1]["value"]["auc"] == pytest.approx(wins / y.sum() / (400 - y.sum()))
    assert tables[-1]["value"]["brier"] == pytest.approx(np.mean((y - expit(eta)) ** 2))
    values, errors = (np.array([t[key] for t in tables]) for key in ("value", "se"))
    assert_within_error(values.std(axis=0) / errors.mean(axis=0), 600**-0.5, 1)
    assert_within_error(values[:, 3].mean(), errors[:, 3].mean() / 300**0.5, 0.7, slack=0.01)


def test_a_prior_on_the_intercept_is_in_the_datas_units_in_any_letter_case():
    data = linear_data(p=2).assign(x0=lambda d: d["x0"] + 120, y=lambda d: d["y"] > 0)
    prior = {"coefficients": {"Intercept": {"mean": -7, "sd": 0.01}}}
    fit = dm.vi(config(regression(data, "logistic", prior=prior)))
    assert fit.coefficients["mean"][0] == pytest.approx(-7, abs=0.01)
