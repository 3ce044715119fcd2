import itertools

import numpy as np
import pytest
from helpers import (
    assert_probabilities,
    assert_within_error,
    config,
    python_target,
    row,
    thorough,
    write,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import dmcmc_cli as dm
from dmcmc_cli.commands.jobs import model_of
from dmcmc_cli.compiled import entry_point
from dmcmc_cli.compiled.saving import as_plain
from dmcmc_cli.config import load_config
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.uai import read_uai
from dmcmc_cli.inference.kernels.sampler import Setting
from dmcmc_cli.inference.kernels.scan import Scan
from dmcmc_cli.models.spins.binary import TwoValued
from dmcmc_cli.models.spins.graphs import read_terms

pytestmark = pytest.mark.usefixtures("never_exact")
CRITICAL = np.log(1 + 2**0.5) / 2


def exact(kind, **keys):
    return dm.exact({"target": {"kind": kind, **keys}})


def test_one_edge():
    result = exact("ising", edges=write("e.csv", "a,b,0.5"))
    assert row(result.summary, "energy")["mean"] / -0.5 == pytest.approx(0.462117, abs=1e-6)


def test_a_repeated_edge_is_an_error_for_ising_and_adds_for_qubo():
    path = write("e.csv", "i,j,value\na,b,0.5\n\nb,c,0\nb,a,0.25")
    with pytest.raises(dm.InputError, match="rows 2 and 5"):
        exact("ising", edges=path)
    assert exact("qubo", terms=path).log_evidence == pytest.approx(np.log(2 * (3 + np.exp(-0.75))))


@pytest.mark.parametrize(
    "text",
    [
        "alpha,beta,0.5\nbeta,gamma,−1\ngamma,alpha,2",
        "Value,note,J,i\n0.5,x,beta,alpha\n-1,y,gamma,beta\n2,z,alpha,gamma",
    ],
)
def test_edges_as_people_write_them_make_the_same_triangle(text):
    result = exact("ising", edges=write("e.csv", text), field=write("h.csv", "gamma,0.3"))
    a, b, c = np.array(list(itertools.product([-1, 1], repeat=3))).T
    truth = np.log(np.exp(0.5 * a * b - b * c + 2 * a * c + 0.3 * c).sum())
    assert result.log_evidence == pytest.approx(truth)


@pytest.mark.parametrize(
    ("second", "field"), [("Beta", "beta"), ("beta.", "beta"), ("beta", "BETA")]
)
def test_a_site_spelt_in_two_ways_is_refused(second, field):
    edges = write("e.csv", f"alpha,beta,0.5\n{second},gamma,1")
    with pytest.raises(dm.InputError, match=r"the sites 'beta' and|Did you mean 'beta'"):
        exact("ising", edges=edges, field=write("h.csv", f"{field},0.3"))


def test_a_last_coupling_that_happens_to_be_the_sum_of_the_rest_is_data():
    couplings = [1, -1, 1, -1, 1, 1]
    chain = "i,j,value\n" + "".join(f"{i},{i + 1},{J}\n" for i, J in enumerate(couplings))
    result = exact("ising", edges=write("e.csv", chain))
    assert result.log_evidence == pytest.approx(np.log(2) + 6 * np.log(2 * np.cosh(1)))


def test_one_spin_and_one_bit():
    spin, bit = (
        exact("ising", lattice=[1, 1], field=1),
        exact("qubo", terms=write("q.csv", "x,x,-1")),
    )
    for result, values, chance in ((spin, [-1, 1], 0.880797), (bit, [0, 1], 0.731059)):
        assert list(result.marginals["value"]) == values
        assert result.marginals["probability"][1] == pytest.approx(chance, abs=1e-6)


def test_spins_cannot_start_from_bits():
    with pytest.raises(dm.InputError, match="-1 or 1, not 0"):
        dm.sample(config({"kind": "ising", "lattice": [1, 2]}, initial=[0, 1]))


def test_every_form_of_a_field_is_the_same_field():
    field = [[0.5, -1, 0], [0, 0, 2]]
    forms = [
        np.ravel(field),
        write("m.csv", "0,5;-1;0\n0;0;2"),
        write("s.csv", "site,h\n5,2\n0,.5\n1,-1"),
    ]
    evidence = exact("ising", lattice=[2, 3], field=field).log_evidence
    assert [exact("ising", lattice=[2, 3], field=f).log_evidence for f in forms] == [evidence] * 3


def test_responses_match_their_definitions():
    s = np.array(list(itertools.product([-1, 1], repeat=16))).reshape(-1, 4, 4)
    energy = -(s * (np.roll(s, 1, 1) + np.roll(s, 1, 2))).sum(axis=(1, 2))
    m, weights = s.mean(axis=(1, 2)), np.exp(-CRITICAL * energy)
    e1, e2, m1, m2, m4 = (
        np.average(v, weights=weights) for v in (energy, energy**2, abs(m), m**2, m**4)
    )
    truth = [CRITICAL**2 * (e2 - e1**2) / 16, CRITICAL * 16 * (m2 - m1**2), 1 - m4 / (3 * m2**2)]
    result = dm.sample(config({"kind": "ising", "lattice": [4, 4], "beta": CRITICAL}, ess=20_000))
    rows = result.summary.set_index("variable").loc[["specific_heat", "susceptibility", "binder"]]
    assert_within_error(rows["mean"], rows["mcse"], truth)
    assert (rows["mcse"] < 0.03 * rows["mean"]).all()
    assert result.best_log_target == pytest.approx(32 * CRITICAL)
    assert result.best["value"].nunique() == 1


@pytest.mark.parametrize(("side", "truth"), [(32, -1.433658466146246), (64, -1.423938389833014)])
def test_the_critical_torus_has_the_published_energy(side, truth):
    """Kaufman's exact solution, as tabulated by todo-group/exact."""
    result = dm.sample(config({"kind": "ising", "lattice": [side, side], "beta": CRITICAL}))
    energy = row(result.summary, "energy")
    assert result.converged
    assert result.method == "cluster" and "temperatures" not in result.run
    assert_within_error(energy["mean"], energy["mcse"], truth * side**2)


@pytest.mark.parametrize("method", ["scan", "cluster"])
def test_a_ring_has_the_energy_of_its_transfer_matrix(method):
    result = dm.sample(config({"kind": "ising", "lattice": [40], "beta": 1.2}, method))
    t = np.tanh(1.2)
    assert_within_error(
        *row(result.summary, "energy")[["mean", "mcse"]], -40 * (t + t**39) / (1 + t**40)
    )


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("shape", [(7,), (2, 3, 2), (3, 4, 3), (3, 1, 4, 3), (3, 3, 3, 3)], ids=str)
def test_a_lattice_joins_the_sites_that_are_one_step_apart(shape, periodic):
    rng, places = np.random.default_rng(0), np.indices(shape).reshape(len(shape), -1).T
    gaps = np.abs(places[:, None] - places)
    gaps = np.minimum(gaps, shape - gaps) if periodic else gaps
    field, joined = rng.normal(size=shape), gaps.sum(axis=2) == 1
    np.savetxt("h.csv", field.reshape(-1, shape[-1]), delimiter=",")
    for given_field in (field, field.ravel(), "h.csv"):
        keys = {"lattice": shape, "periodic": periodic, "field": given_field, "coupling": -0.7}
        model = model_of(load_config({"target": {"kind": "ising", **keys}}))
        walk = as_plain(model.walk(model.dispersed_start(rng)))
        walk.restore()
        s = 2.0 * walk.x - 1
        assert walk.log_target() == pytest.approx(-0.35 * s @ joined @ s + field.ravel() @ s)


@pytest.mark.parametrize("shape", [[9], [3, 4, 5]], ids=str)
def test_any_lattice_has_a_picture(shape):
    dm.sample(config({"kind": "potts", "states": 3, "lattice": shape}, steps=1000), "out")
    assert "The lattice" in dm.write_report("out").read_text()


@pytest.mark.parametrize("thin", [None, 12, 24, 48])
def test_clusters_that_flip_to_and_fro_are_read_in_both_phases(thin):
    target = {"kind": "ising", "lattice": [6], "coupling": -1, "field": 0.5, "beta": 8}
    result = dm.sample(config(target, "cluster", seed=8, steps=10**6, thin=thin))
    assert_probabilities(result.marginals, 0.5)


def test_clusters_are_not_taken_where_frustration_defeats_them():
    signs = np.random.default_rng(0).choice([-1, 1], 435)
    edges = "".join(
        f"{i},{j},{s}\n" for (i, j), s in zip(itertools.combinations(range(30), 2), signs)
    )
    assert (
        dm.sample(config({"kind": "ising", "edges": write("e.csv", edges), "beta": 0.25})).method
        == "scan"
    )


def test_an_ordered_torus_is_magnetized_both_ways():
    summary = dm.sample(config({"kind": "ising", "lattice": [32, 32], "beta": 0.6})).summary
    assert_within_error(*row(summary, "magnetization")[["mean", "mcse"]], 0)
    onsager = (1 - np.sinh(1.2) ** -4) ** 0.125
    assert_within_error(*row(summary, "abs_magnetization")[["mean", "mcse"]], onsager, 1e-4)


@entry_point
def _visit_both_ways(scan, fast, slow, first, thresholds):
    fast.restore()
    slow.restore()
    accepted = scan.visit(fast, first, thresholds, 0)
    for i in range(len(thresholds)):
        if slow.log_ratio(first + i) > thresholds[i]:
            slow.apply(first + i)
            accepted -= 1
    return accepted


@pytest.mark.parametrize("shape", [(5, 77), (3, 4, 35)], ids=str)
@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize(("first", "count"), [(0, 5 * 77), (3, 200), (76, 2)])
def test_a_vectorised_scan_is_the_plain_one_on_a_graph(shape, periodic, first, count):
    rng = np.random.default_rng(0)
    keys = {"lattice": shape, "periodic": periodic, "field": rng.normal(size=shape), "beta": 0.3}
    model = model_of(load_config({"target": {"kind": "ising", **keys}}))
    x, scan = (
        model.dispersed_start(rng),
        Scan.build_for("scan", Setting(model, model.moves({}), None)),
    )
    fast, slow = model.walk(x.copy()), TwoValued.walk(model, x.copy())
    assert _visit_both_ways(scan, fast, slow, first, np.log(rng.random(count))) == 0
    assert (fast.x != x).any() or count == 2
    np.testing.assert_array_equal(fast.x, slow.x)
    assert fast.sums == slow.sums


def test_auto_jumps_only_where_few_moves_are_accepted():
    def chosen(beta):
        target = {"kind": "ising", "lattice": [16, 16], "beta": beta, "field": 0.5}
        return dm.sample(config(target, steps=1000, initial=1)).method

    assert (chosen(0.2), chosen(1.0)) == ("scan", "rejection_free")
    pinned = {"kind": "ising", "lattice": [32, 32], "beta": 0.3, "field": 10}
    assert dm.sample(config(pinned)).method == "rejection_free"


def two_far_modes():
    edges = "".join(f"{i},{j},1\n" for i, j in itertools.combinations(range(14), 2))
    target = {"kind": "ising", "edges": write("e.csv", edges), "field": 0.03}
    return target, dm.exact({"target": target})


def test_defaults_weigh_two_far_modes_rightly():
    target, truth = two_far_modes()
    result = dm.sample(config(target))
    assert result.converged and result.method == "cluster"
    assert_probabilities(result.marginals, truth.marginals["probability"])


def test_single_sites_weigh_two_far_modes_by_turning_to_tempering():
    target, truth = two_far_modes()
    result = dm.sample(config(target) | {"sampler": {"method": "scan", "tempering": "auto"}})
    assert result.converged and result.temperatures > 1
    assert any("Turned on tempering" in decision for decision in result.decisions)
    assert_probabilities(result.marginals, truth.marginals["probability"])
    assert_within_error(result.log_evidence, result.log_evidence_mcse, truth.log_evidence)


@pytest.mark.parametrize("seeds", [range(12), thorough(range(12, 100))])
def test_a_minor_mode_that_every_chain_has_left_still_gets_its_share(seeds):
    """The mode of all -1 holds 4%. The tolerance is 3.5 times the error that was asked for."""
    target = {"kind": "ising", "lattice": [4, 4], "beta": 0.6, "field": 1 / 6}
    truth = dm.exact({"target": target}).marginals["probability"]
    for seed in seeds:
        result = dm.sample(config(target, seed=seed))
        assert result.converged
        np.testing.assert_allclose(result.marginals["probability"], truth, atol=0.035)


def test_a_quick_run_goes_on_until_it_has_met_a_rare_mode():
    """These weights have a second mode, of 2%, which a run of 20 ms often misses."""
    rng = np.random.default_rng(427)
    target = {"kind": "permutation", "log_weights": rng.normal(size=(8, 8)) * rng.uniform(1, 10)}
    truth = dm.exact({"target": target}).marginals["probability"]
    for seed in range(10):
        assert_probabilities(dm.sample(config(target, seed=seed)).marginals, truth)


def test_defaults_temper_a_plain_python_model_too():
    source = """
        initial = 0
        def log_target(x): return 12.0 * abs(x) + 0.25 * x
        def neighbors(x): return [y for y in (x - 1, x + 1) if abs(y) <= 2]
    """
    result = dm.sample(config(python_target(source), mcse=0.03, ess=200))
    assert_probabilities(result.marginals.query("value == 2"), 1 / (1 + np.exp(-1)), 0.03)


def test_zeros_that_wall_states_apart_are_crossed_and_evidence_is_obeyed():
    text = "MARKOV 3 2 2 2  3  1 0  2 0 1  2 1 2   2 1 3  4 1 0 0 1  4 1 2 3 4"
    target = {
        "kind": "markov_network",
        "file": write("n.uai", text),
        "evidence": write("n.evid", "1 2 1"),
    }
    result = dm.sample(config(target))
    assert_probabilities(result.marginals, [1 / 7, 6 / 7, 1 / 7, 6 / 7, 1])
    result = dm.sample(config(target) | {"sampler": {"tempering": 12}})
    assert_within_error(result.log_evidence, result.log_evidence_mcse, np.log(14))
    with pytest.raises(dm.InputError, match="impossible"):
        dm.exact({"target": target | {"evidence": {0: 0, 1: 1}}})


def test_a_sweep_stacks_independent_cells_and_resumes_the_unfinished(tmp_path):
    target = {"kind": "ising", "lattice": [3, 3]}
    swept = config(target, "scan", steps=5000, chains=1) | {
        "sweep": {"target.beta": [0.1, 0.1, 0.3]}
    }
    table = dm.sample(swept, "out").summary
    energies = table[table["variable"] == "energy"]
    assert list(energies["target.beta"]) == [0.1, 0.1, 0.3]
    assert energies["mean"].is_unique
    kept = (tmp_path / "out/cell-1/run.json").read_text()
    for path in (tmp_path / "out/run.json", tmp_path / "out/cell-2/run.json"):
        path.write_text(path.read_text().replace('"complete"', '"running"'))
    assert dm.resume("out").summary.equals(table)
    assert (tmp_path / "out/cell-1/run.json").read_text() == kept


LABELS = st.text("ab1 é-", min_size=1, max_size=3).map(str.strip).filter(bool)
EDGES = st.lists(st.tuples(LABELS, LABELS, st.floats(-9, 9)), min_size=1, max_size=6)
WORDS = st.sampled_from(
    ["MARKOV", "0", "1", "2", "2", "4", "-1", "0.5", "nan", "x", "\n", ",", '"', "1e999"]
)


@given(EDGES, st.sampled_from(",;\t"), st.booleans())
def test_edges_read_back_as_written(edges, separator, header):
    has_numbers = any(site.lstrip("-").isdigit() for edge in edges for site in edge[:2])
    rows = [("i", "j", "value")] * (header or has_numbers) + edges
    text = "\n".join(separator.join(map(str, row)) for row in rows)
    found = read_terms(Source("e", content=text.encode()))
    names = np.array(found.names)
    assert list(zip(names[found.first], names[found.second], found.values)) == edges


@settings(max_examples=300, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 14), st.lists(WORDS, max_size=3), st.integers(0, 2))
def test_a_damaged_file_is_read_or_refused_with_its_line(place, inserted, removed):
    cases = (
        (lambda source: read_uai(source.text(), "f"), "MARKOV \n 2 \n 2 2 \n 1 2 0 1 4 1 2 3 4"),
        (read_terms, "a , b , 1 \n b , c , 2 \n c , d , 3"),
    )
    for reader, text in cases:
        words = text.split(" ")
        words[place : place + removed] = inserted
        try:
            reader(Source("f", content=" ".join(words).encode()))
        except dm.InputError as error:
            assert str(error).startswith(("f, line", "f, row", "f: "))


def test_a_pairwise_binary_network_is_the_product_of_its_factors():
    text = "MARKOV 3 2 2 2  3  1 1  2 1 0  2 1 2   2 1 3  4 1 2 5 1  4 1 2 3 4"
    mass = np.einsum("b,ba,bc->abc", [1, 3], [[1, 2], [5, 1]], [[1, 2], [3, 4]])
    result = exact("markov_network", file=write("n.uai", text))
    assert result.log_evidence == pytest.approx(np.log(mass.sum()))
    ones = [mass.take(1, axis).sum() / mass.sum() for axis in range(3)]
    np.testing.assert_allclose(result.marginals["probability"][1::2], ones)


def test_a_small_budget_does_not_wait_for_a_ladder_that_it_cannot_afford():
    field = np.random.default_rng(0).uniform(-1, 1, (256, 256))
    result = dm.sample(
        config({"kind": "ising", "lattice": [256, 256], "field": field}, steps=10**6)
    )
    assert not result.converged
    assert "temperatures" not in result.run
