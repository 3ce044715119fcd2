"""Interactions, transforms and splines: their columns, their priors, and their place in a model."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import assert_probabilities, assert_within_error, config, design_of, regression
from scipy import special, stats

import dmcmc_cli as dm


def clinic(n=90, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"age": rng.normal(50, 10, n), "dose": rng.lognormal(size=n)})
    data["arm"] = rng.choice(list("abc"), n, p=[0.5, 0.3, 0.2])
    slope = 0.05 * (data["arm"] == "b")
    return data.assign(
        y=slope * (data["age"] - 50) + 0.3 * np.log(data["dose"]) + rng.normal(size=n)
    )


DATA = clinic()
FLAT = {"g": 1e12}


def truncated_powers(x, knots):
    """A natural spline's basis, as in equation 5.5 of Hastie, Tibshirani & Friedman (2009)."""
    cubes = np.maximum(np.subtract.outer(np.asarray(x), knots), 0) ** 3
    d = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.column_stack([x, d[:, :-1] - d[:, -1:]])


@pytest.mark.parametrize("weighted", [False, True])
def test_terms_fit_and_predict_as_their_columns_would(weighted):
    data = DATA.assign(w=np.resize([1, 3, 2], 90) if weighted else 1)
    repeated = data.loc[data.index.repeat(data["w"])]
    knots = np.quantile(repeated["age"], np.linspace(0, 1, 5))

    def columns(frame):
        curve, arms = truncated_powers(frame["age"], knots), [frame["arm"] == a for a in "abc"]
        return np.column_stack([*arms, *(curve.T * frame["dose"].to_numpy() ** 0.5), *curve.T,
                                frame["dose"] ** 0.5, np.log(frame["dose"])])  # fmt: skip

    terms = ["sqrt(dose) * spline(AGE, df = 4)", "log(dose)"]
    dm.vi(config(regression(data, terms=terms, weights="w", prior=FLAT)), "out")
    new = clinic(20, 1).assign(age=np.linspace(0, 100, 20))  # far beyond the outer knots too
    truth = columns(new) @ np.linalg.lstsq(columns(repeated), repeated["y"])[0]
    np.testing.assert_allclose(dm.predict("out", new)["mean"], truth, atol=1e-6)


def test_coefficients_are_those_of_plain_products_and_of_heights_at_the_knots():
    fit = dm.vi(config(regression(DATA, terms=["age*arm", "spline(dose, 2)"], prior=FLAT)))
    knots, (b, c) = np.quantile(DATA["dose"], [0, 0.5, 1]), (DATA["arm"] == a for a in "bc")
    curve = truncated_powers(DATA["dose"], knots)
    x = np.column_stack([DATA["age"], b, c, DATA["age"] * b, DATA["age"] * c, curve, b * 0 + 1])
    truth, found = np.linalg.lstsq(x, DATA["y"])[0], fit.coefficients.set_index("variable")["mean"]
    names = ["age", "arm[b]", "arm[c]", "age:arm[b]", "age:arm[c]"]
    np.testing.assert_allclose(found[names], truth[:5], 1e-6)
    heights = truncated_powers(knots, knots) @ truth[5:7]
    np.testing.assert_allclose(found.filter(like="spline"), heights[[0, 2]] - heights[1], 1e-6)


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ({"terms": ["log(dose)"]}, "age arm log(dose)"),
        ({"terms": ["log(dose)"], "predictors": ["dose"]}, "dose log(dose)"),
        ({"terms": ["age:dose", "dose * age"], "predictors": []}, "age dose age:dose"),
        ({"terms": ["age^3", "age^2", "`age`"], "exclude": ["arm"]}, "age dose age^2 age^3"),
        (
            {"terms": ["center(age)*dose", "age^2"], "predictors": ["age"], "always": ["age"]},
            "center(age) dose age^2 center(age):dose",
        ),
        ({"terms": ["age*dose*arm"]}, "age dose arm age:dose age:arm dose:arm age:dose:arm"),
    ],
)
def test_which_terms_a_config_gives(keys, names):
    assert [t.name for t in design_of(DATA, "linear", **keys).encoder.terms] == names.split()


