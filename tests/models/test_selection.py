import itertools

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
    row,
    uscrime,
    write,
)
from scipy import special, stats

import dmcmc_cli as dm
from dmcmc_cli.commands.jobs import model_of
from dmcmc_cli.config import load_config
from dmcmc_cli.inference import simulation
from dmcmc_cli.models.regression.selection import working_set

pytestmark = pytest.mark.usefixtures("never_exact")
# Enumerations of all 2^15 models, in the order of the columns.
USCRIME = {
    "g = 47": (
        {"g": 47, "inclusion": 0.5},
        [.8503615, .2306890, .9775864, .6654873, .4215797, .1567424, .1603299, .3301836,
         .6792925, .2082608, .5996084, .3124840, .9974810, .8963338, .3333490],
    ),
    "g = 225": (
        {"g": 225, "inclusion": 0.5},
        [.7537284, .1470931, .9458708, .6568964, .3859909, .0822944, .0933885, .2259567,
         .5064093, .1130669, .4488604, .1818598, .9951920, .7830442, .1859674],
    ),
    "beta": (
        {"inclusion": {"beta": [1, 1]}},
        [.8524956, .2791336, .9635956, .6866073, .4505230, .2272407, .2460817, .3973717,
         .7009735, .2726926, .6346032, .3988638, .9963274, .8796042, .4061156],
    ),
    "Zellner-Siow": (
        {"g": "zellner_siow", "inclusion": 0.5},
        [.8497938, .2703865, .9734987, .6642506, .4477211, .1987747, .2015977, .3653004,
         .6881824, .2484557, .6088983, .3545607, .9964071, .8955326, .3657243],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", USCRIME)
def test_uscrime(name):
    prior, truth = USCRIME[name]
    settings = config(regression(uscrime(), prior=prior), mcse=0.003)
    exact, sampled = dm.exact(settings).inclusion, dm.sample(settings).inclusion
    np.testing.assert_allclose(exact["probability"], truth, atol=1e-6)
    assert_probabilities(sampled, truth, 0.003)
    for column in ("coef_mean", "coef_sd"):  # Their error is about that of a probability, in sds.
        assert_within_error(sampled[column], 0.006 * exact["coef_sd"], exact[column])


def test_the_best_uscrime_model_and_its_bayes_factor():
    result = dm.exact({"target": regression(uscrime(), prior=USCRIME["g = 47"][0])})
    assert result.models["probability"][0] == pytest.approx(0.0246958, abs=1e-7)
    assert result.best_log_target == pytest.approx(24.557279 + 15 * np.log(0.5))


def test_coefficients_match_a_fit_of_every_model():
    data, g = linear_data(n=30, p=3), 10.0
    x, y, s = (
        data.drop(columns="y") - data.drop(columns="y").mean(),
        data["y"] - data["y"].mean(),
        g / (1 + g),
    )
    logs, moments = [], np.zeros((8, 2, 3))
    for i, model in enumerate(map(list, itertools.product([False, True], repeat=3))):
        inverse = np.linalg.inv(x.loc[:, model].T @ x.loc[:, model])
        fitted = inverse @ (x.loc[:, model].T @ y)
        left = y @ y - s * fitted @ (x.loc[:, model].T @ y)
        logs.append(-sum(model) / 2 * np.log1p(g) - 29 / 2 * np.log(left))
        moments[i][:, model] = s * fitted, (s * fitted) ** 2 + s * left / 27 * np.diag(inverse)
    mean, square = np.tensordot(special.softmax(logs), moments, 1)
    table = dm.exact({"target": regression(data, prior={"g": g, "inclusion": 0.5})}).inclusion
    np.testing.assert_allclose(table["coef_mean"], mean)
    np.testing.assert_allclose(table["coef_sd"], np.sqrt(square - mean**2))


@pytest.mark.parametrize("method", [None, "informed", "naive"])
def test_certain_predictors_converge_all_the_same(method):
    i = np.arange(1, 101)
    data = pd.DataFrame(
        {"a": np.sin(i), "b": np.cos(2 * i), "c": np.sin(3 * i + 1), "d": np.cos(5 * i)}
    )
    data["y"] = data["a"] + data["b"] + 0.3 * np.sin(7.3 * i)
    result = dm.sample(config(regression(data, prior={"g": 100, "inclusion": 0.5}), method))
    assert result.converged
    assert_within_error(
        result.inclusion["probability"], result.inclusion["mcse"], [1, 1, 0.090917, 0.090531], 1e-6
    )


def prior_only(p, **keys):
    """With g near 0 every Bayes factor is 1, and the posterior is the prior."""
    keys["prior"] = keys.get("prior", {}) | {"g": 1e-12}
    return dm.exact({"target": regression(linear_data(p=p), **keys)})


def test_always_is_outside_the_model_prior():
    result = prior_only(3, always=["x0"], prior={"inclusion": {"beta": [1, 1]}})
    models = result.models.sort_values("size")
    np.testing.assert_allclose(models["probability"], [1 / 3, 1 / 6, 1 / 6, 1 / 3])
    assert tuple(row(result.inclusion, "x0")[["probability", "mcse"]]) == (1, 0)


@pytest.mark.parametrize("max_size", [None, 2])
@pytest.mark.parametrize("inclusion", [0.3, {"expected": 1.5}, {"beta": [2, 5]}, "p.csv"])
def test_the_prior_is_normalised_and_its_marginals_are_reported(inclusion, max_size):
    write("p.csv", "variable,probability\nx4,0.5\nx3,0.4\nx2,0.3\nx1,0.2\nX0,0.1")
    result = prior_only(5, prior={"inclusion": inclusion, "max_size": max_size})
    assert result.log_evidence == pytest.approx(0, abs=1e-9)
    assert len(result.models) == (16 if max_size else 32)
    np.testing.assert_allclose(result.inclusion["prior"], result.inclusion["probability"])
    if max_size is None:
        expected = {"p.csv": [0.1, 0.2, 0.3, 0.4, 0.5], "{'beta': [2, 5]}": 2 / 7}.get(
            str(inclusion), 0.3
        )
        np.testing.assert_allclose(result.inclusion["prior"], expected)


def test_max_size_bounds_the_sampled_models():
    result = dm.sample(config(regression(linear_data(), prior={"max_size": 2, "g": 0.01})))
    assert (len(result.models), result.draws["size"].max()) == (16, 2)


@pytest.mark.parametrize(("n", "p", "signal"), [(60, 4, 1), (20_000, 4, 3), (30, 400, 3)])
def test_identical_columns_share_their_probability_and_a_credible_set(n, p, signal):
    data = linear_data(n, p, signal=signal).assign(copy=lambda d: d["x0"])
    result = dm.sample(config(regression(data)))
    assert result.converged
    assert np.isfinite(result.inclusion.drop(columns="variable")).all(axis=None)
    assert_probabilities(result.inclusion.set_index("variable").loc[["x0", "copy"]], 0.5)
    assert {"x0", "copy"} in list(result.credible_sets.groupby("set")["variable"].apply(set))


def test_a_constant_is_named_and_ids_are_refused():
    result = dm.exact({"target": regression(linear_data().assign(flat=3))})
    assert "flat" in result.notes[0]
    assert "flat" not in set(result.inclusion["variable"])
    with pytest.raises(dm.InputError, match=r"'who'.*`exclude`"):
        dm.sample({"target": regression(linear_data().assign(who=[f"p{i}" for i in range(60)]))})


def test_pure_noise_on_wide_data_selects_next_to_nothing():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(71, 4001))).rename(columns={0: "y"})
    result = dm.sample(config(regression(data)))
    assert result.converged
    assert row(result.summary, "size")["mean"] < 5


