"""A label is text from the first read to the last, and results are matched by name."""

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import design_of, dmcmc, linear_data, printed_table, regression, saved, write
from pandas.testing import assert_frame_equal

import dmcmc_cli as dm

DATA = linear_data(60, 2).round(3)


def with_labels(labels):
    return DATA.assign(g=np.resize(np.array(labels, object), len(DATA)))


def levels_of(content, **keys):
    return {t.name: set(t.levels) for t in design_of(content, "linear", **keys).encoder.terms}["g"]


@pytest.mark.parametrize("codes", ["250 250.0 250.00 250.1 250.10", "01 001 1", "1E2 10E1"])
@pytest.mark.parametrize("key", ["categorical", "reference"])
def test_declared_codes_stay_apart(codes, key):
    keys = {key: ["g"] if key == "categorical" else {"g": codes.split()[-1]}}
    assert levels_of(with_labels(codes.split()).to_csv(index=False), **keys) == set(codes.split())


@pytest.mark.parametrize(
    "labels",
    [
        ["08:00", "12:30"],
        ["<25", "25-29", ">30"],
        ["0", "1", "2", "3+"],
        ["2020-01-01T08:00", "2021-01-01T09:00"],
        ["NA", "EU"],
    ],
)
def test_levels_are_predicted_as_they_were_fitted(labels):
    data = with_labels(labels)
    data["y"] += 30 * (data["g"] == labels[0])
    path = saved(data.to_csv(index=False))
    run = dm.sample({"target": regression(path, not_missing=["NA"])})
    assert set(run.terms["level"]) == {"", *labels}
    assert (dm.predict(run, path)["mean"] - data["y"]).abs().max() < 5


def test_na_among_codes_is_said_to_be_in_doubt():
    content = with_labels(["NA", "EU", "SA"]).to_csv(index=False)
    with pytest.raises(dm.InputError, match="not_missing"):
        design_of(content, "linear")
    assert "not_missing" in str(design_of(content, "linear", missing="drop").notes)


def test_intervals_are_levels():
    data = DATA.assign(g=pd.cut(DATA["x0"], [-9, 0, 1, 9]))
    run = dm.sample({"target": regression(data)})
    assert set(run.terms["level"]) == {"", "(-9, 0]", "(0, 1]", "(1, 9]"}
    from_file = dm.predict(run, saved(data.to_csv(index=False)))
    assert_frame_equal(from_file, dm.predict(run, data))


def test_an_unseen_code_is_not_taken_for_its_neighbour():
    run = dm.sample({"target": regression(with_labels(["250.1", "9"]), categorical=["g"])})
    with pytest.raises(dm.InputError, match=r"'250\.10' was not in the data"):
        dm.predict(run, with_labels(["250.10"]))


@pytest.mark.parametrize("mark", [".", "?", "ND"])
@pytest.mark.parametrize("numbers", [["0", "1"], ["1.5", "2.25"]])
def test_a_mark_among_numbers_is_refused_however_common(mark, numbers):
    content = with_labels([mark] * 3 + numbers).to_csv(index=False)
    with pytest.raises(dm.InputError, match=r"row 2, column 'g'.*missing_values"):
        design_of(content, "linear")
    assert levels_of(content, missing_values=[mark], missing="drop") == set()


def test_codes_in_two_cases_are_one_level_or_refused():
    assert len(levels_of(with_labels(list("MFmf")))) == 2
    with pytest.raises(dm.InputError, match="'ny' and 'NY' differ only in case"):
        levels_of(data := with_labels(["NY", "CA", "ny"]))
    assert len(levels_of(data, categorical=["g"])) == 3


def test_parquet_is_read_as_its_dataframe_is():
    data = DATA.assign(g=pd.Categorical([3, 1, 2] * 20), x1=DATA["x1"].astype("float32"))
    data.loc[4, "x1"] = np.float32(-99.9)
    data = data.set_axis(pd.Index(np.arange(60) ** 2, name="person"))
    keys = {"missing_values": [-99.9], "missing": "drop"}
    found, truth = (design_of(d, "linear", **keys) for d in (data.to_parquet(), data))
    assert found.encoder.variables == ["x0", "x1", "g[2]", "g[3]"][:2] + truth.encoder.variables[2:]
    assert found.matrix.shape == (4, 59)
    np.testing.assert_array_equal(found.matrix, truth.matrix)


def test_sparse_and_mixed_columns_are_read():
    odd = DATA.assign(x0=pd.arrays.SparseArray(DATA["x0"]), g=[1, "a", "b"] * 20)
    odd["h"] = pd.Categorical([1, "one"] * 30)
    run = dm.sample({"target": regression(odd, categorical=["g"])}, "out")
    assert_frame_equal(dm.sample("out/config.yaml").inclusion, run.inclusion)
    assert len(run.inclusion) == 5


def test_an_integer_categorical_repeats_and_resumes():
    data = DATA.assign(g=pd.Categorical([1, 2, 3] * 20))
    data["y"] += 3 * (data["g"] == 2)
    settings = {"target": regression(data), "run": {"steps": 500}}
    first = dm.sample(settings, "out")
    assert_frame_equal(dm.sample("out/config.yaml").inclusion, first.inclusion)
    assert dm.resume("out", ["run.steps=900"]).inclusion["probability"].iloc[2:].max() > 0.99


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [("Łódź Kraków", "cp1250"), ("Москва Казань", "cp1251"), ("да нет", "cp1251")],
)
def test_another_encoding_is_refused_until_it_is_named(labels, encoding):
    content = with_labels(labels.split()).to_csv(index=False).encode(encoding)
    with pytest.raises(dm.InputError, match="`encoding`"):
        levels_of(content)
    assert levels_of(content, encoding=encoding) == set(labels.split())


