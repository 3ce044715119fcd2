"""Every target × neighborhood × sampler, against each target's slow and obvious `log_target`."""

import copy
import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import assert_within_error, linear_data, python_target, regression, write
from scipy.special import logsumexp

import dmcmc_cli as dm
from dmcmc_cli import targets
from dmcmc_cli.compiled.random import PlainStream
from dmcmc_cli.compiled.snapshots import as_plain
from dmcmc_cli.config import load_config
from dmcmc_cli.experiments.sampling import build_job, build_target
from dmcmc_cli.mcmc.samplers import SAMPLERS, sampler_class
from dmcmc_cli.mcmc.walk import EVERY_MOVE

NETWORK = (
    "MARKOV 3  2 3 2  3  1 0  2 0 1  3 2 1 0   2 1 2  6 1 2 3 .5 1 4  12 1 2 1 1 3 1 2 2 .2 1 1 5"
)
COMPILED = """
    initial = [1, 0, 1]
    def log_target(x): return 0.4 * x[0] * x[1] - 0.3 * x[2] if x[0] + x[2] else -1.0
"""
PLAIN = """
    initial = 0
    def log_target(x): return 0.3 * x if x < 4 else -float("inf")
    def neighbors(x): return [1, 2, 3, 4] if x == 0 else {0, 3 - x}
"""


def ring(n):
    return write("edges.csv", "".join(f"{i},{(i + 1) % n},{np.sin(i + 1):.2f}\n" for i in range(n)))


def grouped():
    return linear_data(n=30, p=3).assign(group=list("abc") * 10)


TARGETS = {
    "gaussian": lambda: {
        "kind": "discrete_gaussian",
        "cov": [[2, 1], [1, 2]],
        "low": [-1, 0],
        "high": 2,
    },
    "binary": lambda: {"kind": "binary", "probabilities": [0.1, 0.5, 0.8]},
    "permutation": lambda: {
        "kind": "permutation",
        "log_weights": np.sin(np.arange(25).reshape(5, 5) ** 2),
    },
    "torus": lambda: {
        "kind": "ising",
        "lattice": [3, 4],
        "beta": 0.3,
        "field": np.sin(np.arange(12)),
    },
    "open lattice": lambda: {"kind": "ising", "lattice": [3, 4], "beta": 0.4, "periodic": False},
    "sparse ising": lambda: {"kind": "ising", "edges": ring(13), "field": 0.2},
    "qubo": lambda: {
        "kind": "qubo",
        "terms": write("q.csv", "a,a,-1\na,b,2\nb,c,-1\nb,a,-.5"),
        "offset": 1,
    },
    "potts": lambda: {"kind": "potts", "states": 3, "edges": ring(4)},
    "network": lambda: {"kind": "markov_network", "file": write("n.uai", NETWORK)},
    "linear": lambda: regression(grouped(), prior={"max_size": 3}),
    "logistic": lambda: regression(grouped().assign(y=lambda d: d["y"] > 0), "logistic"),
    "linkage": lambda: {
        "kind": "record_linkage",
        "left": pd.DataFrame({"a": list("xyx"), "b": list("121")}),
        "right": pd.DataFrame({"a": list("xyy"), "b": ["1", "1", ""]}),
        "fields": ["a"],
        "block_on": ["b"],
    },
    "compiled": lambda: python_target(COMPILED, low=0, high=1),
    "plain": lambda: python_target(PLAIN),
}
WALKS = [
    ("gaussian", {"kind": "step", "radius": 2}),
    ("binary", "flip"), ("qubo", "flip"), ("sparse ising", "flip"), ("qubo", "flip_swap"),
    ("torus", "flip"), ("open lattice", "flip"),
    ("permutation", "swap"), ("potts", "category"), ("network", "category"),
    ("linear", "flip"), ("linear", "flip_swap"), ("logistic", "flip"),
    ("linkage", "link"), ("compiled", "flip"), ("plain", "custom"),
]  # fmt: skip
# These differ from a walk above only in their moves, which every sampler meets elsewhere.
MORE_WALKS = [
    ("gaussian", "category"), ("potts", "step"), ("network", "step"), ("torus", "flip_swap"),
    ("compiled", "swap"), ("compiled", "step"), ("compiled", "flip_swap"),
]  # fmt: skip


def settings_for(name, neighborhood, **more):
    return {"seed": 1, "target": TARGETS[name](), "neighborhood": neighborhood, **more}


def test_every_kind_is_covered():
    assert {make()["kind"] for make in TARGETS.values()} == set(targets.KINDS)


@pytest.mark.parametrize(
    ("name", "neighborhood"), [w for w in WALKS + MORE_WALKS if w[0] != "logistic"], ids=str
)
def test_a_walk_keeps_its_contract(name, neighborhood):
    """As plain Python, which runs the same methods."""
    target, rng = (
        build_target(load_config(settings_for(name, neighborhood))),
        np.random.default_rng(0),
    )
    walk = as_plain(target.walk(target.dispersed_start(rng)))
    walk.restore()

    def ratios():
        walk.log_ratios(out := np.zeros(walk.n_moves()))
        np.testing.assert_allclose(out, [walk.log_ratio(m) for m in range(len(out))], atol=1e-9)
        return out

    for _ in range(30):
        x, before = walk.x.copy(), ratios()
        assert walk.log_target() == pytest.approx(target.log_target(x), abs=1e-9)
        move = int(rng.choice(np.flatnonzero(before > -np.inf)))
        reverse = walk.apply(move)
        if name != "linkage":  # Its ratios are conditional on hyperparameters.
            gain = target.log_target(walk.x) - target.log_target(x)
            assert before[move] == pytest.approx(gain, abs=1e-9)
        listed = np.zeros(target.most_changed, int)
        if (count := walk.changed(move, listed)) != EVERY_MOVE:
            np.testing.assert_allclose(
                *(np.delete(r, listed[:count]) for r in (before, ratios())), atol=1e-9
            )
        again = walk.apply(reverse)
        np.testing.assert_array_equal(walk.x, x)
        walk.apply(again)


