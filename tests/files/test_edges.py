"""Graphs and lists of numbers, as they are published and as they are mistyped."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import saved
from scipy.io import mmwrite
from scipy.sparse import coo_array
from scipy.special import logsumexp

import dmcmc_cli as dm

EDGES = np.array([(1, 2, 0.5), (2, 3, -1.0), (1, 4, 0.25), (3, 4, 2.0)])
UPPER = coo_array((EDGES[:, 2], EDGES[:, :2].T.astype(int) - 1), (4, 4)).toarray()
ROWS = "1 2 0.5\n2 3 -1\n1 4 0.25\n3 4 2\n"
BITS = np.array(list(np.ndindex(2, 2, 2, 2)))
SPINS = 2 * BITS - 1


def written(writer, *args, **options):
    writer(stream := io.BytesIO(), *args, **options)
    return stream.getvalue()


def log_z(kind, content, **keys):
    key = "terms" if kind == "qubo" else "edges"
    return dm.exact({"target": {"kind": kind, key: saved(content), **keys}}).log_evidence


def quadratic(states, matrix):
    return np.einsum("si,ij,sj->s", states, matrix, states)


FORMS = {
    "Gset": "4 4 \n" + ROWS,
    "comments": "# made by hand, 2020\n% 4 edges\n" + ROWS.replace("-1\n", "-1\n# 1 3 9\n"),
    "a comment of three words": "# random field Ising\n" + ROWS,
    "a site called w": "v w cost\n" + ROWS,
    "qbsolv": "c a b 2\np qubo 0 5 0 4\nc couplers 4\n" + ROWS,
    "savetxt": written(np.savetxt, EDGES, header="i j value"),
    "savetxt, value first": written(
        np.savetxt, EDGES[:, [2, 0, 1]], header="weight,u,v", delimiter=","
    ),
    "header": pd.DataFrame(EDGES[:, [2, 0, 1]], columns=["weight", "source", "target"]).to_csv(
        index=False
    ),
    "more columns": pd.DataFrame(EDGES, columns=["source", "target", "weight"])
    .assign(kind="x")
    .to_csv(),
    "numbered, with an index": pd.DataFrame(EDGES).to_csv(),
    "floats in one column": "1.0,2,0.5\n2.0,3,-1\n1.0,4,0.25\n3.0,4,2\n",
    "DataFrame": pd.DataFrame(EDGES),
    "MatrixMarket": written(mmwrite, coo_array(UPPER), comment="a note"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_the_same_model(form):
    assert log_z("ising", FORMS[form]) == pytest.approx(logsumexp(quadratic(SPINS, UPPER)))
    assert log_z("qubo", FORMS[form]) == pytest.approx(logsumexp(-quadratic(BITS, UPPER)))


@pytest.mark.parametrize("store", [coo_array, np.array])
def test_a_symmetric_matrix_is_a_graph_s_weights_or_a_quadratic_form(store):
    content = written(mmwrite, store(UPPER + UPPER.T))
    assert log_z("ising", content) == pytest.approx(logsumexp(quadratic(SPINS, UPPER)))
    assert log_z("qubo", content) == pytest.approx(logsumexp(-quadratic(BITS, UPPER + UPPER.T)))


def test_a_line_of_sizes_counts_sites_that_have_no_edge():
    assert log_z("ising", "6 4\n" + ROWS) == pytest.approx(log_z("ising", ROWS) + np.log(4))


@pytest.mark.parametrize(("vartype", "kind"), [("SPIN", "ising"), ("BINARY", "qubo")])
def test_dimod_s_energy_is_kept(vartype, kind):
    content, states = f"# vartype={vartype}\n1 1 0.7\n" + ROWS, SPINS if kind == "ising" else BITS
    energies = quadratic(states, UPPER) + 0.7 * states[:, 0]
    assert log_z(kind, content) == pytest.approx(logsumexp(-energies))
    with pytest.raises(dm.InputError, match=f"kind: {kind}"):
        log_z("qubo" if kind == "ising" else "ising", content)


def test_a_field_s_sites_are_those_of_the_edges():
    truth = logsumexp(quadratic(SPINS, UPPER) + 0.3 * SPINS[:, 1])
    assert log_z("ising", ROWS, field=saved("2.0,0.3\n", "field")) == pytest.approx(truth)
    with pytest.raises(dm.InputError, match=r"row 2.*there is no site '22'"):
        log_z("ising", ROWS, field=saved("1,0.1\n22,0.3\n", "field"))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (pd.DataFrame(EDGES).to_csv(index=False), "row 1: 0,1,2 may be data, or the header"),
        ("8,9,1.5x\n" + ROWS.replace(" ", ","), "row 1.*'1.5x' is not a number"),
        ("a,b,1.5x\nc,d,2\n", "row 1.*'1.5x' is not a number"),
        (",2,0.5\n2,3,1\n3,4,1\n5,6,1\n", "row 1.*no name"),
        ("1,2,0\n0,3,4\n0,0,5\n", "3 × 3 matrix"),
        ("2,1,3\n1,5,4\n3,4,6\n", "3 × 3 matrix"),
        ("-1,2,0\n0,-1,2\n0,0,-1\n", "row 1: the site '-1' looks like a value"),
        ("strength,a,b\n0.5,1,2\n1.5,2,3\n", "row 2: the site '0.5' looks like a value"),
        ("4 5\n" + ROWS, "promises 5 rows, and 4 follow"),
        ("3 4\n" + ROWS, "there is a site '4'"),
        ("#1 3 9\n" + ROWS, "row 1: the site '#1' looks like a comment"),
        (FORMS["MatrixMarket"][:-12], "MatrixMarket"),
        (FORMS["MatrixMarket"][:-1] + b",5 \0 1\n", "MatrixMarket"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "bytes",
)
def test_what_could_be_misread_is_refused(content, words):
    with pytest.raises(dm.InputError, match=words):
        log_z("qubo", content)


def test_pandas_header_is_not_a_bit():
    content = pd.Series([0.2, 0.7]).to_csv(index=False)
    with pytest.raises(dm.InputError, match="row 1: 0 may be data"):
        dm.exact({"target": {"kind": "binary", "probabilities": saved(content)}})


def test_a_uai_file_and_its_evidence_may_have_comments():
    network = "// a {pair}\nMARKOV # two\nc bits\n2\n2 2\n1\n2 0 1 % scope\n4\n1 2 3 4\n"
    evidence = saved("# the first is on\n1 0 1\n", "evidence")
    target = {"kind": "markov_network", "file": saved(network), "evidence": evidence}
    assert dm.exact({"target": target}).log_evidence == pytest.approx(np.log(7))


@pytest.mark.parametrize("cell", ["NA", "#DIV/0!", "#N/A", '""', ""])
@pytest.mark.parametrize("form", ["0.1\n{}\n0.9\n", "p\n{}\n0.1\n0.9\n"])
def test_a_missing_probability_does_not_shift_the_rest(form, cell):
    with pytest.raises(dm.InputError, match="row 2"):
        dm.exact({"target": {"kind": "binary", "probabilities": saved(form.format(cell))}})


@pytest.mark.parametrize(
    "text",
    ["# two\n0.1\n# bits\n0.9\n\n\n", "\n\np\n0.1\n0.9\n", f"0.1\n# {'long ' * 20_000}\n0.9\n"],
    ids=["comments", "header", "far comment"],
)
def test_probabilities_may_have_comments_and_blank_lines_around_them(text):
    target = {"kind": "binary", "probabilities": saved(text)}
    ones = dm.exact({"target": target}).marginals.query("value == 1")
    assert list(ones["probability"]) == pytest.approx([0.1, 0.9])