def test_utf_8_is_never_taken_for_windows_text():
    labels = ["José", "charset=windows-1252"]
    content = with_labels(labels).to_csv(index=False).encode()
    assert levels_of(content) == set(labels)
    with pytest.raises(dm.InputError, match="mixes"):
        levels_of(content + b"1,2,3,Jos\xe9\n")


def test_western_text_needs_no_key():
    labels = ["crème", "Muñoz", "Tromsø", "ação", "5 m³", "¿qué?", "it’s", "Größe", "£5 each"]
    assert levels_of(with_labels(labels).to_csv(index=False).encode("cp1252")) == set(labels)


def started(kind, *frames):
    paths = [saved(frame.to_csv(index=False), f"{i}.csv") for i, frame in enumerate(frames)]
    outcome = dmcmc("init", kind, *(word for path in paths for word in ("--data", path)))
    return yaml.safe_load(outcome.stdout)["target"], outcome


def test_init_leaves_the_event_to_the_user_and_ids_out():
    ids = {"rownames": np.arange(60) * 3, "PatientID": np.arange(60) % 50, "n": np.arange(60) + 1}
    data = DATA.assign(**ids, y=[1, 2, 2] * 20)
    target, outcome = started("logistic_regression", data)
    assert target["positive"] is None and "`positive`" in outcome.stderr
    assert target["exclude"] == list(ids) and "ids: rownames, PatientID, n." in outcome.stderr
    assert "target.positive" in dmcmc("check", "-", input=outcome.stdout).stderr


def test_init_compares_no_id_in_linkage():
    people = pd.DataFrame({"surname": list("abcdef"), "rec_id": list("uvwxyz"), "true_id": 7})
    people["Cluster"] = [1, 1, 2, 2, 3, 3]
    target, outcome = started("record_linkage", people, people[::-1])
    assert (target["id"], list(target["fields"])) == ("rec_id", ["surname"])
    assert "ids: rec_id, true_id" in outcome.stderr and "match: Cluster" in outcome.stderr


@pytest.fixture
def fit():
    data = DATA.assign(y=DATA["y"] > 0, person=[f"{i:03}" for i in range(60)])
    return data, dm.vi({"target": regression(data, "logistic", exclude=["person"])}, "out")


def test_predictions_keep_the_index_and_the_ids(fit):
    data, run = fit
    shuffled = data.sample(frac=1, random_state=0)
    found = dm.predict(run, shuffled)
    assert found.index.equals(shuffled.index) and found["person"].equals(shuffled["person"])
    np.testing.assert_allclose(found["mean"].sort_index(), dm.predict(run, data)["mean"], 1e-5)
    printed = dmcmc("predict", "out", saved(shuffled.to_csv())).stdout.splitlines()
    assert printed[1].startswith(f"1,{shuffled.index[0]},{shuffled['person'].iloc[0]},")


def test_a_blank_row_gets_a_blank_prediction_in_its_place(fit):
    data, run = fit
    gappy = data.reindex([0, 1, -1, 2])
    truth = dm.predict(run, data)["mean"].reindex(gappy.index)
    found = printed_table(dmcmc("predict", "out", saved(gappy.to_csv(index=False) + "\n")))
    np.testing.assert_allclose(found["mean"], truth, 1e-5)
    np.testing.assert_allclose(dm.predict(run, gappy)["mean"], truth, 1e-5)


def test_tables_that_were_sorted_in_a_spreadsheet_predict_the_same(fit):
    data, run = fit
    for name in ("coefficients", "terms", "draws"):
        pd.read_csv(path := f"out/{name}.csv")[::-1].to_csv(path, index=False)
    assert_frame_equal(dm.predict("out", data), dm.predict(run, data), rtol=1e-4)


def test_an_unconverged_run_warns_in_python_and_in_predict():
    with pytest.warns(dm.ConvergenceWarning, match="Not converged"):
        run = dm.sample({"target": regression(DATA), "run": {"steps": 50}}, "out")
    with pytest.warns(dm.ConvergenceWarning):
        dm.predict(run, DATA)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.filters", [])
        assert "Not converged" in dmcmc("predict", "out", saved(DATA.to_csv())).stderr


@pytest.mark.parametrize("how", ["config", "set", "sweep"])
@pytest.mark.parametrize(("written", "value"), [("no", False), ('"no"', "no"), ("On", True)])
def test_params_read_yes_and_no_as_pyyaml_does(how, written, value):
    model = f"""
        assert repr(params["tilt"]) == {repr(value)!r}
        initial = 0
        def log_target(x): return 0.0
        def neighbors(x): return [1 - x]
    """
    text = f"target: {{kind: python, file: {write('m.py', model)}, params: {{tilt: %s}}}}\n"
    text %= written if how == "config" else 1
    text += f"sweep: {{target.params.tilt: [{written}]}}" * (how == "sweep")
    options = ["--set", f"target.params.tilt={written}"] * (how == "set")
    assert dmcmc("exact", write("c.yaml", text), *options, "--out", "out").exit_code == 0
    assert dmcmc("exact", "out/config.yaml").exit_code == 0
