"""Each stage of warm-up on statistics that are made up, and the rules as a whole on real runs."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import SMALL_GAUSSIAN, config, linear_data, python_target, regression
from pandas.testing import assert_frame_equal
from small_targets import job_for

import dmcmc_cli as dm
from dmcmc_cli.commands.jobs import build_job
from dmcmc_cli.compiled.random import Stream
from dmcmc_cli.compiled.saving import parts
from dmcmc_cli.config import load_config
from dmcmc_cli.diagnostics.estimates import Averages
from dmcmc_cli.inference import warmup
from dmcmc_cli.inference.ensemble import Ensemble
from dmcmc_cli.inference.findings import Findings
from dmcmc_cli.inference.observer import Estimates
from dmcmc_cli.inference.plan import (
    FITTED,
    FLAT,
    ClockStatistics,
    Depth,
    Epoch,
    LadderStatistics,
    Outlook,
    Plan,
)
from dmcmc_cli.inference.state import State, discrete_only
from dmcmc_cli.inference.warmup.agreement import AwaitAgreement, free_the_trapped
from dmcmc_cli.inference.warmup.ladder import StartTempering, TuneLadder
from dmcmc_cli.inference.warmup.methods import TryClusters, TurnToJumps, tune_clock
from dmcmc_cli.inference.warmup.searching import with_findings
from dmcmc_cli.models.linkage.matching.kernels import guide_paths
from dmcmc_cli.models.regression.selection.correction import CoefficientCorrection
from dmcmc_cli.models.regression.selection.kernels import RedrawSubset
from dmcmc_cli.models.regression.selection.search.rivals import FindRivals
from dmcmc_cli.models.regression.selection.surrogate import TuneSurrogate, matched
from dmcmc_cli.models.regression.selection.working_set import CoverTail, GrowCore

pytestmark = pytest.mark.usefixtures("never_exact")
PLAN = Plan("scan", chains=16, epochs=5)
APART = {"r_hat": 2.0, "unsplit_r_hat": 2.0, "ess": 5.0}


def epoch(**changes):
    """By default, four chains that agree."""
    usual = {
        "steps": 1000,
        "acceptance": 0.3,
        "r_hat": 1.01,
        "unsplit_r_hat": 1.01,
        "ess": 500.0,
        "ess_within": lambda: 200.0,
        "gap": 0.1,
        "most_log_masses": lambda: np.zeros(4),
        "clocks": None,
        "ladders": {},
        "estimates": None,
        "states": [State(*discrete_only(np.array([i]))) for i in range(4)],
        "kernels": [],
        "stream": lambda purpose: Stream.seeded(np.random.SeedSequence(0)),
    }
    return Epoch(**usual | changes)


def estimates(chances):
    return Estimates(Averages.exact(np.array(chances, float)), None, None)


@pytest.fixture
def moves():
    """Of 12 sites."""
    return job_for("torus", "flip").moves({})


@pytest.mark.parametrize("doubt", [{"r_hat": 1.08}, {"gap": 0.45}, {"ess": 90}])
def test_chains_that_have_not_shown_agreement_get_a_longer_epoch_without_the_scouts(doubt):
    assert AwaitAgreement(4)(PLAN, epoch()).outlook == Outlook.READY
    plan = AwaitAgreement(4)(PLAN, epoch(**doubt))
    assert (plan.outlook, plan.chains, plan.steps_apart) == (Outlook.LONGER, 4, 0)


def test_a_climb_that_all_chains_share_is_no_spell_apart():
    plan = AwaitAgreement(4)(PLAN, epoch(r_hat=2.0))
    assert (plan.outlook, plan.chains, plan.steps_apart) == (Outlook.LONGER, 16, 0)


def test_chains_that_are_apart_keep_their_scouts_and_the_spell_is_noted():
    plan = AwaitAgreement(4)(PLAN, epoch(**APART))
    assert (plan.outlook, plan.chains, plan.steps_apart) == (Outlook.LONGER, 16, 1000)


@pytest.mark.parametrize(
    ("sweeps", "ess_within", "is_apart", "rugged", "tempers"),
    [
        (2000, 200, True, False, True),
        (1999, 200, True, True, False),
        (10**6, 200, False, True, False),
        (2000, 10, True, True, False),
        (10**5, 10, True, True, True),  # a glass
        (10**7, 10, True, False, False),  # slow diffusion, which tempering would not help
    ],
)
def test_tempering_starts_by_sweeps_and_ess_whatever_the_costs(
    moves, sweeps, ess_within, is_apart, rugged, tempers
):
    seen = epoch(steps=12 * sweeps, ess_within=lambda: ess_within, **APART if is_apart else {})
    stage = StartTempering(
        replace(moves, costs=None, rugged=rugged, sites=None, search=None), "scan", 4
    )
    plan = stage(replace(PLAN, method="rejection_free", steps_apart=9), seen)
    assert plan.tempered == tempers == ("tempering" in plan.decisions)
    if tempers:
        assert (plan.method, plan.chains, plan.steps_apart) == ("scan", 4, 0)
        betas = plan.ladders[FLAT]["betas"]
        assert (plan.outlook, betas[0], round(betas[-1], 9)) == (Outlook.AFRESH, 1, 0)


@pytest.mark.parametrize(
    ("sweeps", "n_modes", "others", "searches"),
    [(500, 2, (), True), (499, 2, (), False), (500, 30, (), False), (500, 2, ["cluster"], False)],
)
def test_chains_apart_in_a_box_get_a_thorough_search(moves, sweeps, n_modes, others, searches):
    stage = StartTempering(replace(moves, costs=None), "scan", 4, others)
    plan = stage(replace(PLAN, n_modes=n_modes), epoch(steps=12 * sweeps, **APART))
    assert (plan.search == Depth.THOROUGH) == searches and not plan.tempered


def test_sampling_that_proves_slow_turns_to_tempering(moves):
    stage = StartTempering(replace(moves, costs=None), "scan", 4)
    assert stage.if_slow(PLAN, 12 * 100) is None
    assert stage.if_slow(PLAN, 12 * 130).search == Depth.THOROUGH


@pytest.mark.parametrize(
    ("counts", "keys", "ladders"),
    [
        ([1, 2], {"is_complete": True}, [FITTED]),
        ([1, 2], {}, [FLAT, FITTED]),
        ([1], {"is_complete": True, "were_trapped": True}, []),
    ],
)
def test_the_flat_ladder_is_dropped_only_if_the_search_dried_up(moves, counts, keys, ladders):
    findings = Findings(starts=[], sentence="", reference={"counts": np.array(counts)}, **keys)
    assert (
        list(with_findings(replace(PLAN, search=Depth.THOROUGH), moves, findings).ladders)
        == ladders
    )


def test_only_chains_far_below_a_known_mode_are_moved():
    known = replace(PLAN, least_log_evidence=100.0, steps_apart=500)
    seen = epoch(most_log_masses=lambda: np.array([3.0, 104, 85, 70]), **APART)
    plan = free_the_trapped(known, seen)
    assert [x[0] for x, _ in plan.restarts] == [1, 1, 2, 2]
    assert (plan.outlook, plan.steps_apart) == (Outlook.AFRESH, 0)
    assert free_the_trapped(PLAN, seen) is PLAN
    assert not free_the_trapped(replace(known, epochs=2), seen).restarts


@pytest.mark.parametrize("count", [None, 4])
def test_rungs_move_to_equal_rejection_and_rest_there(count):
    ladders = {FLAT: {"betas": [1, 0.6, 0.3, 0], "anchors": [0] * 4}}
    ladder = replace(PLAN, ladders=ladders, rates=[1] * 4)

    def tuned(rejection, highest, gap=0.0):
        statistics = LadderStatistics(*(np.resize(v, 3) for v in (rejection, gap, highest)))
        plan = TuneLadder(FLAT, count)(ladder, epoch(ladders={FLAT: statistics}))
        return plan.outlook.name, *plan.ladders[FLAT].values()

    outlook, betas, anchors = tuned([0.9, 0.0, 0.0], 7.0)
    np.testing.assert_allclose(betas, [1, 1 - 0.4 / 3, 1 - 0.8 / 3, 0], atol=0.011)
    assert (outlook, anchors) == ("LONGER", [7] * 4)
    assert (tuned(0.3, 0)[0], tuned(0.3, 1e4)[0]) == ("READY", "LONGER")
    outlook, betas, _ = tuned(0.9, 0)
    assert (outlook, len(betas)) == (("READY", 4) if count else ("LONGER", 8))
    assert tuned([0.1, 0.1, 1.0], 0, gap=1e5)[1][-2] < 1e-3  # A steep penalty takes a log scale.


def test_jumps_take_over_only_where_nearly_every_move_is_rejected(moves):
    stage, apart = TurnToJumps(moves, "scan", "rejection_free"), replace(PLAN, steps_apart=10**6)
    assert stage(apart, epoch(acceptance=0.05)) == apart
    assert stage(replace(PLAN, epochs=1), epoch(acceptance=0.05)).outlook == Outlook.LONGER
    plan = stage(apart, epoch(acceptance=0.001))
    assert (plan.method, plan.outlook, plan.steps_apart) == ("rejection_free", Outlook.AFRESH, 1000)
    assert "0.1%" in plan.decisions["method"]


def test_clusters_get_a_trial_where_single_sites_are_slow_and_stay_only_if_they_win(moves):
    stage, slow = TryClusters(moves), epoch(steps=12_000, **APART)
    assert stage(PLAN, epoch(steps=12_000)) == PLAN == stage(PLAN, epoch(steps=100, **APART))
    trial = stage(replace(PLAN, steps_apart=12_000), slow)
    assert (trial.method, trial.outlook) == ("cluster", Outlook.AFRESH)
    assert 1000 < trial.next_steps < 6000
    trial = replace(trial, outlook=Outlook.READY)
    won, lost = (
        stage(trial, epoch(ess=100.0)),
        stage(trial, epoch(ess=12.0, clocks=ClockStatistics(np.array([699]), np.array([100])))),
    )
    assert (won.method, won.is_on_trial, won.steps_apart) == ("cluster", False, 0)
    assert stage(won, slow) is won
    assert [x[0] for x, _ in lost.restarts] == [0, 1, 2, 3]
    assert stage(lost, slow).rates == [7]  # The next trial knows how large a cluster is.
    assert (lost.method, lost.next_steps, lost.steps_apart) == ("scan", 24_000, 12_000)


@pytest.mark.parametrize(
    ("steps", "elapsed", "rate", "outlook"),
    [
        (1199, 100, 12, "READY"),
        (99, 100, 1, "LONGER"),
        (99, 0, 10**4, "LONGER"),
        (0, 10, 0.1, "READY"),
    ],
)
def test_a_clock_is_set_to_the_steps_that_it_saw(steps, elapsed, rate, outlook):
    seen = epoch(clocks=ClockStatistics(np.array([steps]), np.array([elapsed])))
    plan = tune_clock(replace(PLAN, method="tabu", rates=[10.0]), seen)
    assert (plan.rates, plan.outlook.name) == ([rate], outlook)
    assert tune_clock(PLAN, seen) == PLAN


def test_paths_are_guided_a_few_times_and_only_for_a_scan():
    plan = replace(PLAN, tuning=job_for("linkage", "link").first_tuning)
    seen = epoch(estimates=estimates([0.25]))
    assert guide_paths(replace(plan, method="naive"), seen).outlook == Outlook.READY
    outlooks = [(plan := guide_paths(replace(plan, outlook=0), seen)).outlook for _ in range(5)]
    assert outlooks == [Outlook.RETUNED] * 4 + [Outlook.READY]
    assert plan.tuning["chances"] == [0.25]


def begun(target, kind):
    """A plan, its stage of this kind, and one chain."""
    job = build_job(load_config(config(target)))
    plan = warmup.first_plan(job, job.first_tuning)
    (stage,) = (stage for stage in warmup.stages(job, plan) if isinstance(stage, kind))
    return plan, stage, Ensemble(job, plan, [job.blank_chain(plan, sampling=False)])


def test_the_core_takes_in_a_likely_predictor_of_the_tail_and_its_near_copy():
    data = linear_data(n=200, p=1000).assign(x999=lambda d: d["x998"] + 0.01 * d["x997"])
    plan, stage, ensemble = begun(regression(data), GrowCore)
    core, chances = np.append(np.arange(95), 998), np.zeros(1000)
    plan = replace(plan, tuning=plan.tuning | {"core": core})
    stage = ensemble.job.moves(plan.tuning).stages[0]
    chances[:3] = 1
    states = [ensemble.chains[0].state._replace(x=chances > 0)]
    assert stage(plan, epoch(estimates=estimates(chances), states=states)).tuning is plan.tuning
    chances[[500, 998]] = 0.5
    grown = stage(plan, epoch(estimates=estimates(chances), states=states))
    assert grown.outlook == Outlook.RETUNED
    assert {0, 1, 2, 500, 998, 999} < set(grown.tuning["core"])


def test_an_epoch_must_offer_the_whole_tail_several_times():
    plan, stage, ensemble = begun(regression(linear_data(p=1056)), CoverTail)
    seen = epoch(kernels=[ensemble.chains[0].kernel])
    (redraw,) = parts(ensemble.chains[0].kernel, RedrawSubset)
    for count, outlook in ((179, Outlook.LONGER), (180, Outlook.READY)):  # 6 × 960 / 32
        redraw.count.redraws = count
        assert stage(plan, seen).outlook == outlook


def test_a_poor_surrogate_is_refitted_and_then_the_steps_shrink():
    data = linear_data(signal=2).assign(y=lambda d: d["y"] > 0)
    plan, stage, ensemble = begun(regression(data, "logistic"), TuneSurrogate)
    ensemble.advance_one(5000, None, 0)
    seen, (correction,) = (
        ensemble.statistics(0),
        parts(ensemble.chains[0].kernel, CoefficientCorrection),
    )
    correction.tests.made = 100
    correction.tests.passed = 70
    assert stage(plan, seen).outlook == Outlook.READY
    correction.tests.passed = 10
    refitted = stage(plan, seen)
    whole = ensemble.job.model.coefficients.whole
    assert not np.allclose(*(matched(whole, p.tuning).curvatures for p in (refitted, plan)))
    assert (refitted.tuning["pcn_step"], stage(refitted, seen).tuning["pcn_step"]) == (
        1,
        1 / 2**0.5,
    )


def test_the_search_finds_the_parts_that_a_total_can_be_traded_for():
    x = np.random.default_rng(0).normal(size=(500, 5))
    x[:, 2] = x[:, 0] + x[:, 1] - x[:, 3]
    data = linear_data(500, 4).assign(
        y=x[:, 0] + x[:, 1] + x[:, 4], **{f"x{j}": x[:, j] for j in range(4)}
    )
    plan, stage, ensemble = begun(regression(data), FindRivals)
    here = np.array([1, 1, 0, 0], np.int8)
    seen = epoch(
        estimates=estimates(here), states=[ensemble.chains[0].state._replace(x=here)], ess=50
    )
    found = stage(plan, seen)
    assert found.outlook == Outlook.RETUNED
    assert [True] * 4 in found.tuning["leaps"].tolist()
    waiting = replace(plan, outlook=Outlook.LONGER)
    assert stage(waiting, seen) is waiting


TWO_MODES = """
    import time
    def log_target(x):
        {}
        return 6.0 * abs(x[0] + x[1] - 3) + 0.1 * x[0]
"""


@pytest.mark.thorough
def test_a_model_that_is_far_slower_gives_the_same_decisions_and_draws(caplog, monkeypatch):
    """The slow one cannot be compiled, and takes some hundreds of times as long."""
    monkeypatch.setattr("dmcmc_cli.models.user.compiled.MOST_SPARE_CALLS", 1000)
    quick, slow = (
        dm.sample(
            config(python_target(TWO_MODES.format(line), low=[0, 0], high=3), ess=50, mcse=0.1)
            | {"neighborhood": "step"}
        )
        for line in ("pass", "time.perf_counter()")
    )
    assert caplog.text.count("runs as plain Python") == 1
    assert quick.converged and quick.temperatures > 1
    assert slow.decisions == quick.decisions
    assert_frame_equal(slow.draws, quick.draws)


def test_a_wide_gaussian_is_left_to_diffuse():
    result = dm.sample(config(SMALL_GAUSSIAN | {"sd": 100, "low": -1000, "high": 1000}, ess=200))
    assert result.converged and "temperatures" not in result.run
