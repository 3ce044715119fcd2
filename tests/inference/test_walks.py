"""Every walk keeps its contract, compiled and as plain Python."""

import numpy as np
import pytest
from scipy import special, stats
from small_targets import MORE_WALKS, WALKS, job_for

from dmcmc_cli.compiled import entry_point
from dmcmc_cli.compiled.saving import as_plain
from dmcmc_cli.inference import warmup
from dmcmc_cli.inference.ensemble import Ensemble, sampled_walk
from dmcmc_cli.inference.walk import EVERY_MOVE
from dmcmc_cli.models.regression.selection.surrogate import matched

RESTORE, LOG_TARGET, N_MOVES, LOG_RATIO, LOG_RATIOS, APPLY, CHANGED = range(7)


@entry_point
def _ask(walk, question, move, ratios, listed):
    if question == RESTORE:
        walk.restore()
    elif question == LOG_RATIOS:
        walk.log_ratios(ratios)
    elif question == LOG_TARGET:
        return walk.log_target()
    elif question == LOG_RATIO:
        return walk.log_ratio(move)
    elif question == N_MOVES:
        return walk.n_moves()
    elif question == APPLY:
        return walk.apply(move)
    elif question == CHANGED:
        return walk.changed(move, listed)
    return 0.0


def surrogate_oracle(job, walk):
    """The Gaussian integral, from the rows."""
    coefficients = job.model.coefficients
    rows = matched(coefficients.whole, job.first_tuning)
    columns = job.model.space.columns_in(walk.x)
    x, sd = coefficients.whole.likelihood.matrix[columns], np.where(columns, 2.5, 10)
    precision, products = x * rows.curvatures @ x.T + np.diag(sd**-2), x @ rows.slopes
    integral = products @ np.linalg.solve(precision, products) - np.linalg.slogdet(precision)[1]
    return integral / 2 - np.log(sd).sum() + job.model.space.prior.log_probability(walk.x)


def conditional_linkage_oracle(job, walk):
    """Given the hyperparameters, as its ratios are."""
    model, given = job.model, walk.continuous
    is_link = walk.x[model.lefts] == model.rights
    by_level = model._level_counts(is_link) @ (model.agreement.weights * given.log_rates)
    return given.log_odds[0] * is_link.sum() + model.pairs.fixed[is_link].sum() + by_level


def chain_of(job):
    return job.blank_chain(warmup.first_plan(job, job.first_tuning), sampling=False)


CASES = [(*walk, form) for walk in WALKS + MORE_WALKS for form in ("plain", "compiled")]


@pytest.mark.parametrize(
    ("name", "neighborhood", "form"), [c for c in CASES if c[::2] != ("plain", "compiled")], ids=str
)
def test_a_walk_keeps_its_contract(name, neighborhood, form):
    job, rng = job_for(name, neighborhood), np.random.default_rng(0)
    walk, listed = (
        sampled_walk(chain_of(job)),
        np.zeros(job.moves(job.first_tuning).most_changed, int),
    )
    walk = as_plain(walk) if form == "plain" else walk
    run = _ask.uncompiled if form == "plain" else _ask.compiled_for(walk, 0, 0, np.zeros(0), listed)

    def ask(question, move=0, ratios=None):
        return run(walk, question, int(move), np.zeros(0) if ratios is None else ratios, listed)

    def ratios():
        ask(LOG_RATIOS, ratios=(out := np.zeros(int(ask(N_MOVES)))))
        np.testing.assert_allclose(out, [ask(LOG_RATIO, m) for m in range(len(out))], atol=1e-9)
        return out

    def log_target():
        return surrogate_oracle(job, walk) if name == "logistic" else job.model.log_target(walk.x)

    def height():
        return conditional_linkage_oracle(job, walk) if name == "linkage" else log_target()

    ask(RESTORE)
    for _ in range(30):
        x, before, here = walk.x.copy(), ratios(), height()
        assert ask(LOG_TARGET) == pytest.approx(log_target(), abs=1e-9)
        move = rng.choice(np.flatnonzero(before > -np.inf))
        reverse = ask(APPLY, move)
        assert before[move] == pytest.approx(height() - here, abs=1e-9)
        if (count := int(ask(CHANGED, move))) != EVERY_MOVE:
            unchanged = (np.delete(r, listed[:count]) for r in (before, ratios()))
            np.testing.assert_allclose(*unchanged, atol=1e-9)
        again = ask(APPLY, reverse)
        np.testing.assert_array_equal(walk.x, x)
        ask(APPLY, again)


def test_the_exact_state_weighs_its_coefficients_by_the_likelihood_over_the_surrogate():
    job = job_for("logistic", "flip")
    ensemble = Ensemble(job, warmup.first_plan(job, job.first_tuning), [chain_of(job)])
    state, whole = ensemble.chains[0].state, job.model.coefficients.whole
    rows = matched(whole, job.first_tuning)
    models = set()
    for steps in range(100, 3000, 100):
        ensemble.advance_one(steps, None, 0)
        columns = job.model.space.columns_in(state.x)
        x, sd = whole.likelihood.matrix[columns], np.where(columns, 2.5, 10)
        theta = state.continuous.coefficients[columns]
        covariance = np.linalg.inv(x * rows.curvatures @ x.T + np.diag(sd**-2))
        proposal = stats.multivariate_normal(covariance @ x @ rows.slopes, covariance)
        likelihood = stats.bernoulli.logpmf(whole.likelihood.values, special.expit(theta @ x)).sum()
        weight = likelihood + stats.norm.logpdf(theta, 0, sd).sum() - proposal.logpdf(theta)
        prior = job.model.space.prior.log_probability(state.x)
        assert state.log_target() == pytest.approx(weight + prior, abs=1e-8)
        models.add(tuple(state.x))
    assert len(models) > 1
