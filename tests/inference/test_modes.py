"""No mode is missed: the parts of the search, and a small seeded share of the standing trial."""

import math

import numpy as np
import pytest
from helpers import assert_within_error, config, dmcmc, python_target, row, thorough, write
from pandas.testing import assert_frame_equal
from problems_with_answers import FAMILIES
from scipy import stats
from trial import attempt, problem_for

import dmcmc_cli as dm
from dmcmc_cli.commands import sample
from dmcmc_cli.compiled.random import PlainStream
from dmcmc_cli.diagnostics.verdict import Verdict
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.modes.parts import weakly_tied_parts
from dmcmc_cli.inference.modes.sites import Sites
from dmcmc_cli.inference.neighborhoods import Box
from dmcmc_cli.inference.simulation import Simulation

# These take many seconds when they are large.
SLOW = {"mixture_of_bits", "weakly_tied_diseases", "inflated_counts", "potts"}
SLOWEST = {"pedigree", "planar_glass", "weakly_tied_magnets", "dense_glass", "humps"}


@pytest.mark.parametrize("family", FAMILIES)
def test_small_problems_of_the_trial_are_solved_exactly(family):
    outcome = attempt(family, 0)
    assert outcome["converged"] and not outcome["wrong"] and not outcome["sampled"]


@pytest.mark.parametrize(
    "family", [thorough(f) if f in SLOW else f for f in FAMILIES if f not in SLOWEST]
)
def test_large_problems_of_the_trial_converge_to_their_answers(family, never_exact):
    outcome = attempt(family, 1)
    assert outcome["converged"] and not outcome["wrong"] and outcome["sampled"], outcome["note"]


@pytest.mark.parametrize(("family", "seed"), [("mixture_of_bits", 55), thorough("humps", 57)])
def test_a_narrow_mode_beside_broad_ones_is_found(family, seed):
    outcome = attempt(family, seed)
    assert outcome["converged"] and not outcome["wrong"], outcome["note"]


def test_parts_are_split_only_where_their_ties_are_weak():
    group = np.repeat([0, 1, 2, 3], 10)
    ties = np.where(group[:, None] == group, 0.5, 0.001)
    ties[10, 20] = ties[20, 10] = 30
    labels = weakly_tied_parts(Graph.complete(40), ties[~np.eye(40, dtype=bool)])
    assert labels.tolist() == np.repeat([0, 1, 1, 2], 10).tolist()


def test_a_jump_among_ordered_values_is_as_likely_as_its_reverse():
    sites = Sites.of(Box(np.array([-3]), np.array([20]), np.array([3])), 1)
    rng = PlainStream.seeded(np.random.SeedSequence(0))
    there, back = (
        sum(sites.propose(0, a, math.inf, rng) == b for _ in range(40_000))
        for a, b in ((-3, 2), (2, -3))
    )
    assert there > 500 and stats.binomtest(there, there + back).pvalue > 1e-5


TWO_HUMPS = """
    import numpy as np
    initial = [50]
    def log_target(x):
        return np.logaddexp(-((x[0] - 50) ** 2) / 50, np.log(2) - (x[0] - 260) ** 2 / 50)
"""


def two_humps(**sampler):
    target = python_target(TWO_HUMPS, low=1, high=294)
    return config(target) | {"neighborhood": "step", "sampler": sampler}


def test_a_far_hump_is_weighed_with_the_evidence(never_exact):
    result = dm.sample(two_humps())
    assert result.converged and set(result.ladder["reference"]) == {"fitted"}
    assert_within_error(*row(result.summary, "x")[["mean", "mcse"]], 190)
    assert_within_error(
        result.log_evidence, result.log_evidence_mcse, np.log(3 * (50 * np.pi) ** 0.5)
    )


def test_a_named_method_starts_all_over_the_box_and_so_sees_that_it_fails():
    settings = two_humps(method="naive")
    settings["run"] |= {"chains": 12, "steps": 20_000}
    assert "different modes" in dm.sample(settings).verdict


def test_a_run_that_a_known_mode_contradicts_is_not_called_converged(never_exact):
    settings = two_humps(method="auto", tempering="off")
    settings["target"]["file"] = write("m.py", TWO_HUMPS.replace("np.log(2)", "30"))
    settings["run"] |= {"initial": 50, "warmup": 100, "steps": 200_000}
    result = dm.sample(settings)
    assert not result.converged and "a known mode outweighs" in result.verdict


