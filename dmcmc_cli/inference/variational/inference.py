"""A whole variational analysis: fit, correct, and say how far the result can be trusted."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.variational.adagrad import fit_adagrad
from dmcmc_cli.inference.variational.chains import drift
from dmcmc_cli.inference.variational.gaussian import Fit, Gaussian
from dmcmc_cli.inference.variational.grid import grid_over
from dmcmc_cli.inference.variational.importance import MOST_ROUGHNESS, importance_sample, spread_of
from dmcmc_cli.inference.variational.mixture import Mixture, pooled
from dmcmc_cli.inference.variational.natural import fit_natural
from dmcmc_cli.inference.variational.posterior import Posterior
from dmcmc_cli.inference.variational.progress import FIT_SHARE, haltable, has_halted
from dmcmc_cli.inference.variational.sample import MOST_K, MOST_MCSE, Sample, Spread
from dmcmc_cli.inference.variational.score import fit_score, log_weights
from dmcmc_cli.inference.variational.settings import ViSettings
from dmcmc_cli.inference.variational.starts import Mode, other_mode
from dmcmc_cli.timing import Stopwatch

# AdaGrad's steps are small long before it is done, so its ELBO must also be this near the best.
MOST_SHORTFALL = 0.05
ELBO_PAIRS = 10_000  # of opposite draws


@dataclass
class Inference:
    method: str
    fit: Fit
    elbo: float
    sampled: Posterior  # in the coordinates that `sample` has
    sample: Sample
    spread: Spread
    problems: list[str]
    fit_seconds: float

    @property
    def verdict(self) -> str:
        sample = self.sample
        figures = (
            f"Log evidence {sample.log_evidence:.3f} ± {sample.mcse:.3f} (Pareto k "
            f"{sample.pareto_k:.2f}); the ELBO, a lower bound on it, is {self.elbo:.3f}. Each "
            f"mean and sd has a standard error of at most {self.spread.roughness:.1%} of that sd."
        )
        opening = f"Not converged: {' '.join(self.problems)}" if self.problems else "Converged."
        return f"{opening} {figures}"


def method_for(has_gradients: bool, settings: ViSettings) -> str:
    classic = settings.optimizer == "adagrad"
    method = settings.method or ("natural" if has_gradients and not classic else "score")
    if method == "natural" and not has_gradients:
        raise InputError(
            "vi.method: natural needs a regression target. Use score for your own model."
        )
    if method == "natural" and classic:
        raise InputError("vi.optimizer: adagrad belongs to vi.method: score. Set that too.")
    return method


def infer(posterior: Posterior, settings: ViSettings, rng: np.random.Generator) -> Inference:
    """Given any hyperparameters a regression is log-concave, so only another kind hides a mode."""
    found = _from(None, posterior, settings, rng)
    rival = None if posterior.has_gradients else _rival_of(found, posterior, rng)
    if rival and rival.log_evidence > found.sample.log_evidence:
        found = _from(rival.laplace, posterior, settings, rng)
        rival = _rival_of(found, posterior, rng)
    if rival:
        share = 1 / (1 + np.exp(found.sample.log_evidence - rival.log_evidence))
        place = np.array2string(rival.laplace.mean, precision=3, threshold=8, separator=", ")
        found.problems.append(
            f"the posterior has another mode near {place}, with about {share:.0%} of the two's "
            "probability, which these estimates leave out. Give priors that tell the modes apart."
        )
    with haltable():
        if not found.problems and (name := drift(found.sampled, found.sample, rng)):
            found.problems.append(
                f"chains on the exact density drift from the fit in {name}, so it misses part of "
                "the posterior, such as a funnel or a long tail. Tighten that prior, or "
                "reparameterise the model, as by writing a hierarchy non-centred."
            )
    if has_halted():
        found.problems = [
            "it was stopped before it had finished. Raise run.max_seconds, or run.seconds."
        ]
    return found


def _rival_of(found: Inference, posterior: Posterior, rng: np.random.Generator) -> Mode | None:
    with haltable():
        return other_mode(posterior, found.sample, rng)
    return None


class _Fitted(NamedTuple):
    fit: Fit  # as the settings ask
    elbo: float
    full: Gaussian  # to be corrected
    problems: list[str]
    seconds: float


def _from(
    start: Gaussian | None, posterior: Posterior, settings: ViSettings, rng: np.random.Generator
) -> Inference:
    method = method_for(posterior.has_gradients, settings)
    if posterior.hyperparameters:
        posterior, fitted = _over_grid(posterior, settings, rng)
    else:
        fitted = _fitted(start, posterior, settings, rng)
    sample, problems = importance_sample(posterior, fitted.full, rng), fitted.problems
    spread = spread_of(posterior, sample)
    if not sample.is_sound:
        problems.append(
            f"the weights stayed unreliable (Pareto k must be under {MOST_K}, and the error under "
            f"{MOST_MCSE}), so the posterior is far from Gaussian. Tighten the priors, or "
            "reparameterise the model."
        )
    elif spread.roughness > MOST_ROUGHNESS:
        problems.append(
            f"a mean or an sd has a standard error of {spread.roughness:.1%} of that sd, above "
            f"{MOST_ROUGHNESS:.0%}. Tighten the priors, or reparameterise the model."
        )
    return Inference(
        method, fitted.fit, fitted.elbo, posterior, sample, spread, problems, fitted.seconds
    )


def _over_grid(
    posterior: Posterior, settings: ViSettings, rng: np.random.Generator
) -> tuple[Mixture, _Fitted]:
    """The variational law is then a mixture, of a Gaussian for each node."""
    watch = Stopwatch()
    mixture = Mixture(posterior, grid := grid_over(posterior))
    fits = [_fitted(n.q, part, settings, rng) for n, part in zip(grid.nodes, mixture.parts)]
    logs = grid.log_masses([own.elbo for own in fits])
    elbo, best = float(np.logaddexp.reduce(logs)), fits[logs.argmax()]
    q = pooled([own.fit.q for own in fits], np.exp(logs - elbo))
    fit = Fit(q, [value + elbo - best.elbo for value in best.fit.trace], best.fit.converged)
    return mixture, _Fitted(fit, elbo, mixture.start, best.problems, watch.total)


def _fitted(
    start: Gaussian | None, posterior: Posterior, settings: ViSettings, rng: np.random.Generator
) -> _Fitted:
    method, watch = method_for(posterior.has_gradients, settings), Stopwatch()
    full = None
    if method == "natural":
        fit = fit_natural(posterior, settings, start)
    elif settings.optimizer == "adagrad":
        fit = fit_adagrad(posterior, settings, rng)
    else:
        fit = full = fit_score(posterior, settings, rng, start=start)
        if settings.family == "diagonal":
            fit = fit_score(posterior, settings, rng, full.q)
    seconds = watch.total
    elbo = fit.trace[-1] if method == "natural" else _elbo(posterior, fit, rng)

    problems = []
    if settings.optimizer == "adagrad":
        full = _best_fit(posterior, ViSettings(), rng, None, start)
        best = _best_fit(posterior, ViSettings(family=settings.family), rng, full, start)
        if (shortfall := _elbo(posterior, best, rng) - elbo) > MOST_SHORTFALL:
            problems.append(
                f"AdaGrad ended {shortfall:.3g} nats below the best ELBO. Use vi.optimizer: "
                "natural, or raise vi.max_iterations."
            )
    elif not fit.converged:
        count = len(fit.trace) - 1
        key = "max_iterations" if count >= settings.max_iterations else "batch_size"
        problems.append(
            f"the ELBO had not settled after {count} iterations. Raise vi.{key} or vi.tolerance."
        )
    if method == "natural" and settings.family == "full":
        full = fit
    if full is None or (not full.converged and posterior.has_gradients):
        full = _best_fit(posterior, ViSettings(), rng, None, start)
    return _Fitted(fit, elbo, full.q, problems, seconds)


def _best_fit(
    posterior: Posterior,
    settings: ViSettings,
    rng: np.random.Generator,
    full: Fit | None,
    start: Gaussian | None,
) -> Fit:
    if full and settings.family == "full":
        return full
    if posterior.has_gradients:
        return fit_natural(posterior, settings)
    return fit_score(posterior, settings, rng, full and full.q, start)


def _elbo(posterior: Posterior, fit: Fit, rng: np.random.Generator) -> float:
    if posterior.has_gradients:
        return float(posterior.expected(*fit.q).value + fit.q.entropy)
    with haltable(FIT_SHARE):
        z = rng.standard_normal((ELBO_PAIRS, len(fit.q.mean)))
        return float(log_weights(posterior, fit.q, np.vstack([z, -z])).mean())
    return fit.trace[-1] if fit.trace else np.nan
