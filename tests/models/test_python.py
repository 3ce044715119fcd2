from pathlib import Path

import numpy as np
import pytest
from helpers import (
    SMALL_GAUSSIAN,
    assert_probabilities,
    assert_within_error,
    config,
    python_target,
    row,
    write,
)
from scipy.special import softmax

import dmcmc_cli as dm

pytestmark = pytest.mark.usefixtures("never_exact")
METHODS = ["naive", "informed", "rejection_free", "hamming_ball"]
STAR = """
    import math
    import numpy as np
    initial = {wrap}(0)
    def log_target(x): return math.log(1 + int(np.sum(x)))
    def neighbors(x):
        near = [1, 2, 3] if np.sum(x) == 0 else [0]
        return {listing}
"""
PROPOSAL = """
    import math
    initial = 0
    def log_target(x): return math.log(1 + x)
    def proposal(x): return [(x + 1) % 4, (x - 1) % 4, x], [math.log(0.6), math.log(0.1 + x), -1]
"""
TENTHS = [0.1, 0.2, 0.3, 0.4]


@pytest.mark.parametrize("method", METHODS)
def test_repeated_neighbours_do_not_bend_a_flat_law(method):
    source = """
        initial = 0
        def log_target(x): return 0
        def neighbors(x): return {0: [1, 1], 1: [0, 2], 2: [1, 1]}[x]
    """
    assert_probabilities(dm.sample(config(python_target(source), method)).marginals, [1 / 3] * 3)


@pytest.mark.parametrize("method", ["naive", "informed"])
@pytest.mark.parametrize(
    ("wrap", "listing"),
    [
        ("int", "near"),
        ("int", "{x, *near}"),
        ("int", "(y for y in near)"),
        ("np.int64", "np.array(near)"),
        ("np.atleast_1d", "np.array(near)[:, None]"),
    ],
)
def test_unequal_neighbourhoods_in_any_container(method, wrap, listing):
    target = python_target(STAR.format(wrap=wrap, listing=listing))
    assert_probabilities(dm.sample(config(target, method)).marginals, TENTHS)


@pytest.mark.parametrize("method", ["informed", "rejection_free"])
@pytest.mark.parametrize("balancing", ["barker", "sqrt", "min", "max"])
def test_huge_ratios_lead_to_the_top(method, balancing):
    source = """
        initial = 0
        def log_target(x): return 5000 * x
        def neighbors(x): return [y for y in (x - 1, x + 1) if 0 <= y <= 3]
    """
    settings = config(python_target(source), initial=0, steps=200)
    result = dm.sample(settings | {"sampler": {"method": method, "balancing": balancing}})
    assert set(result.draws["x"]) == {3}
    assert result.converged


@pytest.mark.parametrize("method", ["naive", "informed"])
def test_an_asymmetric_proposal_keeps_the_law(method):
    assert_probabilities(dm.sample(config(python_target(PROPOSAL), method)).marginals, TENTHS)


@pytest.mark.parametrize(
    ("formula", "word"), [("t / (1 + t)", "is balanced"), ("t**0.2", "not balanced")]
)
def test_an_own_balancing_function_keeps_the_law(formula, word):
    sampler = {"balancing": {"file": write("g.py", f"def g(t): return {formula}")}}
    plain = {"seed": 1, "target": python_target(PROPOSAL), "sampler": sampler}
    assert_probabilities(dm.sample(plain).marginals, TENTHS)
    assert word in " ".join(dm.check(plain))
    truth = dm.exact({"target": SMALL_GAUSSIAN}).marginals["probability"]
    assert_probabilities(dm.sample(plain | {"target": SMALL_GAUSSIAN}).marginals, truth)


@pytest.mark.parametrize("balancing", ["linear", {"file": "g.py"}])
def test_a_jump_process_refuses_an_unbalanced_function(balancing):
    write("g.py", "def g(t): return t**0.2")
    sampler = {"method": "rejection_free", "balancing": balancing}
    with pytest.raises(dm.InputError, match="balanced"):
        dm.sample({"target": SMALL_GAUSSIAN, "sampler": sampler})


@pytest.mark.parametrize("method", ["naive", "informed"])
def test_thinning_a_periodic_chain_sees_every_state(method):
    source = """
        initial = (0, 0)
        def log_target(x): return 0
        def neighbors(x): return (1 - x[0], x[1]), (x[0], 1 - x[1])
    """
    draws = dm.sample(config(python_target(source), method, chains=1, steps=16_000, thin=2)).draws
    shares = draws.groupby(["x[0]", "x[1]"]).size() / len(draws)
    assert_within_error(shares, (3 / 16 / len(draws)) ** 0.5, [0.25] * 4)


