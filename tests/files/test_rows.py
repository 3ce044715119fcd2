"""Every row of a table is used, blank, dropped for a stated reason, or refused."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import as_xlsx, design_of, dmcmc, regression, saved, write
from hypothesis import given
from hypothesis import strategies as st

import dmcmc_cli as dm

RNG = np.random.default_rng(0)
SHOPS = pd.DataFrame({"region": np.repeat(list("ABC"), 8), "staff": RNG.integers(3, 40, 24)})
SHOPS = SHOPS.assign(area=RNG.uniform(50, 400, 24).round(1), y=RNG.uniform(9, 90, 24).round(2))


def summary(label, how, rows=SHOPS):
    return pd.DataFrame([{"region": label, **rows.drop(columns="region").agg(how).round(2)}])


def with_subtotals(how="sum", skipped=""):
    groups = SHOPS.groupby("region")
    return [part for r, g in groups for part in [g, summary(r, how, g)][: 1 + (r not in skipped)]]


SUMMARISED = {
    "total first": ([summary("Gesamt", "sum"), SHOPS], 2),
    "total, then mean": ([SHOPS, summary("合計", "sum"), summary("平均", "mean")], "2[67]"),
    "mean, then total": ([SHOPS, summary("a", "mean"), summary("b", "sum")], "2[67]"),
    "total, then source": (
        [SHOPS, summary("", "sum"), pd.DataFrame({"region": ["Source: x"]})],
        26,
    ),
    "average": ([SHOPS, summary("Moyenne", "mean")], 26),
    "average after extremes": ([SHOPS, *(summary(h, h) for h in ("min", "max", "mean"))], 28),
    "average, sorted in": ([SHOPS[:11], summary("Moyenne", "mean"), SHOPS[11:]], 13),
    "total, sorted in": ([SHOPS[:11], summary("Итого", "sum"), SHOPS[11:]], 13),
    "subtotals": (with_subtotals(), "(10|19|28)"),
    "one subtotal left": (with_subtotals(skipped="AC"), 18),
    "group means": (with_subtotals("mean"), "(10|19|28)"),
}


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize("name", SUMMARISED)
def test_a_summary_row_is_refused_wherever_it_stands(name, form):
    parts, row = SUMMARISED[name]
    frame = pd.concat(parts)
    content = frame.to_csv(index=False) if form == "csv" else as_xlsx(frame)
    keys = {"exclude": ["region"], "missing": "drop"}
    with pytest.raises(dm.InputError, match=f"row {row}: it holds the (totals|averages)"):
        design_of(content, "linear", **keys)
    assert len(design_of(content, "linear", summary_rows="data", **keys).rows) > 24


@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_centre_point_is_data(noise):
    corners = np.array(list(np.ndindex(2, 2, 2))) * [20.5, 1.25, 300] + [150.25, 2.5, 900]
    x = np.vstack([corners, corners.mean(axis=0)])
    y = x @ [0.31, 2.7, 0.013] + noise * RNG.normal(size=9)
    assert len(design_of(pd.DataFrame(x, columns=list("abc")).assign(y=y), "linear").rows) == 9


@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize(
    ("separator", "cells"), [(",", {4: '"tall'}), ("\t", {2: '"', 5: '"'}), (",", {0: '"tall'})]
)
def test_a_stray_quote_is_refused_in_any_column(column, separator, cells):
    rows = [[str(i * i), str(i % 2)] for i in range(8)]
    for i, row in enumerate(rows):
        row.insert(column, cells.get(i, "short"))
    header = ["x", "y"]
    header.insert(column, "note")
    saved("".join(separator.join(row) + "\n" for row in [header, *rows]))
    config = write("c.yaml", {"target": regression("data", "logistic", exclude=["note"])})
    outcome = dmcmc("check", config)
    assert outcome.exit_code == 2 and f"row {min(cells) + 2}: a cell opens a quot" in outcome.stderr


def test_a_cell_may_hold_several_lines_and_commas():
    notes = ["fine", "seen on 1, 2 May,\nand then, at last, home", 'a "b"\nc', "x"] * 6
    content = SHOPS.assign(note=notes).to_csv(index=False)
    assert len(design_of(content, "linear", exclude=["note"]).rows) == 24


def test_data_above_the_header_is_refused():
    lines = SHOPS.to_csv(index=False).splitlines(keepends=True)
    with pytest.raises(dm.InputError, match="row 1: it looks like data"):
        design_of("".join([*lines[1:4], lines[0], *lines[4:]]), "linear")


def test_dropped_rows_are_charged_to_their_columns_and_not_counted():
    data = SHOPS.assign(y=[1, 0, 1] * 8)
    data.loc[:5, "area"], data.loc[5:6, "staff"] = np.nan, np.nan
    config = write("c.yaml", {"target": regression("data", "logistic", missing="drop")})
    saved(data.to_csv(index=False))
    checked = dmcmc("check", config).stdout
    assert "17 rows used" in checked and "in 11 rows" in checked
    assert "Dropped 7 of 24 rows with missing values in area (6), staff (2)." in checked
    said = dmcmc("sample", config).stderr
    assert all(line in said for line in checked.splitlines()[1:7])


def test_counts_by_trials_are_the_rows_that_they_stand_for():
    grouped = pd.DataFrame({"dose": [0, 1, 2, 40, 7], "y": [10, 14, 19, 2, 0]})
    grouped["n"] = [100, 100, 100, 2, 0]
    rows = [(d, int(i < y)) for d, y, n in grouped.to_numpy() for i in range(n)]
    targets = (
        regression(grouped, "logistic", trials="n"),
        regression(pd.DataFrame(rows, columns=["dose", "y"]), "logistic"),
    )
    by_trials, by_rows = (dm.vi({"seed": 1, "target": t}).coefficients for t in targets)
    np.testing.assert_allclose(by_trials["q_mean"], by_rows["q_mean"], rtol=1e-3)
    assert by_trials["mean"][1] == pytest.approx(0.386, abs=0.02)


def workbook(hidden=False, merged=False):
    with pd.ExcelWriter(stream := io.BytesIO()) as writer:
        SHOPS[:6].to_excel(writer, sheet_name="Old", index=False)
        SHOPS.to_excel(writer, sheet_name="Shops", index=False)
    book = openpyxl.load_workbook(stream)
    book["Old"].sheet_state, book.active = "hidden" if hidden else "visible", 1
    for top in (2, 10, 18) if merged else ():
        book["Shops"].merge_cells(f"A{top}:A{top + 7}")
    book.save("data.xlsx")
    return "data.xlsx"


def test_init_takes_a_sheet():
    command = "init", "linear_regression", "--data", workbook()
    assert "--sheet" in dmcmc(*command).stderr
    config = dmcmc(*command, "--sheet", "shops").stdout
    assert "24 rows used" in dmcmc("check", "-", input=config).stdout


def test_a_hidden_sheet_is_passed_over_and_merged_cells_are_filled():
    with open(workbook(hidden=True, merged=True), "rb") as book:
        found = design_of(book.read(), "linear", missing="drop")
    np.testing.assert_array_equal(found.matrix, design_of(SHOPS, "linear").matrix)


AWKWARD = ["a, b", 'say "hi"', "two\nlines", "08:00", "<25", "25-29", "007", "7", "1E2", "250.10"]
AWKWARD += ["250.1", "José", "TRUE", "2020-01-31", "#tag", "a;b", "a\tb", "5%", "it's", '"']
FORMS = {
    "csv": lambda frame: frame.to_csv(index=False),
    "tsv": lambda frame: frame.to_csv(index=False, sep="\t", lineterminator="\r\n"),
    "semicolons": lambda frame: frame.to_csv(index=False, sep=";", decimal=",", quoting=1),
    "xlsx": as_xlsx,
    "parquet": lambda frame: frame.to_parquet(),
    "frame": lambda frame: frame,
}


@pytest.mark.parametrize("form", FORMS)
@given(
    labels=st.lists(st.sampled_from(AWKWARD), min_size=2, max_size=4, unique=True),
    seed=st.integers(0, 2**20),
    blanks=st.sets(st.integers(0, 11), max_size=3),
    extra=st.none() | st.tuples(st.sampled_from(["sum", "mean"]), st.integers(0, 12)),
    order=st.permutations(["label", "x", "z", "y"]),
)
def test_a_random_table_is_read_back_unless_it_has_a_summary_row(
    form, labels, seed, blanks, extra, order
):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(1, 900, (12, 3)).round(2), columns=["x", "z", "y"])
    frame["label"] = np.resize(labels, 12)
    kept = frame.drop(index=blanks)
    frame.loc[list(blanks), rng.choice([["x"], ["label"]]) if seed % 2 else order] = None
    if extra:
        how, place = extra
        row = pd.DataFrame([frame[["x", "z", "y"]].agg(how).round(2)]).assign(label="Σ")
        frame = pd.concat([frame[:place], row, frame[place:]], ignore_index=True)
    keys = {"categorical": ["label"], "missing": "drop"}
    if extra:
        with pytest.raises(dm.InputError, match="it holds the"):
            design_of(FORMS[form](frame[order]), "linear", **keys)
        return
    design = design_of(FORMS[form](frame[order]), "linear", **keys)
    columns = design.matrix * design.scale[:, None] + design.centre[:, None]
    np.testing.assert_array_equal(design.response.values, kept["y"])
    assert len(columns) == 1 + kept["label"].nunique()
    for name, values in zip(design.encoder.variables, columns):
        truth = kept[name] if name in kept else kept["label"] == name[len("label[") : -1]
        np.testing.assert_allclose(values, truth, atol=1e-9)
