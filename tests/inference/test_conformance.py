"""Every target × neighborhood × sampler, against each target's slow and obvious `log_target`."""

import itertools

import numpy as np
import pytest
from helpers import assert_within_error
from scipy.special import logsumexp
from small_targets import TARGETS, WALKS, settings_for

import dmcmc_cli as dm
from dmcmc_cli import models
from dmcmc_cli.commands.jobs import model_of
from dmcmc_cli.config import load_config
from dmcmc_cli.inference.kernels import SAMPLERS

pytestmark = pytest.mark.usefixtures("never_exact")
PAIRWISE = {"binary", "qubo", "sparse ising", "torus", "open lattice", "potts"}
# Each pair is slow to compile, so these get only the samplers that `auto` may take, and the jumps.
FEW_SAMPLERS = {"binary", "torus", "potts"}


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


def is_tried(name, neighborhood, method):
    """A selection is slow to compile. It gets a sampler that steps, and one that jumps. Two spin
    models get only the samplers that see how they differ from the others."""
    if name in ("sparse ising", "open lattice"):
        return method in ("scan", "cluster", "rejection_free")
    if method == "multi_flip" and is_suited(name, neighborhood, method):
        return name in ("torus", "network", "linear")
    is_selection = name in ("linear", "interactions", "logistic")
    if method in ("naive", "informed", "hamming_ball") and name in FEW_SAMPLERS:
        return False
    chosen = ("naive", "tempered_gibbs" if neighborhood == "flip" else "rejection_free")
    return not is_selection or method in chosen or not is_suited(name, neighborhood, method)


@pytest.mark.parametrize(
    ("name", "neighborhood", "method"),
    [(*walk, method) for walk in WALKS for method in SAMPLERS if is_tried(*walk, method)],
)
def test_the_sampled_law_matches_enumeration(name, neighborhood, method):
    run = {"mcse": 0.01 if name == "plain" else 0.003, "ess": 1000 if name == "plain" else 20_000}
    settings = settings_for(name, neighborhood, sampler={"method": method}, run=run)
    if is_suited(name, neighborhood, method):
        assert_matches_enumeration(settings)
    else:
        with pytest.raises(dm.InputError, match=f"{method} needs"):
            dm.sample(settings)


@pytest.mark.parametrize(
    ("name", "neighborhood", "method"),
    [
        ("qubo", "flip", "tabu"),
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
