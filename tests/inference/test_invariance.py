"""Every discrete kernel keeps the target invariant, by exact enumeration of its steps.

Linkage's paths are in the tests of that model.
"""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from forking import Abandoned, law_of
from helpers import linear_data, python_target, regression, write
from scipy import stats
from small_targets import job_for

from dmcmc_cli.commands.jobs import build_job
from dmcmc_cli.compiled import entry_point
from dmcmc_cli.compiled.random import Stream
from dmcmc_cli.compiled.saving import as_plain
from dmcmc_cli.config import load_config
from dmcmc_cli.inference.flip_swap import WithSwaps
from dmcmc_cli.inference.kernels import SAMPLERS, sampler_class
from dmcmc_cli.inference.kernels.cluster import Wolff
from dmcmc_cli.inference.kernels.kernel import Clock, Corrected, Correction, InTurn, Through
from dmcmc_cli.inference.kernels.lines import Lines
from dmcmc_cli.inference.kernels.naive import Naive
from dmcmc_cli.inference.kernels.sampler import Setting
from dmcmc_cli.inference.kernels.scan import SKIPPED, Scan
from dmcmc_cli.inference.modes.reference import Mixture
from dmcmc_cli.inference.settings import BALANCINGS
from dmcmc_cli.models.regression.selection.kernels import Leaps, RedrawSubset
from dmcmc_cli.models.user.tunnels import Tunnels

ROUNDING = 1e-8  # A cluster's bonds are drawn from 30 bits.


def setting_of(job):
    return Setting(job.model, job.moves(job.first_tuning), job.balancing)


def masses_of(job, beta=1.0):
    states = np.concatenate([block.copy() for block in job.model.states()])
    return {tuple(x): math.exp(beta * job.model.log_target(x)) for x in states}


def state_at(job, x, beta=1.0):
    state = as_plain(setting_of(job).moves.new_state(np.array(x, job.first_start.dtype)))
    state.now.beta = beta
    state.restore()
    return state


def flows_of(masses, step):
    """π(x) P(x, y) for x ≠ y. `step(x, rng)` gives y, and the rate of such steps."""
    flows = Counter()
    for x, mass in masses.items():
        for (y, rate), chance in law_of(lambda rng, x=x: step(x, rng)).items() if mass else ():
            flows[x, y] += mass * rate * chance * (x != y)
    return +flows


def assert_invariant(flows, least):
    assert len(flows) >= least
    net = Counter()
    for (x, y), flow in flows.items():
        net[x] -= flow
        net[y] += flow
    np.testing.assert_allclose(list(net.values()), 0, atol=ROUNDING * max(flows.values()))


def assert_balanced(flows, least):
    assert len(flows) >= least
    back = [flows[y, x] for x, y in flows]
    np.testing.assert_allclose(back, list(flows.values()), atol=ROUNDING * max(back))


def one_step(job, kernel_for, beta=1.0):
    def step(x, rng):
        state = state_at(job, x, beta)
        kernel = kernel_for(state)
        kernel.prepare(state, rng)
        sampler = getattr(kernel, "kernel", kernel)
        rate = sampler.event_rate() if hasattr(sampler, "event_rate") else 1.0
        kernel.step(state, rng)
        return tuple(state.x), rate

    return step


REVERSIBLE = [
    *(("gaussian", "step", "informed", g) for g in BALANCINGS),
    *(
        (*walk, method, "barker")
        for walk in (("gaussian", "step"), ("linear", "flip_swap"))
        for method in ("naive", "informed", "rejection_free", "hamming_ball")
    ),
    ("qubo", "flip", "tempered_gibbs", "barker"),
    *(("qubo", "flip", "multi_flip", g) for g in BALANCINGS),
    ("gaussian", "step", "multi_flip", "sqrt"),
    ("gaussian", "category", "multi_flip", "barker"),
]


def test_every_sampler_is_covered():
    assert {case[2] for case in REVERSIBLE} | {"scan", "tabu", "cluster"} == set(SAMPLERS)


