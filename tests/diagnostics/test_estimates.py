import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from dmcmc_cli.compiled import entry_point
from dmcmc_cli.diagnostics.batches import MomentBatches
from dmcmc_cli.diagnostics.estimates import Moments
from dmcmc_cli.diagnostics.verdict import Verdict


@entry_point
def _add_until_full(moments, values):
    for i in range(moments.batches.filling.count, len(values)):
        if moments.add(values[i : i + 1]):
            return True
    return False


def streamed(chains):
    parts = [MomentBatches.empty(1) for _ in chains]
    for part, values in zip(parts, chains):
        while _add_until_full(part, np.array(values, dtype=float)):
            part.batches.merge_if_full()
    return Moments([part.batches.series() for part in parts], [part.origin for part in parts])


def judged(chains):
    verdict = Verdict()
    verdict.weigh_moments(streamed(chains), ["x"], 100)
    return verdict


def autoregressive(n, rho=0.9):
    return lfilter([1], [1, -rho], np.random.default_rng(0).normal(size=(4, n)))


# Short chains are held whole. Long ones are batched, which is a second estimate with its own noise.
@pytest.mark.parametrize(("n", "closeness"), [(2000, 0.01), (300_000, 0.1)])
@pytest.mark.parametrize("offset", [0, 1])
def test_ess_and_r_hat_agree_with_arviz(n, closeness, offset):
    chains = autoregressive(n) + offset * np.arange(4)[:, None] + 1e6
    moments = streamed(chains)
    assert moments.mean[0] == pytest.approx(chains.mean(), abs=1e-8)
    assert moments.variance[0] == pytest.approx(chains.var(ddof=1))
    assert moments.ess[0] == pytest.approx(
        float(array_stats.ess(chains, method="mean")), rel=closeness
    )
    assert moments.r_hat[0] == pytest.approx(
        float(array_stats.rhat(chains, method="split")), abs=1e-3
    )


def test_constant_draws_claim_no_ess():
    moments = streamed(np.full((4, 500), 0.1))
    assert np.isnan([moments.ess[0], moments.mcse[0], moments.r_hat[0]]).all()


@pytest.mark.parametrize("n", [1000, 20_000])
def test_alternating_draws_have_a_positive_ess(n):
    assert 0 < streamed(np.tile([0, 1], (4, n // 2))).ess[0] < np.inf


def test_the_unsplit_r_hat_sees_a_chain_that_is_held_back_but_no_shared_climb():
    noise, step = autoregressive(4000, 0), np.arange(4000)
    climbing, held = (
        streamed(noise - 9 * (step < np.c_[[1500, 1500, 1500, n]])) for n in (1500, 3900)
    )
    assert climbing.unsplit_r_hat[0] < 1.01 < 1.1 < min(climbing.r_hat[0], held.unsplit_r_hat[0])


def test_scale_does_not_matter():
    usual, tiny = streamed(autoregressive(9000)), streamed(autoregressive(9000) * 1e-6)
    np.testing.assert_allclose([tiny.ess, tiny.r_hat], [usual.ess, usual.r_hat])


def test_chains_that_are_apart_or_stuck_have_not_converged():
    noise = autoregressive(5000, 0)
    apart = np.array([[0], [0], [5], [5]])
    assert judged(noise).converged
    assert "disagree" in str(judged(noise + apart))
    assert not judged(0 * noise + apart).converged
    assert "never changes" in str(judged(noise * [[0], [0], [0], [1]]))
