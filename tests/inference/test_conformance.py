"""Targets, neighborhoods and samplers, against each target's slow and obvious `log_target`."""

import itertools

import numpy as np
import pytest
from helpers import assert_within_error, thorough
from scipy.special import logsumexp
from small_targets import TARGETS, WALKS, settings_for

import dmcmc_cli as dm
from dmcmc_cli import models
from dmcmc_cli.commands.jobs import model_of
from dmcmc_cli.config import load_config
from dmcmc_cli.inference.kernels import SAMPLERS

pytestmark = pytest.mark.usefixtures("never_exact")
PAIRWISE = {"binary", "qubo", "sparse ising", "torus", "open lattice", "potts"}
# Each pair is slow to compile. So in the usual run a QUBO and a plain-Python model get every
# sampler, and these get those that `auto` may take, and a few more.
FEWER = {
    ("binary", "flip"): "scan rejection_free",
    ("sparse ising", "flip"): "scan cluster",
    ("torus", "flip"): "scan rejection_free cluster multi_flip",
    ("open lattice", "flip"): "scan cluster",
    ("potts", "category"): "scan rejection_free cluster",
    ("network", "category"): "scan rejection_free hamming_ball multi_flip",
    ("gaussian", "step"): "naive informed scan rejection_free",
    ("qubo", "flip_swap"): "naive informed rejection_free",
    ("permutation", "swap"): "informed scan rejection_free tabu",
    ("linkage", "link"): "naive informed scan rejection_free",
    ("compiled", "flip"): "informed scan rejection_free",
    ("interactions", "flip"): "naive tempered_gibbs",
    ("linear", "flip_swap"): "rejection_free",
    ("logistic", "flip"): "tempered_gibbs",
}


def is_suited(name, neighborhood, method):
    has_sites = neighborhood not in ("flip_swap", "custom")
    is_direct = name != "logistic"
    return {
        "tempered_gibbs": neighborhood == "flip",
        "tabu": neighborhood in ("flip", "swap") and is_direct,
        "scan": has_sites and is_direct,
        "multi_flip": neighborhood not in ("flip_swap", "swap", "link", "custom"),
        "cluster": has_sites and name in PAIRWISE,
    }.get(method, True)


def test_every_kind_is_covered():
    assert {make()["kind"] for make in TARGETS.values()} == set(models.KINDS)


def assert_matches_enumeration(settings):
    sampled, exact = dm.sample(settings), dm.exact(settings)
    name = next(n for n in ("inclusion", "links", "marginals") if n in exact.table_names)
    ours, truth = sampled.table(name), exact.table(name)
    assert sampled.converged, sampled.verdict
    assert_within_error(
        ours["probability"], np.hypot(ours["mcse"], truth["mcse"]), truth["probability"]
    )
    rows = (exact.summary["variable"] == "size") | (exact.log_evidence_mcse == 0)
    ours, truth = sampled.summary[rows], exact.summary[rows]
    assert_within_error(
        ours["mean"], ours["mcse"].fillna(0), truth["mean"], 0.01 * exact.log_evidence_mcse**0.5
    )
    return sampled, exact


def is_usual(name, neighborhood, method):
    kind = neighborhood["kind"] if isinstance(neighborhood, dict) else neighborhood
    chosen = FEWER.get((name, kind), method).split()
    return method in chosen or not is_suited(name, neighborhood, method)


@pytest.mark.parametrize(
    ("name", "neighborhood", "method"),
    [
        (*walk, method) if is_usual(*walk, method) else thorough(*walk, method)
        for walk in WALKS
        for method in SAMPLERS
    ],
)
def test_the_sampled_law_matches_enumeration(name, neighborhood, method):
    run = {"mcse": 0.01 if name == "plain" else 0.003, "ess": 1000 if name == "plain" else 10_000}
    settings = settings_for(name, neighborhood, sampler={"method": method}, run=run)
    if is_suited(name, neighborhood, method):
        assert_matches_enumeration(settings)
    else:
        with pytest.raises(dm.InputError, match=f"{method} needs"):
            dm.sample(settings)


@pytest.mark.parametrize(
    ("name", "neighborhood", "method"),
    [
        ("network", "category", "scan"),
        ("torus", "flip", "cluster"),
        ("linear", "flip", "tempered_gibbs"),
        ("counts", "flip", "tempered_gibbs"),
    ],
)
def test_tempering_keeps_the_law_and_gives_the_evidence(name, neighborhood, method):
    settings = settings_for(
        name, neighborhood, sampler={"method": method, "tempering": 5}, run={"mcse": 0.003}
    )
    sampled, exact = assert_matches_enumeration(settings)
    assert_within_error(sampled.log_evidence, sampled.log_evidence_mcse, exact.log_evidence)
    assert sampled.round_trips > 100


@pytest.mark.parametrize("name", ["torus", "qubo", "potts", "network", "permutation"])
def test_enumeration_matches_the_definition(name):
    settings = {"target": TARGETS[name]()}
    target = model_of(load_config(settings))
    states = itertools.product(*map(range, target.sizes))
    states = itertools.permutations(range(5)) if name == "permutation" else states
    truth = logsumexp([target.log_target(np.array(x)) for x in states])
    assert dm.exact(settings).log_evidence == pytest.approx(truth)
