"""Exact answers, against sums over every state that are made here."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    assert_within_error,
    config,
    dmcmc,
    linear_data,
    python_target,
    regression,
    row,
    spawn,
    write,
)
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy.special import logsumexp
from scipy.stats import chisquare
from small_targets import WALKS, settings_for

import dmcmc_cli as dm
from dmcmc_cli.commands.jobs import model_of
from dmcmc_cli.config import load_config
from dmcmc_cli.inference.exact.elimination import Elimination
from dmcmc_cli.inference.exact.enumeration import enumerate_states
from dmcmc_cli.inference.exact.ordering import best_order


@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.7, 300.0]))
def test_elimination_in_any_order_gives_the_sums_over_every_state(seed, scale):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 4, n := rng.integers(1, 7)).tolist()
    scopes = [rng.permutation(n)[: rng.integers(4)].tolist() for _ in range(rng.integers(8))]
    tables = [np.array(rng.normal(size=[sizes[i] for i in scope])) for scope in scopes]
    for table in tables if scale else ():
        table.flat[1:] = np.where(rng.random(table.size - 1) < 0.3, -np.inf, table.flat[1:])
    states = np.array(list(np.ndindex(*sizes)))
    totals = sum((t[*states.T[s]] for s, t in zip(scopes, tables)), np.zeros(len(states)))
    states, totals = states[totals > -np.inf], totals[totals > -np.inf]
    chances = np.exp(scale * totals - (log_z := logsumexp(scale * totals)))
    mean = chances @ totals

    done = Elimination(sizes, rng.permutation(n).tolist(), zip(scopes, tables), scale)
    truth = log_z, scale * totals.max(), mean, chances @ (totals - mean) ** 2
    assert done.whole == pytest.approx(truth, abs=1e-9)
    for values, size, found in zip(states.T, sizes, done.marginals()):
        assert found == pytest.approx(np.bincount(values, chances, size), abs=1e-9)
    law = np.bincount(states.sum(axis=1), chances, sum(sizes) - n + 1)
    assert done.law_of_sum() == pytest.approx(law, abs=1e-9)
    places = {tuple(x): i for i, x in enumerate(states)}
    assert scale * totals[places[tuple(done.likeliest())]] == pytest.approx(truth[1])
    drawn = np.bincount([places[tuple(x)] for x in done.draws(2000, rng)], minlength=len(states))
    assert_within_error(drawn, np.sqrt(2000 * chances), 2000 * chances, slack=3)


def test_a_strip_is_eliminated_along_its_length_and_a_wide_lattice_is_declined():
    def order(rows, width):
        grid = np.arange(rows * width).reshape(rows, width)
        edges = [*zip(grid[1:].flat, grid[:-1].flat), *zip(grid[:, 1:].flat, grid[:, :-1].flat)]
        return best_order([2] * grid.size, [list(map(int, edge)) for edge in edges], 2e7)

    assert order(60, 13).entries <= 60 * 13 * 2**14
    assert order(40, 40) is None


@pytest.mark.parametrize(("name", "neighborhood"), dict(WALKS).items())
def test_sample_solves_a_small_target_and_writes_the_tables_that_chains_would(name, neighborhood):
    settings = settings_for(name, neighborhood)
    solved, sampled = dm.sample(settings, "out"), dm.sample(settings | {"run": {"steps": 20_000}})
    assert solved.method in ("enumeration", "elimination")
    assert solved.converged and solved.verdict.startswith("Exact")
    assert solved.table_names == [table for table in sampled.table_names if table != "ladder"]
    for table in solved.table_names:
        assert list(dm.load("out").table(table)) == list(sampled.table(table))
    rows = solved.summary["variable"] != ("log_target" if name == "logistic" else "")
    errors = np.hypot(sampled.summary["mcse"], solved.summary["mcse"])[rows]
    assert_within_error(sampled.summary["mean"][rows], errors, solved.summary["mean"][rows])
    for variable, mean, sd in solved.summary[["variable", "mean", "sd"]].dropna().to_numpy():
        drawn = solved.draws[variable]
        assert_within_error(drawn.mean(), sd / len(drawn) ** 0.5, mean)
        assert abs(drawn.autocorr()) < 4.5 / len(drawn) ** 0.5


@pytest.mark.parametrize("name", ["torus", "open lattice", "qubo", "binary", "network", "gaussian"])
def test_elimination_and_enumeration_agree(name, monkeypatch):
    settings = settings_for(name, None)
    with monkeypatch.context() as patch:
        patch.setattr("dmcmc_cli.inference.exact._by_enumeration", lambda *_: None)
        eliminated = dm.exact(settings)
    monkeypatch.setattr("dmcmc_cli.inference.exact._by_elimination", lambda *_: None)
    listed = dm.exact(settings)
    assert (eliminated.method, listed.method) == ("elimination", "enumeration")
    for table in ("summary", "marginals"):
        assert_frame_equal(eliminated.table(table), listed.table(table), atol=1e-10)
    for fact in ("log_evidence", "best_log_target"):
        assert eliminated.run[fact] == pytest.approx(listed.run[fact])


def test_draws_from_many_blocks_follow_the_law(monkeypatch):
    monkeypatch.setattr("dmcmc_cli.inference.exact.enumeration.BLOCK_COST", 1)
    model = model_of(load_config(settings_for("gaussian", None)))
    found = enumerate_states(model, 20_000, np.random.default_rng(0), lambda done: None)
    states, counts = np.unique(found.draws[1], axis=0, return_counts=True)
    chances = np.exp(model.log_targets(states) - found.log_evidence)
    assert chisquare(counts, 20_000 * chances).pvalue > 1e-4


def test_a_long_ring_has_the_energy_and_magnetization_of_its_transfer_matrix():
    beta, h, n = 0.8, 0.05, 600
    result = dm.sample({"target": {"kind": "ising", "lattice": [n], "beta": beta, "field": h}})
    root = np.sqrt(np.sinh(beta * h) ** 2 + np.exp(-4 * beta))
    assert result.method == "elimination" and (result.summary["mcse"] == 0).all()
    assert result.log_evidence == pytest.approx(n * (beta + np.log(np.cosh(beta * h) + root)))
    assert row(result.summary, "magnetization")["mean"] == pytest.approx(np.sinh(beta * h) / root)


def test_what_elimination_cannot_give_comes_from_the_draws_with_its_error():
    target = {"kind": "potts", "states": 3, "lattice": [40], "periodic": False}
    result, sampled = dm.sample(config(target)), dm.sample(config(target, "scan"))
    assert tuple(row(result.summary, "energy")[["mean", "mcse"]]) == pytest.approx(
        (-39 * np.e / (np.e + 2), 0)
    )
    ours, theirs = (row(r.summary, "magnetization") for r in (result, sampled))
    assert ours["mcse"] > 0 and "independent draws: magnetization" in result.verdict
    assert_within_error(ours["mean"], np.hypot(ours["mcse"], theirs["mcse"]), theirs["mean"])


@pytest.mark.parametrize("g", [None, "zellner_siow"])
def test_a_short_list_of_models_gives_what_the_compiled_search_gives(g, monkeypatch):
    data = linear_data(n=30, p=6).assign(group=list("abc") * 10, twin=lambda d: d["x1"])
    settings = {"target": regression(data, always=["x5"], prior={"g": g, "max_size": 4})}
    listed = dm.exact(settings)
    monkeypatch.setattr("dmcmc_cli.models.regression.selection.integrated.MOST_LISTED", 1)
    searched = dm.exact(settings)
    for table in ("summary", "inclusion"):
        assert_frame_equal(listed.table(table), searched.table(table), rtol=1e-6)


def test_small_problems_compile_nothing():
    linear_data(p=15).to_csv("d.csv", index=False)
    own = python_target("def log_target(x): return x.sum() * x[0]", low=0, high=[1] * 10)
    lattice = {"kind": "ising", "lattice": [5, 5]}
    for i, target in enumerate([regression("d.csv"), own, lattice]):
        path = write("c.yaml", {"target": target, "neighborhood": "flip"})
        process = spawn("sample", path, "--out", i, env=os.environ | {"DMCMC_CACHE_DIR": "cache"})
        assert "Exact" in process.communicate()[1]
        assert dm.load(str(i)).seconds["compile"] == 0 and not Path("cache").exists()


@pytest.mark.parametrize(
    "keys",
    [{"run": {"steps": 500}}, {"sampler": {"method": "scan"}}, {"sampler": {"tempering": 3}}],
)
def test_a_method_a_ladder_or_a_budget_always_samples(keys):
    result = dm.sample(settings_for("qubo", "flip") | keys)
    assert result.method == "scan" and result.marginals["mcse"].min() > 0


def test_an_exact_run_resumed_with_a_budget_is_sampled_afresh():
    dm.sample(settings_for("qubo", "flip"), "out")
    outcome = dmcmc("resume", "out", "--set", "run.steps=300")
    assert "sampled afresh" in outcome.stderr
    assert dm.load("out").chains["steps"].tolist() == [300] * 4


def test_chains_give_way_to_the_exact_answer_once_they_cost_as_much(monkeypatch):
    monkeypatch.setattr("dmcmc_cli.commands.exact.cheap_route", lambda model: None)
    edges = "".join(f"{i},{j},0.01\n" for i, j in itertools.combinations(range(21), 2))
    target = {"kind": "qubo", "terms": write("e.csv", edges)}
    assert dm.sample(config(target)).method == "scan"
    assert dm.sample(config(target, mcse=1e-6), "out").verdict.startswith("Exact")
    assert not list(Path("out/checkpoint").iterdir())


def test_a_fault_that_no_chain_would_meet_does_not_stop_a_run():
    source = """
        import math
        initial = 0
        def log_target(x): return -math.inf if x < 0 else -math.lgamma(x + 1) / (x != 300)
        def neighbors(x): return x - 1, x + 1
    """
    result = dm.sample(config(python_target(source)))
    assert_within_error(*row(result.summary, "x")[["mean", "mcse"]], 1.0)


def test_a_state_at_which_only_compiled_code_works_is_impossible():
    source = "import math\ninitial = [1]\ndef log_target(x): return math.log(x[0])"
    target = python_target(source, low=0, high=2)
    found = dm.exact({"target": target, "neighborhood": "step"}).marginals["probability"]
    assert found.tolist() == pytest.approx([0, 1 / 3, 2 / 3])
