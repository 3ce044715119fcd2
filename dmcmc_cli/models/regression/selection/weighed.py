"""The result of weighing every model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.diagnostics.estimates import Averages
from dmcmc_cli.inference.exact.enumeration import weighted_moments
from dmcmc_cli.inference.model import ExactAnswer
from dmcmc_cli.inference.observer import Estimates
from dmcmc_cli.models.regression.selection.space import Space


@dataclass(kw_only=True)
class Weighed:
    log_evidence: float
    mean: Floats  # of log_target and the size
    variance: Floats
    estimates: Estimates
    log_targets: Floats  # beside its snapshots
    hyperparameters: Floats | None = None  # the same. Their means are left to the draws.
    # Where the models' evidence is estimated:
    log_evidence_mcse: float = 0.0
    mcse: Floats | float = 0.0
    is_sound: bool = True

    @classmethod
    def of_list(
        cls,
        space: Space,
        models: Array,
        evidences: Floats,
        moments: Floats,
        errors: Floats | float = 0.0,
        sample_sizes: Floats | float = np.inf,
    ) -> Self:
        """From each model's log evidence, and its coefficients' means and squares. Where those
        were sampled, the evidence has `errors`, and the means have effective `sample_sizes`."""
        logs = evidences + space.prior.log_probability(models)
        log_evidence = float(np.logaddexp.reduce(logs))
        weights = np.exp(logs - log_evidence)
        readings = np.column_stack([logs, models.sum(axis=1)])
        mean, variance = weighted_moments(readings, weights)
        features = np.append(weights @ models, weights @ moments)
        noisy = np.flatnonzero(weights * errors)

        def mcse(values: Array, mean: Floats) -> Floats:
            return np.sqrt((weights * errors)[noisy] ** 2 @ (values[noisy] - mean) ** 2)

        def mcse_of(linear: Callable[[Floats], Floats]) -> Floats:
            """Within a model, the coefficients' errors are taken as independent."""
            rows = np.hstack([models[noisy], moments[noisy]]) - features
            first, second = np.split(moments, 2, axis=1)
            within = np.sqrt((weights**2 / sample_sizes) @ (second - first**2).clip(0))
            own = np.eye(len(within), len(features), space.n_predictors) * within[:, None]
            return np.linalg.norm(
                linear(np.vstack([(weights * errors)[noisy, None] * rows, own])), axis=0
            )

        p = space.n_predictors
        averages = Averages(features[None], lambda: mcse(models, features[:p]), mcse_of)
        kept = weights > 0
        return cls(
            log_evidence=log_evidence,
            mean=mean,
            variance=variance,
            estimates=Estimates(averages, space.packed(models[kept]), weights[kept]),
            log_targets=logs[kept],
            log_evidence_mcse=float(np.linalg.norm(weights * errors)),
            mcse=mcse(readings, mean - [1, 0]),  # An error moves log_target itself too.
        )

    def as_answer(self, space: Space, n_draws: int, rng: np.random.Generator) -> ExactAnswer:
        weights, best = self.estimates.weights, self.log_targets.argmax()
        snapshots = self.estimates.snapshots[:, : len(space.blank_snapshot)]
        picks = rng.choice(len(weights), n_draws, p=weights / weights.sum())
        sizes = np.bitwise_count(snapshots[picks]).sum(axis=1)
        others = (
            np.zeros((n_draws, 0)) if self.hyperparameters is None else self.hyperparameters[picks]
        )
        unknown = np.full(others.shape[1], np.nan)
        return ExactAnswer(
            method="enumeration",
            log_evidence=self.log_evidence,
            mean=np.append(self.mean, unknown),
            variance=np.append(self.variance, unknown),
            estimates=self.estimates,
            best=snapshots[best],
            best_log_target=self.log_targets[best],
            draws=(np.column_stack([self.log_targets[picks], sizes, others]), snapshots[picks]),
            log_evidence_mcse=self.log_evidence_mcse,
            mcse=np.append(self.mcse + np.zeros(2), unknown),
            is_sound=self.is_sound,
        )