def test_a_centred_column_is_a_margin_of_its_spline():
    design = design_of(DATA, "linear", terms=["center(age)*arm", "spline(age, 3)"])
    assert np.linalg.matrix_rank(design.matrix) == len(design.matrix) == 8


def test_a_column_that_is_named_like_a_term_is_that_column():
    data = DATA.rename(columns={"age": "log(dose)", "arm": "a*b (c)"})
    design = design_of(data, "linear", predictors=[], terms=["log(dose)", "`a*b (c)`:dose"])
    assert design.centre[0] == pytest.approx(DATA["age"].mean())
    assert design.encoder.variables[-1] == "a*b (c)[c]:dose"


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("__import__('os').system('true')", "no function '__import__'"),
        ("log(agee)", "Did you mean 'age'"),
        ("age + dose", "Each term is one of"),
        ("age**2", "Each term is one of"),
        ("log(log(dose))", "Each term is one of"),
        ("spline(age", "put it in quotes"),
        ("spline(age, 1)", "from 2 to 50"),
        ("spline(few, 3)", "more than 3 different values"),
        ("log(arm)", "needs numbers"),
        ("log(y)", "part of the response"),
        ("age*age", "x\\^2"),
        ("log(few)", r"row 3, column 'few': log\(few\) has no finite value at -1"),
    ],
)
def test_a_bad_term_is_refused(term, message):
    data = DATA.assign(few=np.resize([1, 2, -1], 90))
    with pytest.raises(dm.InputError, match=message):
        dm.check({"target": regression(data, terms=[term])})


def test_a_value_outside_a_domain_counts_only_in_a_row_that_is_used():
    data = DATA.copy()
    data.loc[4, ["age", "dose"]] = np.nan, -2
    settings = config(regression(data, terms=["log(dose)"], missing="drop"))
    assert dm.cv(settings | {"cv": {"folds": 2}}).predictions["mean"].count() == 89
    with pytest.raises(dm.InputError, match="row 5, column 'dose'"):
        dm.predict(dm.vi(settings), data)


def test_an_empty_cell_does_not_keep_an_interaction_out():
    data = DATA.assign(old=np.where(DATA["age"] > 50, "yes", "no")).query(
        "arm != 'c' or old == 'no'"
    )
    data = data.assign(y=data["y"] + 3 * ((data["arm"] == "b") & (data["old"] == "yes")))
    result = dm.exact({"target": regression(data, terms=["arm*old"])})
    assert result.inclusion["probability"].iloc[-1] > 0.99
    assert "arm[c]:old" in result.notes[0]


PRIORS = [
    {"inclusion": {"beta": [1, 2]}},
    {"inclusion": 0.3, "max_size": 5},
    {"inclusion": [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]},
]
TERMS = ["age", "dose", "arm", "age:dose", "age:arm", "dose:arm", "age:dose:arm"]


def by_brute_force(prior):
    """Every draw of seven unrelated bits, each less the terms that lack a margin."""
    bits, sets = np.array(list(product([0, 1], repeat=7))), [set(t.split(":")) for t in TERMS]
    sizes, rule = bits.sum(axis=1), prior["inclusion"]
    if isinstance(rule, dict):
        masses = special.beta(1 + sizes, 2 + 7 - sizes)
    else:
        masses = stats.bernoulli(rule).pmf(bits).prod(axis=1) * (sizes <= prior.get("max_size", 7))
    models = np.array([[all(x[[s <= own for s in sets]]) for own in sets] for x in bits])
    blocks = {"arm": pd.get_dummies(DATA["arm"]).to_numpy()[:, 1:]}
    blocks |= {name: DATA[[name]].to_numpy() for name in ("age", "dose")}
    blocks = [np.prod(np.broadcast_arrays(*map(blocks.get, own)), axis=0) for own in sets]
    factors = []
    for model in models:
        x = np.column_stack([np.ones(90), *(block for block, m in zip(blocks, model) if m)])
        left = np.linalg.lstsq(x, DATA["y"])[1][0] / (89 * DATA["y"].var())
        factors.append(4 ** ((90 - x.shape[1]) / 2) * (1 + 3 * left) ** (-89 / 2))
    return models, masses / masses.sum(), np.array(factors)