@pytest.fixture
def tiny_core(monkeypatch):
    """Makes narrow data use a random subset, so that it can be checked against enumeration."""

    def tiny(space, *wishes):
        core = np.union1d([2], np.flatnonzero(~space.is_simple))
        return {"core": core, "subset": np.array(6)}

    monkeypatch.setattr(working_set, "_core", tiny)
    monkeypatch.setattr(working_set.GrowCore, "__call__", lambda self, plan, epoch: plan)


def with_group(data):
    group = np.array(["a", "b", "c"])[np.arange(len(data)) % 3]
    return data.assign(group=group, y=data["y"] + 0.5 * (group == "b"))


@pytest.mark.parametrize("method", [None, "naive"])
def test_subsets_and_groups_leave_the_posterior_exact(tiny_core, method):
    target = regression(with_group(linear_data(p=18)), prior={"max_size": 6}, always=["x9"])
    settings = config(target, method, mcse=0.004)
    exact = dm.exact(settings).inclusion
    assert row(exact, "group[b]")["probability"] == row(exact, "group[c]")["probability"]
    assert_probabilities(dm.sample(settings).inclusion, exact["probability"])


def two_explanations(kind, p, gap=0.01):
    """The signal is x0 + x1 + x2, and to within `gap` also x3 + x4 + x5. The rest is noise."""
    rng = np.random.default_rng(5)
    x, noise = rng.normal(size=(1000, 6)), rng.normal(size=(2, 1000))
    signal = x[:, :3].sum(axis=1)
    x[:, 3] = signal - x[:, 4] - x[:, 5] + gap * noise[0]
    y = signal + noise[1] if kind == "linear" else signal + 1.7 * noise[1] > 0
    data = pd.DataFrame(np.hstack([x, rng.normal(size=(1000, p - 6))])).add_prefix("x")
    return regression(data.assign(y=y), kind, prior={"inclusion": 1e-4})


