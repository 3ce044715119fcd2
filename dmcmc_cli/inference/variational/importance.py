"""The evidence and the true posterior's moments, by importance sampling from the fit.

Pilot batches improve the proposal until its weights are sound: first by refitting it to the
weighted draws, then by annealing from it in ever more stages. The estimates use fresh draws only.
"""

from dataclasses import dataclass, replace

import numpy as np

from dmcmc_cli.inference.variational.gaussian import Gaussian
from dmcmc_cli.inference.variational.posterior import Posterior
from dmcmc_cli.inference.variational.progress import Meter, haltable, has_halted
from dmcmc_cli.inference.variational.proposal import Proposal
from dmcmc_cli.inference.variational.sample import MOST_K, Sample, Spread

WANTED_MCSE = 0.01
WANTED_ROUGHNESS, MOST_ROUGHNESS = 0.02, 0.04  # of the coefficients, as in `Spread`
BUDGET = 20e9  # nanoseconds of declared cost, for one sample
MOST_BUDGETS, OVERDRAFT = 2, 4  # in all, before it stops trying new proposals; and for one sample
MOST_STAGES = 1024
MOST_NUMBERS = 2**24  # in the points that are kept

# Draws. The fewest are as many as a moment's work gives, within a range; a pilot batch is smaller,
# and takes at most a share of the budget.
MOMENT, LEAST_DRAWS, USUAL_DRAWS, MOST_DRAWS = 1e8, 1000, 20_000, 10**6
LEAST_PILOT, MOST_PILOT, PILOT_SHARE = 100, 4000, 1 / 8
FEWEST_DRAWS = 200  # whatever they cost
FEWEST_ANNEALED = 400  # A longer annealing that leaves room for fewer is not worth its cost.
# Beyond what the evidence needs, up to so many times as many are drawn while they take this share.
SPARE_FACTOR, SPARE_SHARE = 4, 1 / 40
MOST_GROWTH, MOST_AT_ONCE, OVERSHOOT = 4, 10**5, 1.05  # of one more batch

# A pilot's k must be well within the limit, since a longer run sees more of the tail. The fit
# itself serves if its efficiency is good, and an improved proposal if it is fair.
GOOD_K, GOOD_EFFICIENCY, FAIR_EFFICIENCY = 0.5, 0.7, 0.3
MOST_PILOTS, MOST_REFITS, MOST_RETRIES = 8, 2, 3
# In effective draws a dimension: the fewest to refit by, and those that are half trusted.
REFIT_ESS, HALF_TRUST_ESS = 5, 20
FIRST_STAGES, STAGE_GROWTH = 4, 3
# The t's degrees of freedom. In many dimensions even slightly heavy tails put most draws at the
# wrong radius, so they grow with the dimension.
HEAVIEST_DOF, USUAL_DOF, DOF_A_DIMENSION = 3.0, 6.0, 4.0


def importance_sample(
    posterior: Posterior, q: Gaussian, rng: np.random.Generator, least_draws: int | None = None
) -> Sample:
    """Given `least_draws`, only the evidence need be precise. If halted, it gives its best yet."""
    d = len(q.mean)
    if d == 0:  # There is nothing to integrate.
        return Sample(np.zeros((4, 0)), posterior.log_joint(np.zeros((4, 0))), Proposal(q, 1.0))
    proposal = Proposal(q, dof=max(USUAL_DOF, DOF_A_DIMENSION * d))
    least = least_draws or int(np.clip(MOMENT / posterior.cost, LEAST_DRAWS, USUAL_DRAWS))
    drawer = _Drawer(posterior, rng, least, with_spread=not least_draws)
    sample = drawer.draw(proposal, FEWEST_DRAWS if has_halted() else min(least, MOST_PILOT))
    with haltable():
        if sample.efficiency < GOOD_EFFICIENCY or sample.pareto_k > GOOD_K:
            sample = drawer.begin(drawer.improved(sample))
        for _ in range(MOST_RETRIES):
            meter = Meter("weighing draws")
            while extra := drawer.shortfall(sample, meter):
                sample = sample.joined(drawer.draw(sample.proposal, extra))
            if sample.pareto_k <= MOST_K or not drawer.can_anneal_longer(sample.proposal):
                break
            sample = drawer.begin(_hotter(_refitted(posterior, sample)))
    return sample


def spread_of(posterior: Posterior, sample: Sample) -> Spread:
    return posterior.read(sample).spread(posterior.in_data_units)