@pytest.mark.parametrize("prior", PRIORS, ids=str)
@pytest.mark.parametrize("how", ["listed", "searched", "tempered_gibbs", "flip_swap"])
def test_an_interaction_enters_only_with_its_main_effects(prior, how, monkeypatch):
    if how == "searched":
        monkeypatch.setattr("dmcmc_cli.models.regression.selection.integrated.MOST_LISTED", 1)
    settings = config(regression(DATA, terms=["age*dose*arm"], prior=prior | {"g": 3}), mcse=0.004)
    if how in ("tempered_gibbs", "flip_swap"):
        swaps = {"neighborhood": how, "sampler": {"method": "rejection_free"}}
        settings |= swaps if how == "flip_swap" else {"sampler": {"method": how}}
    result, (models, masses, factors) = dm.sample(settings), by_brute_force(prior)
    table = result.inclusion[~result.inclusion["variable"].str.contains("[c]", regex=False)]
    np.testing.assert_allclose(table["prior"], masses @ models)
    assert_probabilities(table, (masses * factors) @ models / (masses @ factors))
    if result.method == "enumeration":
        assert result.log_evidence == pytest.approx(np.log(masses @ factors))
        assert len(result.models) == len(np.unique(models[masses > 0], axis=0))


@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_an_interaction_is_weighed_where_its_main_effects_show_nothing(kind, never_exact):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(1000, 302))).add_prefix("x")
    y = {"linear": 0.255, "logistic": 0.31}[kind] * data["x0"] * data["x1"] + rng.normal(size=1000)
    data["y"] = y if kind == "linear" else y > 0
    target = regression(data, kind, terms=["x0*x1"], prior={"inclusion": 2e-4})
    truth = dm.exact({"target": target | {"predictors": []}}).inclusion.iloc[-1]
    found = dm.sample(config(target)).inclusion.iloc[-1]
    assert 0.03 < truth["probability"] < 0.97
    assert_within_error(
        found["probability"], np.hypot(found["mcse"], truth["mcse"]), truth["probability"]
    )


def test_always_may_name_a_term_and_brings_its_main_effects():
    table = dm.exact({"target": regression(DATA, always=["age*arm"])}).inclusion
    assert list(table.loc[table["prior"] < 1, "variable"]) == ["dose"]


@pytest.mark.parametrize("prior", [{}, {"sd": "auto"}])
def test_no_reference_level_or_origin_changes_an_answer_under_the_default_prior(prior):
    data = DATA.assign(y=DATA["y"] > 0)
    usual = regression(data, "logistic", terms=["age*arm"], prior=prior)
    moved = usual | {"data": data.assign(age=data["age"] + 2000), "reference": {"arm": "c"}}
    a, b = (dm.exact(config(target)) for target in (usual, moved))
    error = np.hypot(a.inclusion["mcse"], b.inclusion["mcse"])
    assert_within_error(a.inclusion["probability"], error, b.inclusion["probability"])
    a, b = (dm.vi(config(target)) for target in (usual, moved))
    assert_within_error(a.log_evidence, 2**0.5 * a.log_evidence_mcse, b.log_evidence)


def test_a_prior_that_is_given_is_on_each_column():
    data, prior = DATA.assign(y=DATA["y"] > 0), {"sd": 1}
    by_hand = pd.get_dummies(data, columns=["arm"], drop_first=True, dtype=float)
    by_hand["product"] = data["age"] * data["dose"]
    a = dm.vi(config(regression(data, "logistic", terms=["age*dose"], prior=prior)))
    b = dm.vi(config(regression(by_hand, "logistic", prior=prior)))
    assert a.run["elbo"] == pytest.approx(b.run["elbo"])