@pytest.mark.parametrize(("name", "neighborhood", "method", "balancing"), REVERSIBLE)
def test_a_reversible_sampler_is_in_detailed_balance(name, neighborhood, method, balancing):
    job = job_for(name, neighborhood, method=method, balancing=balancing)

    def kernel_for(state):
        sampler = sampler_class(method).build(setting_of(job))
        assert sampler.is_reversible()
        return as_plain(WithSwaps.around(state, sampler) if "swap" in neighborhood else sampler)

    masses = masses_of(job)
    assert_balanced(flows_of(masses, one_step(job, kernel_for)), 2 * len(masses))


@pytest.mark.parametrize("beta", [1.0, 0.5])
@pytest.mark.parametrize("gradient", ["[0.7, 0.4, -0.3]", "[9 * x[1] - 5, -40.0, x[0] * math.nan]"])
def test_multi_flip_is_in_detailed_balance_whatever_the_gradient(gradient, beta, monkeypatch):
    monkeypatch.setattr("dmcmc_cli.models.user.code.compiled_address", lambda *given: None)
    source = f"""
        import math
        def log_target(x): return -math.inf if x.sum() == 2 else 0.7 * x[0] + x[1] * (x[2] - 0.6)
        def gradient(x): return {gradient}
    """
    target = python_target(source, low=[0, 0, 0], high=1)
    job = build_job(load_config({"target": target, "neighborhood": "flip"}))
    sampler = sampler_class("multi_flip")
    step = one_step(job, lambda _: as_plain(sampler.build(setting_of(job))), beta)
    assert_balanced(flows_of(masses_of(job, beta), step), 5 * 4)


def test_multi_flip_is_in_detailed_balance_where_a_limit_bars_some_paths():
    job, sampler = selection(4), sampler_class("multi_flip")
    step = one_step(job, lambda _: as_plain(sampler.build(setting_of(job))))
    assert_balanced(flows_of(masses_of(job), step), 15 * 10)


class Threshold:
    """Infinite with probability SKIPPED, and otherwise the log of a uniform variate."""

    def __init__(self, uniform):
        self.uniform = uniform

    def __lt__(self, log_ratio):
        return self.uniform < (1 - SKIPPED) * math.exp(min(log_ratio, 0.0))


class ForkedScan(Scan):
    def draw_thresholds(self, rng):
        self.thresholds[:] = [Threshold(rng.uniform()) for _ in self.thresholds]
        self.cursor.used = 0


@pytest.mark.parametrize(
    ("name", "neighborhood"), [("qubo", "flip"), ("gaussian", "step"), ("network", "category")]
)
@pytest.mark.parametrize(("first", "steps"), [(0, 1), (1, 1), (0, 3), (1, 4)])
def test_a_scan_keeps_the_target_from_any_site_for_any_steps(name, neighborhood, first, steps):
    job = job_for(name, neighborhood)

    def step(x, rng):
        state, scan = state_at(job, x), Scan.build(setting_of(job))
        scan = as_plain(ForkedScan(*scan._replace(thresholds=np.zeros(steps, object))))
        scan.cursor.site = first
        scan.repeat(state, rng, Clock(left=steps, limit=steps))
        return tuple(state.x), 1.0

    masses = masses_of(job)
    assert_invariant(flows_of(masses, step), len(masses))


@entry_point
def _draw_thresholds(scan, rng):
    scan.draw_thresholds(rng)


def test_a_scans_thresholds_have_the_law_that_the_exact_test_gives_them():
    scan, rng = (
        Scan.build(setting_of(job_for("qubo", "flip"))),
        Stream.seeded(np.random.SeedSequence(0)),
    )
    thresholds = np.concatenate(
        [_draw_thresholds(scan, rng) or scan.thresholds.copy() for _ in range(200)]
    )
    is_skipped = thresholds == np.inf
    assert stats.binomtest(int(is_skipped.sum()), len(thresholds), SKIPPED).pvalue > 1e-5
    assert stats.kstest(np.exp(thresholds[~is_skipped]), "uniform").pvalue > 1e-5