@pytest.mark.parametrize(
    ("kind", "p", "gap"),
    [("linear", 6, 0), ("linear", 30, 0.01), ("linear", 600, 0.01), ("logistic", 600, 0.01)],
)
def test_two_models_that_share_no_predictor_each_get_their_probability(kind, p, gap):
    """Under so sparse a prior the noise columns change nothing, so six can be enumerated."""
    truth = dm.exact({"target": two_explanations(kind, 6, gap)}).inclusion
    assert truth["probability"].between(0.1, 0.9).all()
    for seed in range(3):
        result = dm.sample(config(two_explanations(kind, p, gap), seed=seed, max_seconds=20))
        found = result.inclusion[:6]
        assert result.converged
        error = np.hypot(found["mcse"], truth["mcse"])
        assert_within_error(found["probability"], error, truth["probability"])


def test_a_warm_up_that_is_cut_short_is_never_converged_but_can_be_taken_up_again(monkeypatch):
    """Without the search at the end of warm-up, the chains would all agree on one model."""
    with monkeypatch.context() as patched:
        patched.setattr(simulation, "WARMUP_SHARE", 0.0)
        hasty = dm.sample(config(two_explanations("linear", 200), max_seconds=0.5), "out")
    assert not hasty.converged
    assert "ended warm-up before it was finished" in hasty.verdict
    truth = dm.exact({"target": two_explanations("linear", 6)}).inclusion
    result = dm.resume("out", ["run.max_seconds=600"])
    assert result.converged
    assert any("Took up warm-up again" in decision for decision in result.decisions)
    assert_probabilities(result.inclusion[:6], truth["probability"])


def logistic_truth(data, sd):
    """By quadrature: the probabilities that each of two slopes is in, and their means."""
    grid = np.linspace(-5, 5, 81)
    x = stats.zscore(data[["a", "b"]].to_numpy(), ddof=1)
    masses, means = [], []
    for model in itertools.product([0, 1], repeat=2):
        axes = [grid if included else np.zeros(1) for included in (1, *model)]
        z = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
        prior = special.softmax(-0.5 * (z**2).sum(axis=1))
        eta = sd * z @ np.column_stack([np.ones(len(x)), x]).T
        joint = prior * np.exp(special.log_expit(eta * (2 * data["y"].to_numpy() - 1)).sum(axis=1))
        masses.append(joint.sum())
        means.append(sd * joint @ z[:, 1:])
    masses = np.array(masses)
    chances = np.array([masses[2:].sum(), masses[1::2].sum()]) / masses.sum()
    return chances, np.sum(means, axis=0) / masses.sum() / data[["a", "b"]].std().to_numpy(), masses


def logistic_case(shape):
    rng = np.random.default_rng(3)
    a = rng.normal(size=30)
    data = pd.DataFrame({"a": a, "b": a + 0.4 * rng.normal(size=30)})
    outcomes = {
        "usual": a + rng.logistic(size=30) > 0,
        "separable": a > 0,
        "unbalanced": a == np.sort(a)[-3],
    }
    if shape == "miscoded":
        data.loc[0, "b"], shape = 999, "usual"
    data["y"] = outcomes[shape].astype(int)
    return data, regression(data, "logistic", prior={"sd": 3, "intercept_sd": 3, "inclusion": 0.5})


