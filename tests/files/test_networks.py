"""Bayesian networks as people have them."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_probabilities, config, dmcmc, write
from hypothesis import given, settings
from hypothesis import strategies as st

import dmcmc_cli as dm
from dmcmc_cli.files.bif import read_bif

VARIABLES = """network lawn { property "made { here; }"; }
variable Rain { type discrete [ 2 ] { yes, no }; }
variable Sprinkler { type discrete [ 3 ] { off, <5, Full/Half }; }
variable Wet { type discrete [ 2 ] { yes, no }; property position = (1, 2); }
probability ( Rain ) { table 0.2, 0.8; }
probability ( Sprinkler | Rain ) { (no) 0.5, 0.3, 0.2; (yes) 0.9, 0.1, 0; }
"""
ROWS = """probability ( Wet | Rain, Sprinkler ) {
  (yes, off) 0.8, 0.2; (yes, <5) 0.9, 0.1; (yes, Full/Half) 0.9, 0.1;
  (no, off) 0, 1; (no, <5) 0.6, 0.4; (no, Full/Half) 0.9, 0.1;
}"""
LAWN = VARIABLES + ROWS
WET = np.array([[0.2 * 0.9 * 0.8, 0.2 * 0.1 * 0.9, 0], [0, 0.8 * 0.3 * 0.6, 0.8 * 0.2 * 0.9]])
POSTERIOR = [*WET.sum(axis=1) / WET.sum(), *WET.sum(axis=0) / WET.sum(), 1]
FORMS = {
    "rows": LAWN,
    "a table": VARIABLES
    + 'probability ( "Wet" "Rain" "Sprinkler" ) { table .8 .9 .9 0 .6 .9 .2 .1 .1 1 .4 .1 ; }',
    "a default": VARIABLES
    + "probability (Wet|Rain,Sprinkler){default .9 .1;(yes,off).8 .2;(no,off)0 1;(no,<5).6 .4;}",
    "comments": "// a { note\n" + LAWN.replace(";\n", "; /* and\n; another */ // }\n"),
    "Windows": "\ufeff" + LAWN.replace("\n", "\r\n").replace("variable", "Variable"),
    "tables first": ROWS + VARIABLES,
}


def lawn(text=LAWN, **evidence):
    return {"kind": "markov_network", "file": write("n.bif", text), "evidence": evidence}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_bayes_rule_by_name(form):
    result = dm.sample({"target": lawn(FORMS[form], Wet="yes")})
    assert result.marginals["probability"].tolist() == pytest.approx(POSTERIOR)
    assert result.marginals["value"].tolist() == ["yes", "no", "off", "<5", "Full/Half", "yes"]
    assert result.log_evidence == pytest.approx(np.log(WET.sum()))
    assert result.best["value"].tolist()[2] == "yes"


def test_chains_take_and_give_names_too():
    Path("n.bif.gz").write_bytes(gzip.compress(LAWN.encode()))
    target = lawn(wet=True) | {"file": "n.bif.gz"}
    start = {"Rain": "no", "Sprinkler": "<5"}
    result = dm.sample(config(target, "scan", initial=start), "out")
    assert_probabilities(result.marginals, POSTERIOR)
    assert set(dm.load("out").draws["Sprinkler"]) == {"off", "<5", "Full/Half"}
    assert dm.resume("out", ["run.mcse=0.002"]).converged
    assert "Sprinkler" in dm.write_report("out").read_text()


@pytest.mark.parametrize("command", ["sample", "exact", "check"])
def test_impossible_evidence_is_refused(command):
    path = write("c.yaml", {"target": lawn(Rain="no", Sprinkler="off", Wet="yes")})
    outcome = dmcmc(command, path)
    assert outcome.exit_code == 2 and "impossible" in outcome.stderr and "Wet" in outcome.stderr


@pytest.mark.parametrize("method", ["auto", "scan"])
def test_zeros_that_contradict_each_other_only_round_a_cycle_are_refused(method):
    text = "MARKOV 3 2 2 2  3  2 0 1  2 1 2  2 0 2" + "  4 0 1 1 0" * 3
    with pytest.raises(dm.InputError, match="probability 0"):
        dm.sample(config({"kind": "markov_network", "file": write("n.uai", text)}, method))


@pytest.mark.parametrize(
    ("evidence", "words"),
    [({"Rian": "no"}, "Did you mean 'Rain'"), ({"Rain": "some"}, "Choose from: yes, no")],
)
def test_unknown_evidence_is_refused(evidence, words):
    with pytest.raises(dm.InputError, match=words):
        dm.sample({"target": lawn(**evidence)})


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("0.2, 0.8;", "0.4, 0.8;", "line 5: a row of Rain's probabilities sums to 1.2"),
        ("(no, off) 0, 1;", "", r"line 7: Wet has no probabilities for \(no, off\)"),
        ("(no, off)", "(no, <5)", "line 9: the row .* twice"),
        ("(no, off)", "(no, of)", "line 9: .* not states of Rain, Sprinkler"),
        ("0.5, 0.3, 0.2;", "0.5, 0.5;", "line 6: this should be 3 probabilities"),
        ("[ 3 ]", "[ 4 ]", "line 3: Sprinkler should have 4 different states"),
        ("( Rain ) { table", "( Rain | Wet ) { default", "cycle"),
        ("probability ( Rain ) { table 0.2, 0.8; }", "", "Rain has no probability block"),
        ("0.1;\n}", "0.1;", "line 7: this block is never closed"),
    ],
)
def test_a_fault_is_refused_with_its_line(old, new, words):
    with pytest.raises(dm.InputError, match=words):
        read_bif(LAWN.replace(old, new), "n.bif")


@settings(max_examples=400)
@given(st.integers(0, len(LAWN)), st.text('{};()|," \n/*1e-.x', max_size=3), st.integers(0, 20))
def test_a_damaged_file_is_read_or_refused(place, inserted, removed):
    try:
        network = read_bif(LAWN[:place] + inserted + LAWN[place + removed :], "n.bif")
    except dm.InputError as error:
        assert str(error).startswith("n.bif")
    else:
        assert all(np.allclose(table.sum(axis=-1), 1) for table in network.tables)


def test_a_bayes_file_in_another_order_is_refused_and_rounding_is_not():
    def target(table):
        text = f"BAYES 2 2 2  2  1 0  2 0 1  2 .333 .666  4 {table}"
        return {"target": {"kind": "markov_network", "file": write("n.uai", text)}}

    assert dm.exact(target(".9 .1 .3 .7")).log_evidence == pytest.approx(0, abs=1e-12)
    with pytest.raises(dm.InputError, match=r"sums to 1\.2.*BIF"):
        dm.exact(target(".9 .3 .1 .7"))