@pytest.mark.parametrize("balancing", ["barker", "sqrt"])
def test_tabu_keeps_the_target_with_its_sides_and_direction_uniform(balancing):
    job = job_for("qubo", "flip", method="tabu", balancing=balancing)

    def step(whole, rng):
        x, sides, direction = whole
        state, tabu = state_at(job, x), as_plain(sampler_class("tabu").build(setting_of(job)))
        tabu.weights.sides[:], tabu.direction.open_side = sides, direction
        tabu.prepare(state, rng)
        rate = tabu.event_rate()
        tabu.step(state, rng)
        return (tuple(state.x), tuple(tabu.weights.sides), tabu.direction.open_side), rate

    masses = {
        (x, tuple(sides), direction): mass
        for x, mass in masses_of(job).items()
        for *sides, direction in itertools.product([False, True], repeat=4)
    }
    flows = flows_of(masses, step)
    assert_invariant(flows, len(masses))
    assert not all(math.isclose(flow, flows[y, x]) for (x, y), flow in flows.items())


class ForkedWolff(Wolff):
    @classmethod
    def build(cls, setting):
        return cls(*Wolff.build(setting)._replace(uniforms=np.zeros(12, object)))

    def draw_uniforms(self, rng):
        self.uniforms[:], self.growth.used = [rng.uniform() * 2**32 for _ in self.uniforms], 0


FRUSTRATED = "0,1,0.6\n1,2,-0.9\n2,0,0.4\n2,3,-0.3"


@pytest.mark.parametrize("beta", [1.0, 0.4])
@pytest.mark.parametrize(
    "target",
    [
        {"kind": "ising", "edges": FRUSTRATED, "field": [0.5, -0.2, 0, 0.9]},
        {"kind": "ising", "lattice": [5], "beta": 0.7, "coupling": -1},
        {"kind": "potts", "edges": FRUSTRATED, "states": 3},
        {"kind": "qubo", "terms": FRUSTRATED + "\n1,1,0.7"},
    ],
    ids=lambda target: target["kind"],
)
def test_cluster_moves_are_in_detailed_balance_with_fields_and_either_sign(target, beta):
    files = {key: write("e.csv", target[key]) for key in {"edges", "terms"} & set(target)}
    job = build_job(load_config({"target": target | files}))
    masses, step = (
        masses_of(job, beta),
        one_step(job, lambda _: as_plain(ForkedWolff.build(setting_of(job))), beta),
    )
    flows = flows_of(masses, step)
    assert_balanced(flows, 4 * len(masses))
    assert max(np.not_equal(x, y).sum() for x, y in flows) == len(job.first_start)


def test_kernels_in_turn_keep_the_target_but_not_detailed_balance():
    job = job_for("qubo", "flip")

    def kernel_for(state):
        return as_plain(InTurn(ForkedWolff.build(setting_of(job)), Naive()))

    flows = flows_of(masses_of(job), one_step(job, kernel_for))
    assert_invariant(flows, 8 * 6)
    assert not all(math.isclose(flow, flows[y, x]) for (x, y), flow in flows.items())


class FromHotter(Correction):
    """The surrogate is the same target at a higher temperature."""

    surrogate: object

    def log_ratio(self, state, rng):
        return (1 - self.surrogate.now.beta) * (self.surrogate.log_target() - state.log_target())

    def accept(self, state):
        state.x[:] = self.surrogate.x

    def reject(self, state):
        self.surrogate.x[:] = state.x


def test_a_corrected_kernel_is_in_detailed_balance_with_the_target():
    job = job_for("qubo", "flip")

    def kernel_for(state):
        hotter = state_at(job, state.x, beta=0.3)
        return Corrected.of(Through(hotter, Naive()), FromHotter(hotter))

    assert_balanced(flows_of(masses_of(job), one_step(job, kernel_for)), 8 * 3)


@pytest.mark.parametrize(
    ("name", "neighborhood"), [("qubo", "flip"), ("network", "category"), ("walled", "step")]
)
def test_bursts_are_in_detailed_balance(name, neighborhood):
    job = job_for(name, neighborhood)
    masses = masses_of(job, 0.6)
    flows = flows_of(masses, one_step(job, lambda _: as_plain(job.model.bursts(1)), 0.6))
    assert_balanced(flows, sum(mass > 0 for mass in masses.values()))


@pytest.mark.parametrize("name", ["walled", "gaussian"])
def test_draws_along_a_line_are_in_detailed_balance(name):
    job = job_for(name, "step")
    masses = masses_of(job, 0.6)
    flows = flows_of(masses, one_step(job, lambda _: as_plain(Lines(job.model.box)), 0.6))
    assert_balanced(flows, 4)


