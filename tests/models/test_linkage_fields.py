"""How the fields of records are read, compared and weighed."""

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import dmcmc
from people import noisy, population, words

import dmcmc_cli as dm
from dmcmc_cli.commands.jobs import model_of
from dmcmc_cli.config import load_config
from dmcmc_cli.models.linkage.records import read_records

DAYS = pd.to_datetime(["1962-03-14", "1999-12-01", "2004-05-06", "1925-01-30"])


def field_of(left, right, compare, **keys):
    left, right = (
        pd.DataFrame({"a": side}) if not isinstance(side, str) else side for side in (left, right)
    )
    target = {"kind": "record_linkage", "left": left, "right": right, "fields": {"a": compare}}
    return read_records(load_config({"target": target | keys}).settings.target).fields[0]


def assert_agree(field):
    left, right = np.split(field.codes, 2)
    assert list(left) == list(right) and len(set(left) - {0}) == len(left)


def evidence_of(frame, fields):
    return model_of(
        load_config({"target": {"kind": "deduplication", "data": frame, "fields": fields}})
    )


@pytest.mark.parametrize("compare", ["exact", "edit", "digits"])
def test_whole_numbers_agree_however_they_were_saved(compare):
    pd.DataFrame({"a": [2134.0, 7.0, 1e10, 12345678901.0]}).to_parquet("floats")
    for other in ("floats", ["2134", "7.0", "1e+10", "12345678901"]):
        assert_agree(field_of(["02134", "07", "10000000000", "12345678901"], other, compare))


@pytest.mark.parametrize("compare", ["date", "edit"])
@pytest.mark.parametrize(
    "form",
    ["%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y", "%Y%m%d", "%d%m%Y", "%d.%m.%y", "%d%b%Y"],
)
def test_dates_are_compared_as_dates(compare, form):
    for usual in (DAYS.strftime("%Y-%m-%d"), DAYS.strftime("%d/%m/%Y"), DAYS.as_unit("ns")):
        assert_agree(field_of(usual, DAYS.strftime(form), compare))


def test_timestamps_agree_in_any_unit_and_a_word_among_dates_is_a_blank():
    for unit in ("ns", "us"):
        pd.DataFrame({"a": DAYS.as_unit(unit)}).to_parquet(unit)
    assert_agree(field_of("ns", "us", "exact"))
    codes = field_of(DAYS, [*DAYS.strftime("%d/%m/%Y")[:3], "unknown"], "edit").codes
    assert list(codes[4:]) == [*codes[:3], 0]


def test_dates_whose_order_cannot_be_told_are_refused_only_where_it_matters():
    doubtful = ["01/02/1990", "03/04/1991"]
    assert_agree(field_of(doubtful, doubtful, "date"))
    with pytest.raises(dm.InputError, match=r"row 1, column 'a': '01/02/1990' could have its day"):
        field_of(["1990-02-01", "1991-04-03"], doubtful, "date")


@pytest.mark.parametrize(
    ("compare", "values"),
    [
        ("exact", {"Martha": "equal", "marhta": "different"}),
        ("name", {"martha": "equal", "marhta": "0.92", "marta b": "0.8", "john": "different"}),
        ("edit", {"ab12": "equal", "ba12": "1 edit", "ab": "2 edits", "b2x": "different"}),
        (
            "date",
            {"1990-12-31": "equal", "1991-01-02": "3 days", "1990-12-24": "10 days"}
            | {"1980-12-31": "1 slip", "1991-01-25": "31 days", "1981-12-31": "2 slips"}
            | {"1975-06-02": "different"},
        ),
        ("number", {"100": "equal", "99": "within 1%", "110": "within 10%", "-100": "different"}),
        (
            "digits",
            {"(020) 7946-0958": "equal", "+44 20 7946 0958": "prefix", "020 7946 0999": "2 edits"}
            | {"0958": "different"},
        ),
        ("words", {"ps-lx350h deck": "equal", "Deck, PSLX350H": "0.9", "oven": "different"}),
    ],
)
def test_levels_of_agreement(compare, values):
    field = field_of([next(iter(values))], list(values), compare)
    levels = field.levels(np.zeros(len(values), int), np.arange(1, len(values) + 1))
    for level, expected in zip(levels, values.values()):
        assert expected in list(field.comparison.levels)[level]
    unequal = field.comparison.of_unequal(field.codes[:1, None], field.codes[2:])
    assert list(unequal[0]) == list(levels[1:])


