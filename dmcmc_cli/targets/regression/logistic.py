"""Selection for logistic regression, with independent normal priors on the coefficients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.diagnostics.estimates import Averages
from dmcmc_cli.mcmc.settings import NeighborhoodSettings
from dmcmc_cli.mcmc.target import Costs, Enumeration, Findings
from dmcmc_cli.mcmc.walk import Ability, Walk
from dmcmc_cli.targets.regression import shortlist, stand_in, tables
from dmcmc_cli.targets.regression.coefficients import LogisticPosterior, coefficient_priors
from dmcmc_cli.targets.regression.corrected import Outcomes, corrected_walk
from dmcmc_cli.targets.regression.families import NormalFamily
from dmcmc_cli.targets.regression.gram import Gram, build_gram
from dmcmc_cli.targets.regression.likelihood import Likelihood
from dmcmc_cli.targets.regression.selection import Selection
from dmcmc_cli.targets.regression.settings import COEFFICIENT_DRAWS, LogisticSettings
from dmcmc_cli.targets.regression.walk import SelectionWalk
from dmcmc_cli.variational.importance import Sample, importance_sample
from dmcmc_cli.variational.natural import fit_natural

MOST_REFITS = 3
# Below the first rate of accepted corrections the stand-in is refitted; below the second, after
# that, proposals are made smaller.
GOOD_RATE, POOR_RATE = 0.65, 0.25
LEAST_NOVELTY = 2.0**-6


class LogisticSelection(Selection):
    most_enumerable = 2**13

    def __init__(self, settings: LogisticSettings, neighborhood: NeighborhoodSettings) -> None:
        super().__init__(settings, neighborhood)
        self.abilities -= {Ability.ANY_KERNEL}
        self.most_columns = self.n_columns
        self.prior_mean, self.prior_sd = coefficient_priors(self.design, settings.prior)
        self.constants = -np.log(self.prior_sd) - 0.5 * (self.prior_mean / self.prior_sd) ** 2
        response = self.design.response
        self.likelihood = Likelihood(self.design.matrix, response.values, response.trials)
        fitted, promise = stand_in.first_stand_in(self)
        counters = {"novelty": np.array(1.0), "refits": np.array(0)}
        self.adopt(shortlist.first(self, promise[self.firsts]) | fitted | counters)

    def posterior_of(self, columns: Ints) -> LogisticPosterior:
        whole = self.likelihood
        likelihood = Likelihood(whole.matrix[columns], whole.successes, whole.trials)
        return LogisticPosterior(likelihood, self.prior_mean[columns], self.prior_sd[columns])

    def build_gram(self) -> Gram:
        self.gallery_extra = 4 * len(self.layout.columns)
        self.refresh_share = 2.0 * float(self.tuning["novelty"]) ** 0.5
        data, precision = self.design.matrix, self.prior_sd**-2.0
        products = data @ self.tuning["slopes"] + precision * self.prior_mean
        return build_gram(data, self.tuning["curvatures"], precision, products, self.layout)

    def declared_costs(self, k: float) -> Costs:
        costs, test = super().declared_costs(k), self.n * (2 + 0.2 * k) + 30 * k + k**3 / 3
        # Past a few hundred jumps the next model is independent already.
        self.refresh_share = min(self.refresh_share, 100 * k * (costs.apply + costs.changed) / test)
        return costs._replace(
            refresh=costs.refresh + test + costs.changed, restore=costs.restore + test,
            census=3 * k, stretch=test,
        )  # fmt: skip

    def model_walk(self, x: Array) -> SelectionWalk:
        return self.selection_walk(SelectionWalk, x, np.zeros(0), NormalFamily())

    def basic_walk(self, x: Array) -> Walk:
        inner, data = self.model_walk(x), self.likelihood
        linear = frozen(data.successes - self.tuning["slopes"])
        outcomes = Outcomes(frozen(data.trials), linear, data.constant)
        return corrected_walk(inner, outcomes, float(self.tuning["novelty"]), self.blank_portrait)

    def retuned(self, walks: Sequence[Any], findings: Findings) -> dict[str, Array] | None:
        tuning = super().retuned(walks, findings)
        records = [(walk.inner if self.trades else walk).held for walk in walks]
        tests = sum(held.tests for held in records)
        rate = sum(held.passes for held in records) / max(tests, 1)
        refits, novelty = self.tuning["refits"], self.tuning["novelty"]
        if tests < 50 * len(walks):
            return tuning
        if rate < GOOD_RATE and refits < MOST_REFITS:
            tuning = (tuning or self.tuning) | self._refitted(findings) | {"refits": refits + 1}
        if rate < POOR_RATE and refits > 0 and novelty > LEAST_NOVELTY:
            tuning = (tuning or self.tuning) | {"novelty": novelty / 2}
        return tuning

    def _refitted(self, findings: Findings) -> dict[str, Array]:
        portraits = findings.portraits[:: max(1, len(findings.portraits) // 200)]
        draws, columns, values = self._unpacked(portraits)
        used, places = np.unique(columns, return_inverse=True)
        dense = np.zeros((len(used), len(portraits)))
        dense[places, draws] = values
        mean = dense.mean(axis=1)
        root = (dense - mean[:, None]) / len(portraits) ** 0.5
        return stand_in.matched(self.posterior_of(used).likelihood, mean, root)

    def _unpacked(self, portraits: Array) -> tuple[Ints, Ints, Floats]:
        """The draw, the column and the value of each coefficient in a gallery."""
        is_in = np.ones((len(portraits), len(self.design.terms)), bool)
        is_in[:, ~self.design.always] = self.state_columns(portraits)
        draws, columns = np.nonzero(np.repeat(is_in, self.design.widths, axis=1))
        values = np.ascontiguousarray(portraits[:, len(self.blank_portrait) :]).view(np.float32)
        ranks = np.arange(len(draws)) - np.searchsorted(draws, draws)
        return draws, columns, values[draws, ranks].astype(float)

    def coefficient_draws(self, findings: Findings, rng: np.random.Generator) -> pd.DataFrame:
        draws, columns, values = self._unpacked(tables.resampled(findings, rng))
        values /= self.design.scale[columns]
        if self.design.has_intercept_term:
            values[columns == 0] -= np.bincount(draws, values * self.design.centre[columns])
        return tables.long_form(draws, columns, values, self.design.variables)

    # A model's evidence has no closed form. These take it from importance sampling.

    def _sample_of(self, x: Array, rng: np.random.Generator) -> Sample:
        posterior = self.posterior_of(np.sort(self.columns_in(x)))
        return importance_sample(posterior, fit_natural(posterior).q, rng, least_draws=1000)

    def log_target(self, x: Array) -> float:
        log_prior = self.prior.log_probability(x)
        if log_prior == -np.inf:
            return log_prior
        return log_prior + self._sample_of(x, np.random.default_rng(0)).log_evidence

    def enumeration_cost(self) -> float:
        return 1e7 + 1e4 * self.n

    def enumerated(self) -> Enumeration:
        models, rng = np.concatenate(list(self.states())), np.random.default_rng(0)
        logs, errors = np.zeros((2, len(models)))
        moments = np.zeros((len(models), 2, self.n_columns))
        each = max(4, COEFFICIENT_DRAWS // len(models))
        coefficients = np.zeros((len(models), each, self.n_columns), np.float32)
        for i, x in enumerate(models):
            sample, columns = self._sample_of(x, rng), np.sort(self.columns_in(x))
            logs[i], errors[i] = sample.log_evidence + self.prior.log_probability(x), sample.mcse
            moments[i][:, columns] = [sample.weights @ sample.points**power for power in (1, 2)]
            coefficients[i, :, : len(columns)] = sample.resampled(each, rng)
        log_evidence = np.logaddexp.reduce(logs)
        weights = np.exp(logs - log_evidence)
        features = np.hstack([models, moments.reshape(len(models), -1)])
        mean = weights @ features
        mcse = np.sqrt((weights * errors) ** 2 @ (features - mean) ** 2)
        packed = np.zeros((len(models), len(self.blank_portrait)), np.uint8)
        packed[:, : -(-self.n_predictors // 8)] = np.packbits(models, axis=1)
        extras = coefficients.reshape(-1, self.n_columns).view(np.uint8)
        portraits = np.hstack([np.repeat(packed, each, axis=0), extras])
        averages = Averages(mean[None], lambda: mcse)
        findings = Findings(averages, portraits, np.repeat(weights / each, each))
        readings = np.column_stack([logs, models.sum(axis=1)])
        means = weights @ readings
        variance = weights @ (readings - means) ** 2
        best, error = logs.argmax(), float(np.linalg.norm(weights * errors))
        return Enumeration(log_evidence, means, variance, findings, packed[best], logs[best], error)
