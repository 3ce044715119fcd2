"""The walk over linear models, whose averages need no draws of the coefficients."""

from dmcmc_cli.arrays import Floats
from dmcmc_cli.compiled import outline
from dmcmc_cli.compiled.vector import exp, unsigned
from dmcmc_cli.targets.regression.walk import SelectionWalk


class LinearWalk(SelectionWalk):
    def census(self, out: Floats, weight: float) -> None:
        """Rao-Blackwellised: each predictor's chance given the rest, and each coefficient's first
        two moments given the model."""
        _add_conditional_chances(self, out, weight)
        factor, family, n = self.factor, self.family, len(self.gram.diagonal)
        means, squares = out[len(self.x) :], out[len(self.x) + n :]
        s = family.shrinkage.factor
        noise = family.unexplained(factor.fit.explained, self.latent[0]) / (family.dof - 2.0)
        for a in range(factor.fit.count):
            column, mean = self.seating.columns[factor.active[a]], s * factor.coefficients[a]
            means[column] += weight * mean
            squares[column] += weight * (mean * mean + s * noise * factor.inverse[a, a])


@outline
def _add_conditional_chances(walk: SelectionWalk, out: Floats, weight: float) -> None:
    chances, signs = walk.scratch, walk.seating.signs
    walk.log_ratios(chances)
    for slot in range(len(chances)):
        odds = exp(min(chances[slot], 700.0))
        chances[slot] = weight * (odds if signs[slot] > 0.0 else 1.0) / (1.0 + odds)
    for slot in range(len(chances)):
        out[unsigned(walk.seating.predictors[slot])] += chances[slot]