@pytest.mark.parametrize("method", [None, "tempered_gibbs", "naive"])
def test_wide_factors_match_least_squares(method):
    rng, n = np.random.default_rng(2), 150
    data = clinic(n).assign(site=rng.integers(12, size=n), ward=rng.integers(9, size=n))
    data["of_site"] = data["site"] % 2  # It is collinear with the site.
    labelled = data.drop(columns="y").astype({"site": str, "ward": str})
    blocks = [pd.get_dummies(labelled[[name]], drop_first=True) for name in labelled]
    models, logs, means = np.array(list(product([False, True], repeat=6))), [], []
    for model in models:
        x = np.column_stack([np.ones(n), *(b for b, m in zip(blocks, model) if m)]).astype(float)
        fitted, left, rank, _ = np.linalg.lstsq(x, data["y"])
        share = left[0] / (149 * data["y"].var()) if rank == x.shape[1] else np.inf
        logs.append((n - x.shape[1]) / 2 * np.log(2) - 149 / 2 * np.log1p(share))
        means.append(model[0] * fitted[min(1, len(fitted) - 1)] / 2)
    keys = {"categorical": ["site", "ward"], "prior": {"g": 1, "inclusion": 0.5}}
    table = dm.sample(config(regression(data, **keys), method)).inclusion
    table = table[~table["variable"].str.replace(r"\[.*", "", regex=True).duplicated()]
    assert_probabilities(table, special.softmax(logs) @ models)
    error = 0.01 * table["coef_sd"][0] * bool(method)
    assert_within_error(table["coef_mean"][0], error, special.softmax(logs) @ means)


def test_center_moves_where_a_main_effect_is_read():
    data = DATA.assign(shifted=DATA["age"] - 60, dose=DATA["dose"] - DATA["dose"].mean())
    keys = {"predictors": [], "prior": FLAT}
    ours = dm.vi(
        config(regression(DATA, terms=["center(age, 60)*arm", "centre(dose)"], **keys)), "out"
    )
    truth = dm.vi(config(regression(data, terms=["shifted*arm", "dose"], **keys)))
    np.testing.assert_allclose(ours.coefficients["mean"], truth.coefficients["mean"], 1e-6)
    np.testing.assert_allclose(
        dm.predict("out", DATA[:5])["mean"], dm.predict(truth, data[:5])["mean"]
    )


@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"]])
def test_a_rare_level_has_the_prior_of_a_common_one(labels):
    """Three rows with no event, beside so many others that the intercept is known."""
    data = pd.DataFrame({"rare": np.repeat(labels, [20_000, 3]), "y": [0, 1] * 10_000 + [0] * 3})
    grid = np.linspace(-30, 30, 6001)
    weights = stats.norm.pdf(grid, 0, 5) * special.expit(-grid) ** 3
    found = dm.vi(config(regression(data, "logistic"))).coefficients.iloc[1]
    assert_within_error(found["mean"], found["mcse"], np.average(grid, weights=weights))


def test_predict_warns_only_of_rows_far_outside_the_fitted_range(caplog):
    fit = dm.vi(config(regression(DATA, terms=["spline(age, 3)"])))
    dm.predict(fit, DATA)
    assert "extrapolations" not in caplog.text
    dm.predict(fit, DATA[:3].assign(age=[50, 130, 60]))
    assert "In 1 of 3 rows, age lies well outside" in caplog.text


@pytest.mark.parametrize("terms", [["age*arm"], ["age", "age^2"]])
def test_a_term_that_rounding_would_lose_is_refused(terms):
    with pytest.raises(dm.InputError, match=r"center\(age\)"):
        dm.check({"target": regression(DATA.assign(age=DATA["age"] + 1.7e9), terms=terms)})


@pytest.mark.parametrize("reference", ["a", "c"])
def test_no_prediction_is_made_for_an_empty_cell(reference):
    data = DATA.assign(old=np.where(DATA["age"] > 50, "yes", "no"))
    seen = data.query("arm != 'c' or old == 'no'")
    dm.vi(config(regression(seen, terms=["arm*old"], reference={"arm": reference})), "out")
    assert dm.predict("out", seen)["mean"].notna().all()
    with pytest.raises(
        dm.InputError, match=f"row {data.index.difference(seen.index)[0] + 1}: the model"
    ):
        dm.predict("out", data)


def test_a_transform_that_comes_out_constant_is_left_out():
    result = dm.exact({"target": regression(DATA.assign(z=[1, -1] * 45), terms=["z^2"])})
    assert "z^2" in result.notes[0] and "z^2" not in set(result.inclusion["variable"])
