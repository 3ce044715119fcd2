"""Gradients, vectorised files, continuous unknowns, and what is compiled of a user's model."""

import itertools
import logging
import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, assert_probabilities, assert_within_error, python_target, row, spawn
from scipy import stats
from scipy.special import expit, gammaln, softmax

import dmcmc_cli as dm
from dmcmc_cli.commands.jobs import build_job, model_of
from dmcmc_cli.config import load_config
from dmcmc_cli.inference.plan import Plan
from dmcmc_cli.inference.warmup.ladder import StartTempering
from dmcmc_cli.models.user import compiling

pytestmark = pytest.mark.usefixtures("never_exact")
CONFIGS = ROOT / "configs"
BOLTZMANN, SIZES = (CONFIGS / "models" / "boltzmann.py").read_text(), {"visible": 80, "hidden": 4}
VECTORIZED = "vectorized = True\n"


def own(source, neighborhood="flip", method=None, run=None, **keys):
    run = {"workers": 1} | (run or {})
    given = {"neighborhood": neighborhood, "sampler": {"method": method}, "run": run}
    return {"seed": 1, "target": python_target(source, **keys)} | given


def chances_of_visible_units():
    found = runpy.run_path("model.py", {"params": SIZES})
    hidden = np.array(list(itertools.product([0, 1], repeat=SIZES["hidden"])))
    fields = found["bias"] + hidden @ found["weights"].T
    return softmax(hidden @ found["hidden_bias"] + np.logaddexp(0, fields).sum(1)) @ expit(fields)


@pytest.mark.parametrize("ending", ["", "del gradient"])
def test_auto_changes_many_bits_a_step_and_matches_the_hidden_units(ending):
    result = dm.sample(own(BOLTZMANN + VECTORIZED + ending, params=SIZES))
    assert result.converged and result.run["method"] == "multi_flip"
    assert_probabilities(result.marginals.query("value == 1"), chances_of_visible_units())
    assert result.summary["ess"].min() > 0.3 * result.chains["steps"].sum()


@pytest.mark.parametrize(
    ("gradient", "is_wrong"),
    [("right(x)", False), ("-right(x)", True), ("bias", True), ("right(x) + np.eye(80)[7]", True)],
)
def test_check_says_when_a_gradient_is_wrong(gradient, is_wrong):
    source = BOLTZMANN.replace("0.08", "0.3") + f"right, gradient = gradient, lambda x: {gradient}"
    model = model_of(load_config(own(source, params=SIZES)))
    said = " ".join([*model.description, *model.notes])
    assert ("gradient looks wrong" in said) == is_wrong != ("gradient: it agrees" in said)
    assert "eye" not in gradient or "x[7]" in said


def test_auto_gives_up_a_gradient_that_hides_likely_moves(monkeypatch):
    """It is right for real x, but says that every flip loses 20 nats."""
    source = """
        import numpy as np
        vectorized, initial = True, [0] * 40
        def log_target(x): return (0.5 * x + 20 * x * (x - 1)).sum(axis=1)
        def gradient(x): return 0.5 + 20 * (2 * x - 1)
    """
    monkeypatch.setattr("dmcmc_cli.models.user.compiled.MOST_SPARE_CALLS", 0)
    monkeypatch.setattr("dmcmc_cli.models.user.compiled.MOST_SEARCHED_SITES", 0)
    result = dm.sample(own(source, run={"mcse": 0.02}))
    assert result.run["method"] == "scan" and "hides" in result.run["decisions"][0]
    assert_probabilities(result.marginals, np.tile(expit([-0.5, 0.5]), 40), 0.02)


