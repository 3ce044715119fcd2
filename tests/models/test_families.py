"""Each family with no closed form, against quadrature and by simulation-based calibration."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from helpers import assert_within_error, config, dmcmc, printed_table, regression, thorough, write
from scipy import stats
from scipy.special import expit, logsumexp, softmax

import dmcmc_cli as dm

FAMILIES = {
    "logistic": {"kind": "logistic_regression"},
    "poisson": {"kind": "count_regression", "distribution": "poisson", "exposure": "time"},
    "negative_binomial": {"kind": "count_regression", "exposure": "time"},
}
LOG_DISPERSION, LOG_SD = stats.norm(np.log(0.3), 3), stats.norm(np.log(0.5), 1)  # their priors


def law(family, eta, time, dispersion):
    if family == "logistic":
        return stats.bernoulli(expit(eta))
    mean = time * np.exp(eta)
    if family == "poisson":
        return stats.poisson(mean)
    return stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean))


def simulated(family, n=14):
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"a": rng.normal(size=n), "b": rng.normal(size=n)})
    data = data.assign(time=rng.uniform(1, 3, n), w=np.resize([1, 2, 3], n))
    eta = 0.5 * data["a"] * (1 + data["b"])
    return data.assign(y=law(family, eta, data["time"], 0.3).rvs(random_state=rng))


def target_for(family, data, **keys):
    prior = {"sd": 0.5, "intercept_sd": 0.5, "inclusion": 0.5} | keys.pop("prior", {})
    return (
        {"data": data, "response": "y", "standardize": False, "prior": prior}
        | FAMILIES[family]
        | keys
    )


@cache
def by_quadrature(family, columns, is_rich, is_learnt):
    """The log evidence, and the means of the intercept, each slope and the log of any
    hyperparameter. It is a quasi-Monte Carlo rule on the prior, good to about 0.003."""
    data, k = simulated(family), len(columns) + 1
    data["a:b"], weights = data["a"] * data["b"], data["w"] if is_rich else np.ones(len(data))
    z = stats.norm.ppf(stats.qmc.Sobol(k + 2, seed=0).random(2**17))
    log_dispersion, log_sd = (
        law.mean() + law.std() * u for law, u in zip((LOG_DISPERSION, LOG_SD), z.T)
    )
    thetas = 0.5 * z[:, 2:]
    thetas[:, 1:] *= np.exp(log_sd[:, None]) / 0.5 if is_learnt else 1
    eta = (thetas[:, :1] + thetas[:, 1:] @ data[list(columns)].T.to_numpy()).clip(-30, 30)
    logs = law(family, eta, data["time"].to_numpy(), np.exp(log_dispersion[:, None]))
    logs = logs.logpmf(data["y"].to_numpy()) @ weights
    means = softmax(logs) @ np.column_stack([thetas, log_dispersion, log_sd])
    return logsumexp(logs) - np.log(len(logs)), pd.Series(
        means, ["intercept", *columns, "dispersion", "prior_sd"]
    )


CASES = [(family, family != "poisson", False) for family in FAMILIES]
CASES += [("poisson", True, True), ("negative_binomial", False, True)]


@pytest.mark.parametrize(("family", "is_rich", "is_learnt"), CASES)
def test_every_command_matches_quadrature(family, is_rich, is_learnt):
    """A rich case has an interaction and weights."""
    keys = {"predictors": ["a", "b"], "prior": {"sd": "auto"} if is_learnt else {}}
    keys |= {"terms": ["a*b"], "weights": "w"} if is_rich else {}
    target = target_for(family, simulated(family), **keys)
    models = dict.fromkeys([(), ("a",), ("b",), ("a", "b")], 1 / 4)
    models |= {("a", "b"): 1 / 8, ("a", "b", "a:b"): 1 / 8} if is_rich else {}
    evidences, means = zip(*(by_quadrature(family, m, is_rich, is_learnt) for m in models))
    logs, slack = np.log(list(models.values())) + evidences, 0.01

    fit = dm.vi(config(target))
    table = fit.coefficients.set_index("variable")
    assert fit.converged and fit.run["elbo"] < evidences[-1] + slack
    assert_within_error(fit.log_evidence, fit.log_evidence_mcse, evidences[-1], slack)
    assert_within_error(table["mean"], table["mcse"], means[-1][table.index], slack)
    for name in {"dispersion", "prior_sd"} & set(fit.draws):
        drawn = np.log(fit.draws[name])
        assert_within_error(drawn.mean(), drawn.std() / 3000**0.5, means[-1][name], slack)

    averaged = softmax(logs) @ pd.DataFrame(means).fillna(0)
    exact = dm.exact(config(target))
    assert_within_error(exact.log_evidence, exact.log_evidence_mcse, logsumexp(logs), slack)
    for result in (exact, dm.sample(config(target, "tempered_gibbs", mcse=0.004))):
        table = result.inclusion
        chances = [softmax(logs) @ [name in m for m in models] for name in table["variable"]]
        assert result.converged
        assert_within_error(table["probability"], table["mcse"], chances, slack / 4)
        table = result.coefficients.set_index("variable")
        assert_within_error(table["mean"], table["mcse"], averaged[table.index], slack / 2)
        for name in {"dispersion", "prior_sd"} & set(result.coefficient_draws):
            drawn = np.log(result.coefficient_draws.groupby("draw")[name].first())
            assert_within_error(drawn.mean(), drawn.std() / 1000**0.5, averaged[name], slack)


def rival_explanations(family):
    """Either a factor or the dispersion explains the spread. A learnt sd too depends on which."""
    rng, n = np.random.default_rng(4), 70
    site = np.arange(n) % 12
    y = rng.poisson(
        np.exp(3 + (1.0 if family == "logistic" else 0.4) * rng.normal(size=12)[site])
        * rng.gamma(20, 0.05, n)
    )
    data = pd.DataFrame({"a": rng.normal(size=n), "site": site.astype(str), "time": 1.0, "y": y})
    data["y"] = y > np.median(y) if family == "logistic" else y
    target = {"data": data, "response": "y", "predictors": ["a", "site"], "categorical": ["site"]}
    target |= FAMILIES[family] | {"prior": {"sd": "auto" if family == "logistic" else None}}
    models = dm.exact(config(target | {"prior": target["prior"] | {"inclusion": 0.5}})).models
    against = models["probability"][~models["predictors"].str.contains("site")].sum()
    return target | {"prior": target["prior"] | {"inclusion": [0.5, against]}}


@pytest.mark.parametrize(
    ("family", "tempering"),
    [("negative_binomial", "off"), ("negative_binomial", 4), ("logistic", "off")],
)
def test_chains_pass_between_models_that_need_other_hyperparameters(family, tempering):
    settings = config(rival_explanations(family))
    exact = dm.exact(settings)
    sampler = {"method": "tempered_gibbs", "tempering": tempering}
    found = dm.sample(settings | {"sampler": sampler, "run": {"mcse": 0.02, "ess": 500}})
    assert exact.inclusion["probability"][1] == pytest.approx(0.5, abs=0.02)
    assert found.converged and "jumps that refit" in str(found.decisions)
    errors = np.hypot(found.inclusion["mcse"], exact.inclusion["mcse"])
    assert_within_error(found.inclusion["probability"], errors, exact.inclusion["probability"])
    if tempering != "off":
        error = np.hypot(found.log_evidence_mcse, exact.log_evidence_mcse)
        assert_within_error(found.log_evidence, error, exact.log_evidence)


def test_outcomes_that_are_exactly_balanced_are_sampled_like_any_others():
    """The surrogate's mean is then 0 in the empty model, and has no direction."""
    data = pd.DataFrame({"a": np.sin(np.arange(16.0) ** 2), "y": [0, 1] * 8})
    settings = config(regression(data, "logistic"), mcse=0.002)
    exact, found = (
        dm.exact(settings),
        dm.sample(settings | {"sampler": {"method": "tempered_gibbs"}}),
    )
    sd = exact.coefficients["sd"]
    assert_within_error(found.coefficients["sd"], 0.02 * sd, sd)