def test_a_run_stopped_in_any_round_resumes_to_the_same_draws(tmp_path, monkeypatch):
    settings = problem_for("symptoms", 3, tmp_path).config
    unbroken, rounds = dm.sample(settings), Simulation.rounds
    assert unbroken.temperatures > 1

    def one_round(self, executor):
        yield next(rounds(self, executor))
        raise KeyboardInterrupt

    monkeypatch.setattr(Simulation, "rounds", one_round)
    monkeypatch.setattr(sample, "CHECKPOINT_SECONDS", -1)
    for number in range(12):
        with pytest.raises(KeyboardInterrupt):
            dm.resume("out") if number else dm.sample(settings, "out")
    monkeypatch.setattr(Simulation, "rounds", rounds)
    assert_frame_equal(dm.resume("out").draws, unbroken.draws)


BLOCKS = """
    import numpy as np
    initial = np.zeros({size} * {count} + 16, dtype=np.int64)
    def log_target(x):
        for block in range({count}):
            if x[block * {size} : (block + 1) * {size}].sum() % {size}:
                return -np.inf
        return 0.1 * x.sum()
"""


def blocks(size, count):
    """The bits of a block must be equal, which no burst can keep."""
    return config(python_target(BLOCKS.format(size=size, count=count))) | {"neighborhood": "flip"}


def test_a_few_walled_sites_are_tried_in_every_state():
    result = dm.sample(blocks(6, 2))
    assert result.converged
    assert_within_error(*row(result.summary, "x[0]")[["mean", "mcse"]], 1 / (1 + np.exp(-0.6)))


def test_many_walled_sites_exit_3_and_are_named():
    outcome = dmcmc("sample", write("c.yaml", blocks(6, 8)))
    assert outcome.exit_code == 3 and "impossible states keep x[0], x[1]" in outcome.stderr


@pytest.mark.parametrize("method", ["auto", "naive"])
def test_impossible_states_do_not_wall_a_plain_model_in(method):
    source = """
        initial = (0, 0, 0, 0)
        def log_target(x): return -float("inf") if sum(x[:3]) % 2 else sum(x[:3])
        def neighbors(x): return [(*x[:i], 1 - v, *x[i + 1 :]) for i, v in enumerate(x)]
    """
    result = dm.sample(config(python_target(source), method))
    truth = 2 * np.e**2 / (1 + 3 * np.e**2)
    assert_within_error(*row(result.summary, "x[0]")[["mean", "mcse"]], truth)


def test_exact_lists_every_state_however_many_walls_lie_between():
    source = """
        initial = (1,) * 7 + (0,) * 8
        def log_target(x): return 0.0 if sum(x) == 7 else -float("inf")
        def neighbors(x): return [(*x[:i], 1 - v, *x[i + 1 :]) for i, v in enumerate(x)]
    """
    result = dm.exact(config(python_target(source)))
    assert result.log_evidence == pytest.approx(np.log(math.comb(15, 7)))


def test_exact_looks_again_behind_a_wall_that_turns_out_to_be_thinner():
    source = """
        initial = (0, 0)
        def log_target(x): return 0.0 if x in {(0, 0), (2, 1), (2, -2)} else -float("inf")
        def neighbors(x): return [(x[0] + a, x[1] + b) for a, b in [(1,0), (-1,0), (0,1), (0,-1)]]
    """
    assert dm.exact(config(python_target(source))).log_evidence == pytest.approx(np.log(3))


def test_the_evidence_counts_modes_that_the_reference_lacks(tmp_path):
    problem = problem_for("parities", 15, tmp_path)
    result = dm.sample(problem.config)
    assert "fitted reference" in str(result.decisions)
    assert_within_error(result.log_evidence, result.log_evidence_mcse, problem.log_evidence)


def test_a_remedy_is_never_one_that_is_in_force():
    verdict = Verdict(is_auto=True)
    verdict.weigh_known_mass(50, 0)
    verdict.weigh_round_trips(3)
    assert "cannot pass between" in str(verdict) and "auto" not in str(verdict)