def test_a_vectorised_file_gets_all_neighbours_at_once():
    source = """
        vectorized, initial, names, sizes = True, 0, ["place"], []
        def log_target(x):
            sizes.append(x.shape)
            return -0.5 * abs(x[:, 0])
        def neighbors(x): return [(x + k) % 7 for k in (-2, -1, 1, 2)]
    """
    model = model_of(load_config(own(source, "custom")))
    model.file.module.sizes.clear()
    assert model.graph.node(100).neighbours.log_targets == [0, -0.5, -1.5, -2]
    model.graph._nodes.clear()
    assert model.graph.node(3).neighbours.log_targets == [-0.5, -1, -2, -2.5]
    assert model.file.module.sizes[-1] == (4, 1) and list(model.variables) == ["place"]


def test_a_vectorised_file_is_enumerated():
    source = VECTORIZED + "names = 'ab'\ndef log_target(x): return x @ [1.0, -2.0]"
    found = dm.exact(own(source, low=[0, 0], high=1)).marginals
    assert_probabilities(found, expit([-1, 1, 2, -2]))
    assert list(found["variable"]) == list("aabb")


def test_the_change_point_matches_its_closed_form():
    years, counts = np.loadtxt(CONFIGS / "data" / "coal.csv", delimiter=",", skiprows=1).T
    early, spans = counts.cumsum()[:-1], np.arange(1, len(years))
    shapes, rates = 1 + np.array([early, counts.sum() - early]), 1 + np.array([spans, spans[::-1]])
    chances = softmax((gammaln(shapes) - shapes * np.log(rates)).sum(axis=0))
    result = dm.sample(CONFIGS / "change_point.yaml")
    again = spawn("sample", CONFIGS / "change_point.yaml", "--out", "out")  # from the cache
    assert "Compiling" not in again.communicate()[1] and again.returncode == 0
    assert result.converged and {"log_early", "last_early_year"} < set(result.draws)
    assert_within_error(result.marginals["probability"], result.marginals["mcse"], chances, 2e-4)
    for name, shape, rate in zip(("early", "late"), shapes, rates):
        found = row(result.summary, name)
        assert_within_error(found["mean"], found["mcse"], chances @ (shape / rate))
        for column, level in {"low": 0.025, "median": 0.5, "high": 0.975}.items():
            below = chances @ stats.gamma.cdf(found[column], shape, scale=1 / rate)
            assert_within_error(below, (level * (1 - level) / 2000) ** 0.5, level)


def test_continuous_unknowns_need_no_tuning_for_their_scales_or_their_ties():
    """a has an sd of 1e-4 and b one of 1e3, with a correlation of 0.999. Either moves x."""
    source = """
        import numpy as np
        continuous = {"a": 0.0, "b": 5.0}
        def log_target(x, theta):
            u, v = theta[0] * 1e4, theta[1] / 1e3 - 7
            tie = -0.5 * (u - 0.999 * v) ** 2 / (1 - 0.999**2) - 0.5 * v * v
            return tie + x[0] * (v - 0.5) - np.logaddexp(0, v - 0.5)
    """
    result = dm.sample(own(source, "step", low=0, high=1))
    found = result.summary.set_index("variable").loc[["a", "b"]]
    assert result.converged
    assert_within_error(found["mean"], found["mcse"], [0, 7e3])
    assert_within_error(found["sd"], found["sd"] / np.sqrt(found["ess"]), [1e-4, 1e3])
    chance = stats.norm.expect(lambda v: expit(v - 0.5))
    assert_probabilities(result.marginals, [1 - chance, chance])


def test_a_far_mode_of_a_continuous_unknown_gets_its_share():
    source = """
        import numpy as np
        continuous = {"mu": 0.0}
        def log_target(x, theta):
            return np.logaddexp(-(theta[0] / 0.4) ** 2, np.log(9) - ((theta[0] - 30) / 0.4) ** 2)
    """
    result = dm.sample(own(source, "step", low=0, high=1))
    assert result.converged
    assert_within_error(*row(result.summary, "mu")[["mean", "mcse"]], 27)