def test_tunnels_are_in_detailed_balance_under_an_uneven_proposal():
    source = """
        initial = 0
        def log_target(x): return 0.3 * x if x in (0, 2, 5) else -float("inf")
        def proposal(x): return [(x + 1) % 7, (x - 1) % 7], [0.0, 0.2 * x]
    """
    job = build_job(load_config({"target": python_target(source)}))

    def step(x, rng):
        Tunnels().dig(state := state_at(job, x), rng)
        return tuple(state.x), 1.0

    assert_balanced(flows_of(masses_of(job), step), 6)


@pytest.mark.parametrize("rung", [1, 2])
@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 0]])
def test_a_visit_keeps_its_rung_of_a_fitted_ladder(labels, rung):
    job, rng, betas = job_for("network", "category"), np.random.default_rng(0), [1, 0.4, 0]
    labels, beta, space = np.array(labels), betas[rung], job.model.site_space()
    laws = np.hstack([rng.dirichlet(np.ones(size), 2) for size in job.model.sizes])
    logs = rng.normal(size=(labels.max() + 1, 2, 3))
    reference = {"laws": laws, "labels": labels, "counts": np.full(len(logs), 2)}
    reference |= {"betas": np.array(betas[::-1]), "log_weights": logs[..., ::-1]}

    def mass(x):
        chances = laws[:, space.box.offsets + x] ** (1 - beta)
        sums = (np.exp(c[:, rung]) @ chances[:, labels == b].prod(1) for b, c in enumerate(logs))
        return math.exp(beta * job.model.log_target(np.array(x))) * math.prod(sums)

    def step(x, rng):
        state, mixture = state_at(job, x), Mixture.of(reference, space, betas)
        mixture.score(state.x, 0)
        mixture.visit(state, rung, beta, 0, 1, rng)
        return tuple(state.x), 1.0

    masses = {x: mass(x) for x in masses_of(job)}
    assert_invariant(flows_of(masses, step), len(masses))


def selection(p):
    return build_job(
        load_config({"target": regression(linear_data(n=30, p=p), prior={"max_size": 3})})
    )


def test_leaps_are_in_detailed_balance():
    job, sets = selection(4), [[0, 1], [1, 2, 3]]
    assert_balanced(flows_of(masses_of(job), one_step(job, lambda _: Leaps.of(sets))), 24)


class WithoutRepeats:
    """Drawing again until a value is new is drawing given that it is new."""

    def __init__(self, rng, draws):
        self.rng, self.left = rng, draws

    def below(self, n):
        if (left := self.left) == 0:
            raise Abandoned
        self.left = left - 1
        return self.rng.below(n)


def test_moves_and_redraws_keep_the_joint_law_of_a_model_and_its_subset():
    """Given a model, the ordered subsets of 2 of the 4 in the tail that hold its own are alike."""
    job = selection(5)
    moves = job.model.moves(job.first_tuning | {"core": np.array([4]), "subset": np.array(2)})
    masses = {}
    for (x, mass), subset in itertools.product(
        masses_of(job).items(), itertools.permutations(range(4), 2)
    ):
        if (t := sum(x[:4])) == sum(x[j] for j in subset):
            masses[x, subset] = mass / math.comb(4 - t, 2 - t)

    def walk_at(x, subset):
        walk = as_plain(moves.new_state(np.array(x, np.int8)))
        walk.working.slots[:4] = -1
        for slot, predictor in enumerate(subset):
            walk.assign(slot, predictor)
        walk.restore()
        return walk

    def flip(whole, rng):
        Naive().step(walk := walk_at(*whole), rng)
        return (tuple(walk.x), tuple(walk.working.predictors[:2])), 1.0

    assert_balanced(flows_of(masses, flip), 2 * len(masses))

    def redraw(whole, rng):
        t = sum(whole[0][:4])
        RedrawSubset.new().step(walk := walk_at(*whole), WithoutRepeats(rng, 2 - t))
        return (tuple(walk.x), tuple(walk.working.predictors[:2])), 4 ** (2 - t) / math.perm(
            4 - t, 2 - t
        )

    assert_balanced(flows_of(masses, redraw), len(masses))