def assert_matches_enumeration(settings):
    sampled, exact = dm.sample(settings), dm.exact(settings)
    name = next(n for n in ("inclusion", "links", "marginals") if n in exact.table_names)
    ours, truth = sampled.table(name), exact.table(name)
    assert sampled.converged, sampled.verdict
    assert_within_error(
        ours["probability"], np.hypot(ours["mcse"], truth["mcse"]), truth["probability"]
    )
    rows = (exact.summary["variable"] != "log_target") | (
        settings["target"]["kind"] != "logistic_regression"
    )
    ours, truth = sampled.summary[rows], exact.summary[rows]
    assert_within_error(
        ours["mean"], ours["mcse"].fillna(0), truth["mean"], 0.01 * exact.log_evidence_mcse**0.5
    )
    return sampled, exact


@pytest.mark.parametrize("method", SAMPLERS)
@pytest.mark.parametrize(("name", "neighborhood"), WALKS, ids=str)
def test_the_sampled_law_matches_enumeration(name, neighborhood, method):
    run = {"mcse": 0.01 if name == "plain" else 0.003, "ess": 1000 if name == "plain" else 20_000}
    settings = settings_for(name, neighborhood, sampler={"method": method}, run=run)
    if sampler_class(method).needs <= build_target(load_config(settings)).abilities:
        assert_matches_enumeration(settings)
    else:
        with pytest.raises(dm.InputError, match=f"{method} needs"):
            dm.sample(settings)


@pytest.mark.parametrize(
    ("name", "neighborhood", "method"),
    [
        ("qubo", "flip", "tabu"),
        ("network", "category", "scan"),
        ("linear", "flip", "tempered_gibbs"),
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
    target = build_target(load_config(settings))
    states = itertools.product(*map(range, target.sizes))
    states = itertools.permutations(range(5)) if name == "permutation" else states
    truth = logsumexp([target.log_target(np.array(x)) for x in states])
    assert dm.exact(settings).log_evidence == pytest.approx(truth)


class Undecided(Exception):
    pass


class Forked:
    """A uniform variate known only to lie in an interval, which comparisons narrow.

    It carries the arithmetic that samplers do to a variate: scaling, and taking a constant away.
    """

    def __init__(self, script, index, scale=1.0, shift=0.0):
        self.script, self.index, self.scale, self.shift = script, index, scale, shift

    def __mul__(self, factor):
        return Forked(self.script, self.index, self.scale * factor, self.shift * factor)

    def __sub__(self, amount):
        return Forked(self.script, self.index, self.scale, self.shift - amount)

    def __lt__(self, bound):
        low, high = self.script[self.index]
        cut = (bound - self.shift) / self.scale
        if low + 1e-13 < cut < high - 1e-13:
            raise Undecided(self.index, cut)
        return cut >= high - 1e-13

    def __gt__(self, bound):
        return not self < bound

    __ge__ = __gt__

    def __int__(self):
        return next(k for k in itertools.count() if self < k + 1)


def transitions(job, method, x):
    """Every outcome of one step from `x` with its exact probability, by forking on each variate."""
    scripts, outcomes = [[]], {}
    while scripts:
        script, drawn = scripts.pop(), itertools.count()

        def uniform(script=script, drawn=drawn):
            if (index := next(drawn)) == len(script):
                script.append((0.0, 1.0))
            return Forked(script, index)

        walk = as_plain(job.target.walk(x.copy()))
        sampler = as_plain(sampler_class(method).build(job.target, job.balancing))
        walk.restore()
        sampler.prepare(walk)
        rate = sampler.event_rate() if sampler.continuous_time else 1.0
        try:
            sampler.step(walk, PlainStream(type("Source", (), {"random": staticmethod(uniform)})))
        except Undecided as fork:
            (index, cut), (low, high) = fork.args, script[fork.args[0]]
            for part in ((low, cut), (cut, high)):
                scripts.append(copy.copy(script))
                scripts[-1][index] = part
        else:
            chance = rate * np.prod([high - low for low, high in script])
            outcomes[tuple(walk.x)] = outcomes.get(tuple(walk.x), 0) + chance
    return outcomes


@pytest.mark.parametrize(
    ("name", "neighborhood", "method", "balancing"),
    [
        *(("gaussian", "step", "informed", g) for g in ("barker", "sqrt", "min", "max", "linear")),
        *(
            (*walk, method, "barker")
            for walk in (("gaussian", "step"), ("qubo", "flip_swap"))
            for method in ("naive", "informed", "rejection_free", "hamming_ball")
        ),
        ("qubo", "flip", "tempered_gibbs", "barker"),
    ],
)
def test_detailed_balance_by_enumeration(name, neighborhood, method, balancing):
    sampler = {"method": method, "balancing": balancing}
    job = build_job(load_config(settings_for(name, neighborhood, sampler=sampler)))
    states = np.concatenate([block.copy() for block in job.target.states()])
    flows = {
        (tuple(x), y): np.exp(job.target.log_target(x)) * chance
        for x in states
        for y, chance in transitions(job, method, x).items()
    }
    flows = pd.Series(
        {str(key): flow - flows[key[::-1]] for key, flow in flows.items() if key[0] != key[1]}
    )
    assert len(flows) >= 2 * len(states)
    np.testing.assert_allclose(flows, 0, atol=1e-10)
