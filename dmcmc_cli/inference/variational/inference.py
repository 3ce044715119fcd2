"""A whole variational analysis: fit, correct, and say how far the result can be trusted."""

from dataclasses import dataclass

import numpy as np

from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.variational import importance
from dmcmc_cli.inference.variational.adagrad import fit_adagrad
from dmcmc_cli.inference.variational.gaussian import Fit, Gaussian
from dmcmc_cli.inference.variational.importance import Sample, importance_sample
from dmcmc_cli.inference.variational.natural import fit_natural
from dmcmc_cli.inference.variational.posterior import Posterior
from dmcmc_cli.inference.variational.score import fit_score, log_weights
from dmcmc_cli.inference.variational.settings import ViSettings
from dmcmc_cli.timing import Stopwatch

# AdaGrad's steps are small long before it is done, so its ELBO must also be this near the best.
MOST_SHORTFALL = 0.05


@dataclass
class Inference:
    method: str
    fit: Fit
    elbo: float
    sample: Sample
    problems: list[str]
    fit_seconds: float

    @property
    def verdict(self) -> str:
        sample = self.sample
        figures = (
            f"Log evidence {sample.log_evidence:.3f} ± {sample.mcse:.3f} (Pareto k "
            f"{sample.pareto_k:.2f}); the ELBO, a lower bound on it, is {self.elbo:.3f}."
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
    method, watch = method_for(posterior.has_gradients, settings), Stopwatch()
    full = None
    if method == "natural":
        fit = fit_natural(posterior, settings)
    elif settings.optimizer == "adagrad":
        fit = fit_adagrad(posterior, settings, rng)
    else:
        fit = full = fit_score(posterior, settings, rng)
        if settings.family == "diagonal":
            fit = fit_score(posterior, settings, rng, full.q)
    seconds, elbo = watch.total, _elbo(posterior, fit.q, rng)

    problems = []
    if settings.optimizer == "adagrad":
        full = _best_fit(posterior, ViSettings(), rng, None)
        best = _best_fit(posterior, ViSettings(family=settings.family), rng, full)
        if (shortfall := _elbo(posterior, best.q, rng) - elbo) > MOST_SHORTFALL:
            problems.append(
                f"AdaGrad ended {shortfall:.3g} nats below the best ELBO. Use vi.optimizer: "
                "natural, or raise vi.max_iterations."
            )
    elif not fit.converged:
        problems.append(
            f"the ELBO had not settled after {len(fit.trace) - 1} iterations. Raise "
            "vi.max_iterations or vi.tolerance."
        )
    if method == "natural" and settings.family == "full":
        full = fit
    if full is None or (not full.converged and posterior.has_gradients):
        full = _best_fit(posterior, ViSettings(), rng, None)
    sample = importance_sample(posterior, full.q, rng)
    if not sample.is_sound:
        problems.append(
            f"the weights stayed unreliable (Pareto k must be under {importance.MOST_K}, "
            f"and the error under {importance.MOST_MCSE}), so the posterior is far from Gaussian. "
            "Tighten the priors, or reparameterise the model."
        )
    return Inference(method, fit, elbo, sample, problems, seconds)


def _best_fit(
    posterior: Posterior, settings: ViSettings, rng: np.random.Generator, full: Fit | None
) -> Fit:
    if full and settings.family == "full":
        return full
    if posterior.has_gradients:
        return fit_natural(posterior, settings)
    return fit_score(posterior, settings, rng, full and full.q)


def _elbo(posterior: Posterior, q: Gaussian, rng: np.random.Generator) -> float:
    if posterior.has_gradients:
        return float(posterior.expected(*q).value + q.entropy)
    z = rng.standard_normal((10_000, len(q.mean)))
    return float(log_weights(posterior, q, np.vstack([z, -z])).mean())