@pytest.mark.parametrize(
    ("log_target", "neighbors", "words"),
    [
        ("0", "[(x + 1) % 3]", "1 is a neighbour of 0, but 0 is not a neighbour of 1"),
        ("-math.inf", "[]", r"line 3.*start 0.*impossible"),
        ("math.nan if x == 2 else 0", "[x - 1, x + 1]", r"line 3.*log_target\(2\) is nan"),
        ("math.inf if x == 2 else 0", "[x - 1, x + 1]", r"line 3.*log_target\(2\) is inf"),
        ("1 / (x - 2)", "[x - 1, x + 1]", r"line 3.*ZeroDivisionError.*log_target\(2\)"),
        ("0", "(1 // x for _ in 'a')", r"line 4.*ZeroDivisionError.*neighbors\(0\)"),
        ("random.random()", "[1 - x]", "repeatable"),
        ("None", "[1 - x]", "one number"),
    ],
)
def test_a_faulty_model_is_refused_with_its_state_and_line(tmp_path, log_target, neighbors, words):
    source = "import math, random\ninitial = 0\n"
    source += f"def log_target(x): return {log_target}\ndef neighbors(x): return {neighbors}"
    with pytest.raises(dm.InputError, match=words):
        dm.sample({"target": python_target(source)}, "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("method", ["auto", *METHODS])
@pytest.mark.parametrize("neighbors", ["[]", "[x + 1]"])
def test_a_chain_that_cannot_move_says_so(method, neighbors):
    source = f"""
        initial = 0
        def log_target(x): return -float("inf") if x else 0
        def neighbors(x): return {neighbors}
    """
    result = dm.sample(config(python_target(source), method))
    assert not result.converged
    assert "cannot move" in result.verdict


def test_strings_are_states_and_observables_are_reported():
    source = """
        initial = "a"
        def log_target(x): return params["logs"][x]
        def neighbors(x): return set(params["logs"])
        def observables(x): return {"length": len(x)}
    """
    logs = dict(zip(["a", "bb", "ccc", "dddd"], np.log(TENTHS)))
    settings = config(python_target(source, params={"logs": logs}))
    result = dm.sample(settings, "out")
    assert_probabilities(result.marginals, TENTHS)
    assert set(dm.load("out").draws["x"]) == set(logs)
    assert row(dm.exact(settings).summary, "length")["mean"] == pytest.approx(3)


def compiled(source, **keys):
    return config(python_target(source, low=0, high=3, **keys), "naive") | {"neighborhood": "step"}


def test_a_compiled_model_runs_its_latest_edit_with_params_and_helpers():
    source = """
        import numpy as np
        def weight(k): return params["weights"][{}]
        def log_target(x): return np.log(weight(x[0]))
        def observables(x): return {{"square": x[0] ** 2, "half": x[0] / 2}}
    """
    for index, truth in (("k", TENTHS), ("3 - k", TENTHS[::-1])):
        result = dm.sample(compiled(source.format(index), params={"weights": [1, 2, 3, 4]}))
        assert_probabilities(result.marginals, truth)
        square = row(result.summary, "square")
        assert_within_error(square["mean"], square["mcse"], np.dot(truth, [0, 1, 4, 9]))


def test_what_numba_cannot_compile_still_runs(caplog):
    source = """
        import fractions, math
        def log_target(x): return math.log(fractions.Fraction(int(x[0]) + 1))
    """
    assert_probabilities(dm.sample(compiled(source)).marginals, TENTHS)
    assert "plain Python" in caplog.text


def test_a_fault_in_compiled_code_names_the_state_and_the_line():
    source = "import numpy as np\nw = np.zeros(3)\ndef log_target(x):\n    return w[x[0]]"
    settings = compiled(source)
    settings["run"]["initial"] = 0
    with pytest.raises(dm.InputError, match=r"line 4.*IndexError.*log_target\(\[3\]\)"):
        dm.sample(settings)


@pytest.mark.parametrize(
    ("source", "logs"),
    [
        ("def log_target(x): return sum([2 ** -(i + 1) * 4 for i in range(x[0])])", [0, 2, 3, 3.5]),
        ("a, b = [0, 1], [0, 2]\ndef log_target(x): return (a + b)[x[0] % 2] * x[0]", [0, 1, 0, 3]),
    ],
)
def test_where_numba_means_something_else_python_has_the_last_word(source, logs):
    assert_probabilities(dm.sample(compiled(source)).marginals, softmax(logs))


@pytest.mark.parametrize("draw", ["np.random.randn(4)", "np.random.default_rng().normal(size=4)"])
def test_unseeded_numbers_in_a_file_are_the_same_wherever_it_is_used(draw):
    source = f"""
        import numpy as np
        h = {draw}
        open("runs.txt", "a").write("once")
        def log_target(x): return h[x[0]]
        def observables(x): return {{"h": h[x[0]]}}
    """
    settings = compiled(source)
    settings["run"]["steps"] = 500
    first = dm.sample(settings, "out").draws
    assert Path("runs.txt").read_text() == "once"
    resumed = dm.resume("out", ["run.steps=1000"]).draws
    assert np.allclose(resumed["h"], resumed["log_target"])
    assert set(resumed["h"]) == set(first["h"])


def test_resume_refuses_a_file_that_has_come_to_mean_another_model():
    settings = compiled("h = float(open('h.txt').read())\ndef log_target(x): return h * (x[0] + 1)")
    write("h.txt", "0.5")
    dm.sample(settings, "out")
    write("h.txt", "0.6")
    with pytest.raises(dm.InputError, match="another model"):
        dm.resume("out", ["run.mcse=0.001"])