def test_a_spike_that_chains_cannot_leave_is_not_passed_off_as_converged():
    source = """
        import numpy as np
        continuous = {"b": 0.0}
        def log_target(x, theta):
            sd = 10.0 if x[0] else 1e-7
            return -np.log(sd) - 0.5 * (theta[0] / sd) ** 2 - 0.5 * (2.5 - theta[0]) ** 2
    """
    config = own(source, "step", "scan", {"steps": 2000, "warmup": 100, "chains": 8}, low=0, high=1)
    assert "x never changes in some chains, and differs" in dm.sample(config).verdict
    job = build_job(load_config(config))
    tempered = StartTempering(job.moves(job.first_tuning), "scan", 4).begin(Plan("scan", 16), "")
    assert tempered.tempered and tempered.chains == 16


def test_scouts_climb_to_a_mode_that_no_random_start_falls_into():
    """The pattern outweighs all other states together, but is felt only from near by."""
    source = """
        import numpy as np
        vectorized, initial = True, [0] * 100
        pattern = np.random.default_rng(0).choice([-1, 1], 100)
        def log_target(x): return 80 * ((2 * x - 1) @ pattern / 100) ** 4
    """
    starts = np.array(build_job(load_config(own(source))).starts(16))
    overlaps = np.abs((2 * starts - 1) @ runpy.run_path("model.py")["pattern"])
    assert overlaps.max() == 100 and overlaps.min() < 30


def test_each_model_gets_its_own_helper_modules_as_they_now_are():
    def log_odds(folder, value):
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "helper.py").write_text(f"w = {value}")
        Path(folder, "m.py").write_text("from helper import w\ndef log_target(x): return w * x[0]")
        target = {"kind": "python", "file": f"{folder}/m.py"}
        return model_of(load_config({"target": target, "neighborhood": "flip"})).log_target(
            np.ones(1)
        )

    assert [log_odds(*case) for case in (("a", 1), ("b", 2), ("a", 3))] == [1, 2, 3]


def test_exchangeable_labels_converge_when_only_observables_are_asked_for():
    """Two camps of six, which a chain never renames."""
    source = """
        import numpy as np
        initial, camp = [0] * 12, np.repeat([1, -1], 6)
        def log_target(x): return 0.25 * (camp @ (2 * x - 1)) ** 2 / 2
        def observables(x): return {"together": x[0] == x[1], "ones": x.sum(), "share": x.mean()}
    """
    config = own(source, method="scan", run={"mcse": 1, "max_seconds": 20})
    found, truth = dm.sample(config), dm.exact(config).summary
    assert found.converged
    assert_within_error(found.summary["mean"], found.summary["mcse"], truth["mean"])


ORDINARY = """
    import numpy as np
    from pathlib import Path
    from scipy import special
    from scipy.special import gammaln
    J = np.load(Path(__file__).parent / "J.npy")
    initial = [0] * 400
    def log_target(x):
        n = x.sum()
        counts = gammaln(1 + x[:3]).sum() + special.betaln(1 + n, 2) + special.xlogy(n, n)
        return x @ J @ x + np.dot(x, x) + counts + special.log_expit(n) + special.logsumexp(J[0])
    def observables(x):
        return {"n": x.sum(), "top": special.logsumexp(J, axis=0)[0], "w": params.get("w", 1.5)}
"""


def test_ordinary_numpy_is_compiled_once_and_again_when_its_data_change(caplog):
    """The matrix is too large for numba to copy into the code."""
    rng, config = np.random.default_rng(0), own(ORDINARY)
    x, couplings = rng.integers(2, size=400), rng.normal(size=(400, 400))

    def compiles():
        compiling._loaded.clear()
        caplog.clear()
        with caplog.at_level(logging.INFO):
            model = model_of(load_config(config))
            assert not model.code.calls_python
        assert model.code.log_target(x) == pytest.approx(model.log_target(x))
        return "Compiling log_target" in caplog.text

    np.save("J.npy", couplings)
    compiles()
    assert not compiles()
    np.save("J.npy", couplings + np.eye(400))
    model = model_of(load_config(config))
    assert compiling.identity(model.file, "log_target") not in "".join(compiling._loaded)