@pytest.mark.parametrize("shape", ["usual", "separable", "unbalanced", "miscoded"])
def test_logistic_selection_matches_quadrature(shape):
    data, target = logistic_case(shape)
    chances, means, masses = logistic_truth(data, 3)
    table, exact = dm.sample(config(target, mcse=0.002)).inclusion, dm.exact({"target": target})
    assert_probabilities(table, chances, 0.002)
    assert_within_error(table["coef_mean"], 0.01 * table["coef_sd"], means)
    assert_probabilities(exact.inclusion, chances)
    assert_within_error(exact.log_evidence, exact.log_evidence_mcse, np.log(masses.mean()))


@pytest.mark.parametrize("shape", ["separable", "miscoded"])
def test_tempered_logistic_selection_gives_the_evidence(shape):
    data, target = logistic_case(shape)
    chances, _, masses = logistic_truth(data, 3)
    result = dm.sample({"seed": 1, "target": target, "sampler": {"tempering": 6}})
    assert_probabilities(result.inclusion, chances)
    assert_within_error(result.log_evidence, result.log_evidence_mcse, np.log(masses.mean()))


def test_logistic_subsets_and_groups_match_enumeration(tiny_core):
    data = with_group(linear_data(n=80, p=13, signal=1)).assign(y=lambda d: d["y"] > 0)
    settings = config(regression(data, "logistic", prior={"max_size": 2}), mcse=0.004)
    exact, sampled = dm.exact(settings).inclusion, dm.sample(settings).inclusion
    error = np.hypot(exact["mcse"], sampled["mcse"])
    assert_within_error(sampled["probability"], error, exact["probability"])


def test_predictions_match_the_students_t_of_a_certain_model():
    data, g = with_group(linear_data(n=40, p=2, signal=5)), 40.0
    settings = config(regression(data, always=["group"]))
    dm.sample(settings, "out")
    new = data.iloc[:3, ::-1].drop(columns="y")
    new.to_csv("new.csv", index=False)
    table = printed_table(dmcmc("predict", "out", "new.csv"))

    x = pd.get_dummies(data.drop(columns="y"), drop_first=True).astype(float)
    x, y, s = (x - x.mean()).to_numpy(), data["y"] - data["y"].mean(), g / (1 + g)
    hat = x @ np.linalg.solve(x.T @ x, x.T)
    mean = data["y"].mean() + s * hat[:3] @ y
    scale = np.sqrt((y @ y - s * y @ hat @ y) / 39 * (1 + 1 / 40 + s * np.diag(hat)[:3]))
    np.testing.assert_allclose(table["mean"], mean, rtol=1e-6)
    quantile_se = 2.9 * scale / 4000**0.5
    assert_within_error(table["high"], quantile_se, mean + stats.t.ppf(0.975, 39) * scale)

    new.assign(group="z").to_csv("new.csv", index=False)
    outcome = dmcmc("predict", "out", "new.csv")
    assert outcome.exit_code == 2
    assert "row 2, column 'group': the level 'z'" in outcome.stderr


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_predictions_follow_the_units_of_the_response(unit):
    data = linear_data(n=40, p=2, signal=5)
    usual, scaled = (
        dm.predict(dm.exact({"target": regression(data.assign(y=data["y"] * u))}), data[:3])
        for u in (1, unit)
    )
    np.testing.assert_allclose(scaled.iloc[:, 1:] / unit, usual.iloc[:, 1:], rtol=1e-5)


def test_logistic_predictions_agree_between_sample_and_vi():
    data = linear_data(n=300, p=2, signal=2).assign(y=lambda d: d["y"] > 0)
    settings = config(regression(data, "logistic"), ess=4000)
    sampled, fitted = (dm.predict(run(settings), data[:5]) for run in (dm.sample, dm.vi))
    spread = (fitted["high"] - fitted["low"]) / 3.92
    assert_within_error(sampled["mean"], spread / 1500**0.5, fitted["mean"])
    assert_within_error(sampled["low"], 3 * spread / 1500**0.5, fitted["low"])
    assert ((fitted["mean"] > 0.5) == (data["x0"] > 0.7 * data["x1"])[:5]).all()