@pytest.mark.parametrize("stand_in", ["1900-01-01", "None", "<NA>", "NaT", "9999-99-99"])
def test_a_stand_in_for_unknown_is_a_blank(stand_in):
    born, is_lost = population(400)["born"], np.arange(400) % 5 == 0
    marked, blank = (born.mask(is_lost, mark) for mark in (stand_in, ""))
    found, truth = (field_of(own[:200], own[200:], "date") for own in (marked, blank))
    assert list(found.values[found.codes]) == list(truth.values[truth.codes])
    kept = field_of(marked[:200], marked[200:], "edit", not_missing=[stand_in])
    assert (kept.codes > 0).all()


def test_many_copies_of_one_record_are_no_stand_in():
    frame = population(100).iloc[[*range(100), *[0] * 120]]
    fields = {"first": "name", "last": "name", "born": "date"}
    clusters = dm.sample(
        {"seed": 1, "target": {"kind": "deduplication", "data": frame, "fields": fields}}
        | {"run": {"steps": 3000}}
    ).clusters
    assert list(clusters["cluster"].value_counts()[:2]) == [121, 1]


def test_agreement_on_a_rare_value_counts_for_more():
    last = (
        ["smith"] * 40 + ["jones"] * 20 + ["quill"] * 2 + [*words(20, np.random.default_rng(0))] * 7
    )
    evidence = evidence_of(
        population(202).assign(last=last), ["last", "first", "born"]
    ).found.evidence
    smith, jones, quill = evidence.odds[0][evidence.fields[0].codes[[0, 40, 60]], 0]
    assert smith == pytest.approx(202 / 40, 0.15) and jones == pytest.approx(202 / 20, 0.15)
    assert quill > 202


def test_overlapping_fields_are_not_counted_twice():
    frame = population(1000).assign(
        full=lambda d: d["first"] + " " + d["last"], code=lambda d: d["town"].str[::-1]
    )
    model = evidence_of(frame, list(frame.columns))
    weights = dict(
        zip((field.name for field in model.records.fields), model.found.evidence.weights)
    )
    assert "Left out full, which repeats first, last." in model.notes
    assert weights == pytest.approx(
        {"first": 1, "last": 1, "born": 1, "sex": 1, "town": 0.5, "code": 0.5}, abs=0.07
    )


def test_init_chooses_a_comparison_for_each_kind_of_column():
    frame, rng = population(200), np.random.default_rng(0)
    frame["amount"], frame["customer_id"], frame["empty"] = (
        rng.lognormal(size=200).round(2),
        range(200),
        "",
    )
    frame["phone"] = [f"020 7946 {i:04}" for i in range(200)]
    frame["title"] = [" ".join(words(5, rng)) for _ in range(200)]
    pd.concat([frame, noisy(frame[:30], 0.1).assign(customer_id=range(200, 230))]).to_csv(
        "d.csv", index=False
    )
    starter = dmcmc("init", "deduplication", "--data", "d.csv").stdout
    target = yaml.safe_load(starter)["target"]
    assert target["id"] == "customer_id"
    assert " ".join(target["fields"].values()) == "name name date exact exact number digits words"
    assert dmcmc("sample", "-", "--out", "out", input=starter).exit_code == 0
    assert dm.load("out").clusters["cluster"].nunique() == 200


def test_days_are_counted_across_the_ends_of_months():
    field = field_of(["2001-02-28", "2001-01-29"], ["2001-03-01", "2001-02-01"], "date")
    left, right = np.split(field.comparison.days[field.codes], 2)
    assert list(right - left) == [1, 3]