@pytest.mark.parametrize(
    ("family", "n_seeds"),
    [(family, 60) for family in ("linear", "logistic", "negative_binomial")]
    + [thorough(family, 300) for family in ("linear", *FAMILIES)],
)
def test_simulation_based_calibration(family, n_seeds):
    """If the truth is drawn from the prior, its rank among the posterior's draws is uniform (Talts
    et al. 2018). A linear model's flat priors are invariant, so any intercept and σ will do."""
    rng, n, ranks, surprises = np.random.default_rng(0), 20, [], []
    for seed in range(n_seeds):
        x, time = stats.zscore(rng.normal(size=(n, 2))), rng.uniform(1, 3, n)
        is_in = rng.random(2) < 0.5 if (is_sampled := seed % 2) else np.ones(2, bool)
        truth = {
            "intercept": 0.5 * rng.normal(),
            "dispersion": np.exp(LOG_DISPERSION.rvs(random_state=rng)),
        }
        slopes, data = 0.5 * rng.normal(size=2) * is_in, pd.DataFrame(x, columns=["a", "b"])
        if family == "linear":
            root = np.linalg.cholesky(x[:, is_in].T @ x[:, is_in])
            slopes[is_in] = 2 * np.linalg.solve(root.T, rng.normal(size=is_in.sum()))
            data["y"] = truth["intercept"] + x @ slopes + rng.normal(size=n)
            target, truth["residual_sd"] = regression(data, prior={"g": 4, "inclusion": 0.5}), 1.0
        else:
            y = law(family, truth["intercept"] + x @ slopes, time, truth["dispersion"]).rvs(
                random_state=rng
            )
            target = target_for(family, data.assign(y=y, time=time), predictors=["a", "b"])
        if is_sampled:
            result = dm.sample(config(target, "tempered_gibbs", seed, steps=3000, chains=2))
            long, chances = result.coefficient_draws, result.inclusion["probability"]
            draws = long.pivot(index="draw", columns="variable", values="value").fillna(0)
            draws = draws.join(long.drop(columns=["variable", "value"]).groupby("draw").first())
            surprises += zip(is_in - chances, chances * (1 - chances))
        else:
            draws = dm.vi(config(target, seed=seed)).draws
        truth |= dict(zip("ab", slopes))
        ranks.append({
            name: (draws[name] < value).mean() + rng.random() * (draws[name] == value).mean()
            for name, value in truth.items() if name in draws
        })  # fmt: skip
    z = stats.norm.ppf(pd.DataFrame(ranks).fillna(0.5).clip(1e-4, 1 - 1e-4))
    assert z.shape[1] == 3 + (family in ("linear", "negative_binomial"))
    assert_within_error(z.mean(axis=0), len(z) ** -0.5, 0)
    assert_within_error(z.std(axis=0), (2 * len(z)) ** -0.5, 1)
    errors, variances = np.sum(surprises, axis=0)
    assert_within_error(errors, variances**0.5, 0)