def test_resume_notices_a_change_that_few_states_feel():
    source = """
        import numpy as np
        vectorized, initial, table = True, [0] * 10, np.loadtxt("table.txt")
        def log_target(x): return table[x @ 2 ** np.arange(10)]
    """
    np.savetxt("table.txt", table := np.zeros(1024))
    dm.sample(own(source, method="multi_flip", run={"steps": 50}), out="out")
    dm.resume("out", ["run.steps=60"])
    table[517] = 0.5
    np.savetxt("table.txt", table)
    with pytest.raises(dm.InputError, match="It differs in table"):
        dm.resume("out", ["run.steps=70"])


def test_eight_schools_matches_quadrature_in_its_long_tail():
    source = """
        import numpy as np
        y = np.array([28, 8, -3, 7, -1, 1, 18, 12])
        sd = np.array([15, 10, 16, 11, 9, 11, 10, 18])
        initial, names = np.zeros(10), ["mu", "log_tau", *"abcdefgh"]
        def log_joint(theta):
            mu, tau, z = theta[0], np.exp(theta[1]), theta[2:]
            prior = -0.5 * (mu / 5) ** 2 - np.log1p((tau / 5) ** 2) + theta[1] - 0.5 * z @ z
            return prior - 0.5 * np.sum(((y - mu - tau * z) / sd) ** 2)
    """
    result = dm.vi({"seed": 2, "target": python_target(source)})
    y, sd = map(runpy.run_path("model.py").get, ("y", "sd"))
    logs = np.linspace(-25, 7, 5000)
    variances = sd**2 + np.exp(2 * logs)[:, None]
    precision = (1 / variances).sum(axis=1) + 1 / 25
    misfit = (np.log(variances) + y**2 / variances).sum(axis=1) + np.log(precision)
    misfit -= (y / variances).sum(axis=1) ** 2 / precision
    weights = softmax(-misfit / 2 - np.log1p(np.exp(2 * logs) / 25) + logs)
    found, mean = row(result.coefficients, "log_tau"), weights @ logs
    assert result.converged
    assert_within_error(found["mean"], found["mcse"], mean)
    assert found["sd"] == pytest.approx((weights @ (logs - mean) ** 2) ** 0.5, rel=0.05)


def test_vi_takes_a_vectorised_log_joint():
    source = VECTORIZED + "initial = [0, 0]\ndef log_joint(t): return -((t - [1, 2]) ** 2).sum(1)"
    result = dm.vi({"seed": 1, "target": python_target(source)})
    assert_within_error(result.log_evidence, result.log_evidence_mcse, np.log(np.pi))
    assert_within_error(result.coefficients["mean"], result.coefficients["mcse"], [1, 2], 1e-3)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (VECTORIZED + "def log_target(x): return x.sum()", "a number for each of 8 rows"),
        (VECTORIZED + "def log_target(x): return x[:, 0] + x.sum()", "a sum with no `axis`"),
        ("def log_target(x): return 0\ndef gradient(x): return [1]", "must return 3 numbers"),
        ("names = ['a']\ndef log_target(x): return 0", "a name for each of the 3"),
        ("names = list('aba')\ndef log_target(x): return 0", "'a' is reserved or used twice"),
        ("def log_target(x, theta): return 0", "does not define `continuous`"),
        ("continuous = {'a': 0}\ndef log_target(x): return 0", r"log_target\(x, theta\)"),
        ("continuous = ['a']\ndef log_target(x, theta): return 0", "a name and a start"),
        ("continuous = {'step': 0}\ndef log_target(x, theta): return 0", "'step' is reserved"),
        ("continuous = {'a': 0}\ndef log_target(x, theta): return 0", "continuous unknowns, so"),
    ],
)
def test_a_file_that_breaks_its_contract_gets_one_message(source, message):
    with pytest.raises(dm.InputError, match=message):
        dm.exact(own(source, low=[0, 0, 0], high=1), out="out")
    assert not Path("out").exists()
