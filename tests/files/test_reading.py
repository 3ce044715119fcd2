import gzip
import io

import numpy as np
import pandas as pd
import pytest
from helpers import design_of, dmcmc, regression, write
from hypothesis import given
from hypothesis import strategies as st

import dmcmc_cli as dm
from dmcmc_cli.files import writing

CLEAN = pd.DataFrame(
    {
        "dose": [0.5, 1.25, 2.0, 1500.5, 3.75, 4.0, 0.125, 6.5],
        "âge": [31, 45, 52, 28, 61, 39, 44, 57],
        "town": ["Orléans", "Köln", "Köln", "Orléans", "Köln", "a, b", "Köln", "a, b"],
        "y": ["yes", "no", "no", "yes", "yes", "no", "no", "yes"],
    }
)


def text(frame=CLEAN, **options):
    return frame.to_csv(**{"index": False} | options)


def workbook(**options):
    with pd.ExcelWriter(stream := io.BytesIO()) as book:
        pd.DataFrame({"note": ["see the next sheet"]}).to_excel(book, sheet_name="About")
        CLEAN.to_excel(book, sheet_name="Data", **options)
    return stream.getvalue()


FORMS = {
    "commas": text(),
    "semicolons": text(sep=";"),
    "tabs": text(sep="\t"),
    "decimal commas": text(sep=";", decimal=","),
    "quoted decimal commas": text(decimal=","),
    "everything quoted": text(quoting=1),
    "byte order mark": text().encode("utf-8-sig"),
    "Windows": text(lineterminator="\r\n").encode("cp1252"),
    "old Mac": text(lineterminator="\r"),
    "UTF-16": text(sep="\t").encode("utf-16"),
    "title": "Trial results, with y as the outcome\nExported 2020-01-01,,,\n\n" + text(),
    "separator hint": "sep=;\n" + text(sep=";"),
    "blank rows": "\n"
    + text().replace("no\n", "no\n\n", 1).replace("yes\n", "yes\n,,,\n  \n", 1)
    + "\n,,,\n",
    "trailing separators": text().replace("\n", ",\n"),
    "pandas index": text(index=True),
    "R row names": text(index=True, index_label=False, sep="\t"),
    "stray spaces": text(sep=";").replace(";", " ; "),
    "letter case": text(CLEAN.rename(columns=str.upper))
    .replace("yes", "YES", 1)
    .replace("no\n", "No\n", 2),
    "spellings": text().replace("Köln", "KÖLN", 1).replace("Orléans", "Orle\u0301ans.", 1),
    "gzip": gzip.compress(text().encode()),
    "Parquet": CLEAN.to_parquet(),
    "xlsx": workbook(index=False),
    "xlsx, offset and indexed": workbook(startrow=3, startcol=1),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_table(form):
    design = design_of(FORMS[form])
    names = ["intercept", "dose", "âge", "town[a, b]", "town[orléans]"]
    order = np.argsort([names.index(name.lower()) for name in design.encoder.variables])
    columns = [
        np.ones(8),
        CLEAN["dose"],
        CLEAN["âge"],
        CLEAN["town"] == "a, b",
        CLEAN["town"] == "Orléans",
    ]
    np.testing.assert_array_equal(design.matrix[order], columns)
    np.testing.assert_array_equal(design.response.values, CLEAN["y"] == "yes")


HEADER, BODY = text().split("\n", 1)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f"{HEADER}\nmg,years,,\n{BODY}", "row 2, column 'dose': 'mg' is not a number"),
        (text() + "1518.625,357,Total,\n", "row 10: it holds the totals of rows 2 to 9"),
        (text() + "1518.625,357,Summe,\n", "row 10: it holds the totals of rows 2 to 9"),
        (text().replace("1500.5", '"1,500.5"'), "row 5, column 'dose'.*thousands"),
        (text(sep=";", decimal=",").replace("1500,5", "1.500"), "row 5, column 'dose'.*thousands"),
        ("y;n\n1;1.500\n0;900\n", "'1.500' could be"),
        (
            "\n\n" + text().replace("52", "unknown"),
            "row 6, column 'âge': 'unknown' is not a number",
        ),
        (text() + text(), "row 10, column 'dose'.*header is repeated"),
        (text().replace("âge", "dose"), "two columns are named 'dose'"),
        (text().replace("52", ""), "row 4, column 'âge'.*missing: drop"),
        (text().replace("52", "inf"), "row 4, column 'âge'.*infinite"),
        (text().replace("52", "5,2"), "row 4: it has 5 cells"),
        (text().replace("no\n", "maybe\n", 1), "row 3, column 'y'.*two values"),
        (text().replace("yes", "cured"), "target.positive"),
        (text().replace(",y\n", ",yy\n"), "no column 'y'. Did you mean 'yy'"),
        (HEADER, "no rows"),
        (text().replace("31", "9" * 100_000 + "x"), "row 2, column 'âge'"),
        ("", "empty"),
        (CLEAN.to_parquet()[:-20], "damaged"),
        (FORMS["gzip"][:-20], "damaged"),
        (FORMS["xlsx"][:-200], "workbook"),
        (bytes(range(256)), "not"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "bytes",
)
def test_what_is_ambiguous_gets_its_row_and_column(content, words):
    with pytest.raises(dm.InputError, match=words):
        design_of(content)


def test_missing_rows_are_dropped_and_counted():
    design = design_of(
        text().replace("52", "999.0").replace("61", " NA"), missing="drop", missing_values=[999]
    )
    assert list(design.rows) == [2, 3, 5, 7, 8, 9]
    assert "Dropped 2 of 8 rows" in design.notes[0]


def test_numbers_can_be_declared_categorical_and_case_can_matter():
    data = CLEAN.assign(âge=[1, 2, 10, 1, 2, 10, 1, 1], town=["AA", "Aa", "aa", "AA"] * 2)
    names = design_of(data, categorical=["âge"], exclude=["dose"]).encoder.variables
    assert names == ["intercept", "âge[2]", "âge[10]", "town[Aa]", "town[aa]"]


@pytest.mark.parametrize(
    ("labels", "levels"),
    [("Anna ANNA Anna. Ed", 2), ("off OFF Bo Bo.", 2), ("AABBCC aabbcc AaBbCc Aabbcc", 4)],
)
def test_spellings_of_a_word_are_one_level_and_genotypes_are_not(labels, levels):
    data = CLEAN.assign(town=labels.split() * 2)
    assert len(design_of(data, exclude=["dose", "âge"]).encoder.variables) == levels


def test_a_pipe_is_read_and_kept_so_that_the_run_can_be_repeated():
    path = write("c.yaml", {"seed": 1, "target": regression("-", "logistic")})
    first = dmcmc("vi", path, "--out", "out", input=FORMS["gzip"])
    assert first.exit_code == 0
    assert dmcmc("vi", "out/config.yaml").stdout == first.stdout


@given(st.lists(st.text("=+-@'\"\t\r\n, 1aNA", max_size=4), min_size=1, max_size=4))
def test_text_survives_a_csv_and_is_never_a_formula(tmp_path_factory, texts):
    path, frame = tmp_path_factory.getbasetemp() / "t.csv", pd.DataFrame({"text": texts, "n": 1.0})
    writing.write_table(path, frame)
    assert writing.read_own_table(path, writing.column_kinds(frame))["text"].tolist() == texts
    for cell in pd.read_csv(path, dtype=str, keep_default_na=False)["text"]:
        assert cell[:1] not in tuple("=+-@\t\r") or np.isfinite(float(cell))