def overdispersed(dispersion, n=400):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.normal(size=n), "time": rng.uniform(1, 9, n)})
    return data.assign(
        y=law("negative_binomial", 1 + 0.5 * data["a"], data["time"], dispersion).rvs(
            random_state=rng
        )
    )


@pytest.mark.parametrize("command", [dm.vi, dm.sample])
def test_poisson_says_when_its_data_is_overdispersed(command):
    notes = [command(config(target_for("poisson", overdispersed(d)))).notes for d in (1e-6, 0.1)]
    assert ["overdispersed" in str(own) for own in notes] == [False, True]


@pytest.mark.parametrize(("family", "dispersion"), [("poisson", 1e-6), ("negative_binomial", 0.5)])
@pytest.mark.parametrize("command", ["vi", "sample"])
def test_predicted_counts_follow_their_exposure_and_their_law(family, dispersion, command):
    overdispersed(dispersion, 4000).to_csv("d.csv", index=False)
    dmcmc(command, write("c.yaml", config(target_for(family, "d.csv"))), "--out", "out")
    write("new.csv", "a,TIME\n0,10\n1,100\n0,0")
    found = printed_table(dmcmc("predict", "out", "new.csv"))
    truth = law(family, np.array([1, 1.5]), np.array([10, 100]), dispersion)
    assert (found.loc[2, ["mean", "high"]] == 0).all()
    found, error = found[:2], (found["mean_high"] - found["mean_low"])[:2] / 3.92
    assert_within_error(found["mean"], error, truth.mean())
    assert_within_error(truth.cdf(found["high"]), 0.005, 0.975)
    assert (
        "lacks the model's 'time'" in dmcmc("predict", "out", write("new.csv", "a,b\n1,1")).stderr
    )


def test_cv_and_compare_score_counts_by_their_own_laws():
    data = overdispersed(0.5)
    target = target_for("negative_binomial", data, prior={"intercept_sd": 10})
    scores = dm.cv(config(target) | {"cv": {"folds": 4, "fit": "vi"}}).scores.set_index("metric")
    truth = law("negative_binomial", 1 + 0.5 * data["a"], data["time"], 0.5)
    assert scores["value"]["log_score"] == pytest.approx(truth.logpmf(data["y"]).mean(), abs=0.02)
    assert scores["value"]["rmse"] == pytest.approx((data["y"] - truth.mean()).std(), rel=0.03)
    assert_within_error(scores["value"]["coverage"], scores["se"]["coverage"], 0.96)
    variants = [{"name": name, "target": {"distribution": name}} for name in list(FAMILIES)[1:]]
    assert dm.compare(config(target) | {"compare": variants}).compare["log_bayes_factor"][1] > 100


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (("y", 1.5), "row 2, column 'y': a count must be a whole number"),
        (("time", -1), "row 2, column 'time': an exposure must be"),
        (("time", 0), "row 2, column 'time': there are events with no exposure"),
    ],
)
def test_a_bad_count_or_exposure_is_refused(cell, message):
    data = overdispersed(0.01, 20).astype(float)
    data.loc[1, cell[0]] = cell[1]
    with pytest.raises(dm.InputError, match=message):
        dm.check({"target": target_for("poisson", data)})


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_level_with_no_events_and_counts_in_millions_are_fitted(family):
    data = overdispersed(1e-9, 60).assign(arm=["a", "b", "c"] * 20, time=1e6)
    data["y"] = np.random.default_rng(0).poisson(1e6 * np.exp(data["a"])) * (data["arm"] != "c")
    fit = dm.vi(config({"data": data, "response": "y"} | FAMILIES[family]))
    table = fit.coefficients.set_index("variable")
    assert fit.converged and table["high"]["arm[c]"] < -10
    assert_within_error(table["mean"]["a"], table["sd"]["a"], 1)


def test_a_single_event_predicts_a_small_mean():
    data = overdispersed(1, 60).assign(y=[1] + [0] * 59)
    fit = dm.vi(config({"data": data, "response": "y"} | FAMILIES["negative_binomial"]))
    found = dm.predict(fit, data)
    assert (found["mean"] < found["mean_high"]).all() and found["mean"].mean() < 5