@dataclass
class _Drawer:
    """Draws, and keeps count of what that has cost."""

    posterior: Posterior
    rng: np.random.Generator
    least: int
    with_spread: bool  # whether the coefficients must be precise too
    spent: float = 0.0

    def cost(self, proposal: Proposal) -> float:
        calls = 2 if proposal.stages and self.posterior.has_gradients else 1
        return self.posterior.cost * calls * (proposal.stages + 1)

    def affordable(self, proposal: Proposal, budget: float = BUDGET) -> int:
        in_time, in_memory = budget / self.cost(proposal), MOST_NUMBERS / len(proposal.frame.mean)
        return max(FEWEST_DRAWS, int(min(in_time, in_memory, MOST_DRAWS)))

    def can_anneal_longer(self, proposal: Proposal) -> bool:
        has_time = self.spent < MOST_BUDGETS * BUDGET
        return has_time and self.affordable(_hotter(proposal)) >= FEWEST_ANNEALED

    def draw(self, proposal: Proposal, count: int, *, tune: bool = False) -> Sample:
        self.spent += count * self.cost(proposal)
        return Sample(*proposal.draw(self.posterior, count, self.rng, tune=tune), proposal)

    def begin(self, proposal: Proposal) -> Sample:
        return self.draw(proposal, min(self.least, self.affordable(proposal)))

    def improved(self, sample: Sample) -> Proposal:
        proposal = sample.proposal
        for attempt in range(MOST_PILOTS):
            proposal = _refitted(self.posterior, sample)
            if attempt >= MOST_REFITS or sample.ess <= REFIT_ESS * len(proposal.frame.mean):
                if not self.can_anneal_longer(proposal):
                    break
                proposal = _hotter(proposal)
            count = np.clip(self.affordable(proposal) * PILOT_SHARE, LEAST_PILOT, MOST_PILOT)
            sample = self.draw(proposal, int(count), tune=True)
            if sample.efficiency > FAIR_EFFICIENCY and sample.pareto_k < GOOD_K:
                break
        return proposal

    def shortfall(self, sample: Sample, meter: Meter) -> int:
        """How many more to draw now. The budget may leave estimates short of the precision that is
        wanted. It is overdrawn for the least that will do, if that is within reach."""
        most, count = self.affordable(sample.proposal), len(sample.weights)
        roughness = spread_of(self.posterior, sample).roughness if self.with_spread else 0
        needed = count * (sample.mcse / WANTED_MCSE) ** 2
        spare = min(SPARE_FACTOR * needed, SPARE_SHARE * most)
        wanted = max(self.least, needed, spare, count * (roughness / WANTED_ROUGHNESS) ** 2)
        wanted, vital = min(wanted, most), count * (roughness / MOST_ROUGHNESS) ** 2
        if sample.is_sound and vital <= self.affordable(sample.proposal, OVERDRAFT * BUDGET):
            wanted = max(wanted, vital)
        meter.report(count, max(wanted, count), f"log evidence {sample.log_evidence:,.3f}")
        extra = min(OVERSHOOT * wanted - count, MOST_GROWTH * count, MOST_AT_ONCE)
        return int(extra) + 2 if wanted > count else 0


def _hotter(proposal: Proposal) -> Proposal:
    return replace(
        proposal, stages=min(max(FIRST_STAGES, STAGE_GROWTH * proposal.stages), MOST_STAGES)
    )


def _refitted(posterior: Posterior, sample: Sample) -> Proposal:
    """Move toward the weighted moments as far as they can be trusted, and choose the tails."""
    old, d = sample.proposal, sample.points.shape[1]
    z = np.linalg.solve(old.frame.root, (sample.points - old.frame.mean).T).T
    mean = sample.weights @ z
    covariance = ((z - mean).T * sample.weights) @ (z - mean)
    trust = sample.ess / (sample.ess + HALF_TRUST_ESS * d)
    shape = np.eye(d) + trust * sample.ess / (sample.ess + d * d / 4) * (covariance - np.eye(d))
    root, mean = np.linalg.cholesky(shape), trust * mean
    frame = Gaussian.with_any_root(old.frame.at(mean), old.frame.root @ root)
    z = np.linalg.solve(frame.root, (sample.points - frame.mean).T).T
    dofs = HEAVIEST_DOF, USUAL_DOF, USUAL_DOF + d, USUAL_DOF + DOF_A_DIMENSION * d
    choices = [
        replace(old, frame=frame, dof=dof, has_spokes=not posterior.has_gradients) for dof in dofs
    ]
    # The variance of the weights under each choice, but for a constant.
    logs = posterior.log_joint(sample.points) + sample.log_weights
    return min(choices, key=lambda choice: np.logaddexp.reduce(logs - choice.log_density(z)))