def test_a_column_of_ones_may_serve_as_the_intercept():
    data = linear_data(p=2, signal=3).assign(intercept=1.0, y=lambda d: d["y"] + 50)
    target = regression(data, intercept=False, always=["intercept"], prior={"g": 1e6})
    fitted = (
        data[["x0", "x1", "intercept"]]
        @ np.linalg.lstsq(data[["x0", "x1", "intercept"]], data["y"])[0]
    )
    np.testing.assert_allclose(
        dm.predict(dm.exact({"target": target}), data)["mean"], fitted, atol=1e-3
    )


def test_the_empty_model_predicts_with_its_own_noise():
    data = linear_data(n=30, p=2, signal=0)
    result = dm.exact({"target": regression(data, intercept=False, prior={"inclusion": 1e-12})})
    scale = np.sqrt((data["y"] ** 2).mean())
    assert_within_error(
        dm.predict(result, data[:1])["high"], 3 * scale / 4000**0.5, stats.t.ppf(0.975, 30) * scale
    )


def test_a_core_with_no_room_is_not_converged(tiny_core):
    data = linear_data(n=200, p=18).assign(y=lambda d: d["y"] + d.iloc[:, 4:14].sum(axis=1))
    assert "room for every predictor" in dm.sample(config(regression(data), steps=5000)).verdict


@pytest.mark.parametrize("noise", [1e-7, 0])
def test_a_response_that_is_fitted_exactly_selects_only_its_own_predictors(noise):
    data = linear_data(n=50, p=8)
    data["y"] = data["x0"] - 2 * data["x1"] + noise * data["y"]
    for command in (dm.sample, dm.exact):
        result = command(config(regression(data, prior={"g": "zellner_siow"}), steps=20_000))
        chances = result.inclusion["probability"]
        assert chances[:2].min() > 0.9999 and chances[2:].max() < 1e-4
        assert "rounding" in result.notes[0]


@pytest.mark.parametrize("kind", ["linear", "logistic"])
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_however_extreme_change_no_probability(kind, scale):
    data = linear_data(signal=1.5)
    data["y"] = data["y"] > 0 if kind == "logistic" else data["y"]
    scaled = data.assign(
        x0=scale * data["x0"], y=data["y"] if kind == "logistic" else data["y"] * scale
    )
    usual, found = (dm.sample(config(regression(d, kind))).inclusion for d in (data, scaled))
    errors = np.hypot(usual["mcse"], found["mcse"])
    assert_within_error(found["probability"], errors, usual["probability"], slack=1e-6)


@pytest.mark.parametrize("p", [14, 300])
def test_a_spectrum_of_nearly_collinear_columns_is_scored_as_a_fresh_fit_scores_it(p):
    """Smooth curves with a little noise, whose variance inflation factors pass a million."""
    rng, channels = np.random.default_rng(0), np.linspace(0, 1, p)
    curves = np.cos(np.outer(np.arange(12), 3 * channels)) / 2.5 ** np.arange(12)[:, None]
    x = (loadings := rng.normal(size=(80, 12))) @ curves + 3e-4 * rng.normal(size=(80, p))
    data = pd.DataFrame(x).add_prefix("x").assign(y=loadings[:, :8].sum(1) + rng.normal(0, 0.1, 80))
    settings = config(regression(data), "tempered_gibbs", steps=3000) | {"output": {"states": True}}
    draws, model = dm.sample(settings).draws[::20], model_of(load_config(settings))
    truth = [model.log_target(x) for x in draws.iloc[:, -p:].to_numpy(np.int8)]
    assert draws["size"].mean() > 6
    np.testing.assert_allclose(draws["log_target"], truth, atol=1e-3)


def test_copies_that_few_of_many_rows_carry_form_one_set():
    rare = np.isin(np.arange(60_000), [1, 4, 7, 10]).astype(float)
    y = 9 * rare + np.random.default_rng(0).normal(size=len(rare))
    result = dm.exact({"target": regression(pd.DataFrame({"a": rare, "b": rare, "y": y}))})
    assert list(result.credible_sets["set"]) == [1, 1]
