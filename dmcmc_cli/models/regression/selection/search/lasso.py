"""Large sets of columns that may hold a good model, from a reweighted lasso (Candès et al. 2008).

The penalty is first lowered until the lasso is nearly full. Then each round eases it for the
columns with large coefficients, and shakes it a little, so that it may settle on a sparser fit.
"""

from collections.abc import Iterator

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled import entry_point
from dmcmc_cli.compiled.vector import add_scaled
from dmcmc_cli.models.regression.selection.search.pruning import LeastSquares

LOWERINGS, LOWEST = 6, 0.02  # of the penalty, and its last share of the largest product
SHAKE = 0.3  # the sd of its log
# Recovery is chancy among few rows, where rounds are also cheap. So their number is this over the
# square of a full lasso's size, within a range.
ROUNDS_BY_SIZE, LEAST_ROUNDS, MOST_ROUNDS, THOROUGHNESS = 2.5e5, 3, 40, 4
MOST_SWEEPS, SETTLED = 30, 0.01  # of coordinate descent; and its largest step, over the penalty


@entry_point
def _descend(
    gram: Floats, gradient: Floats, slopes: Floats, penalties: Floats, least: float
) -> None:
    for _ in range(MOST_SWEEPS):
        largest = 0.0
        for j in range(len(slopes)):
            pull = slopes[j] + gradient[j]
            step = (pull - max(min(pull, penalties[j]), -penalties[j])) - slopes[j]
            if step != 0.0:
                slopes[j] += step
                add_scaled(gradient, -step, gram[j])
                largest = max(largest, abs(step))
        if largest < least:
            break


class Lasso:
    """It works on a block of columns, which those that most want to enter join in each round."""

    def __init__(self, problem: LeastSquares) -> None:
        self.problem, self.columns = problem, problem.always
        self.gram = problem.block(self.columns, self.columns)
        self.slopes = np.zeros(len(self.columns))
        self.gradient = problem.products.copy()
        self._fit(np.zeros(len(self.gradient)), 1e-6)

    def refit(self, penalties: Floats, usual: float) -> None:
        urge = np.abs(self.gradient) / penalties
        kept = np.flatnonzero((self.slopes != 0) | (urge[self.columns] > 0.7))
        urge[self.columns[kept]] = 0.0
        joining = np.flatnonzero(urge > 0.9)
        joining = joining[np.argsort(-urge[joining])[: max(self.problem.most // 2, 50)]]
        self.columns, count = np.append(self.columns[kept], joining), len(kept)
        gram = np.empty((len(self.columns),) * 2)
        gram[:count, :count] = self.gram[np.ix_(kept, kept)]
        gram[:, count:] = self.problem.block(joining, self.columns)
        gram[count:, :count] = gram[:count, count:].T
        self.gram, self.slopes = gram, np.append(self.slopes[kept], np.zeros(len(joining)))
        self._fit(penalties, SETTLED * usual)

    def _fit(self, penalties: Floats, least_step: float) -> None:
        own = penalties[self.columns] * (self.problem.owners[self.columns] >= 0)
        _descend(self.gram, self.gradient[self.columns], self.slopes, own, least_step)
        self.gradient = self.problem.gradient(self.columns, self.slopes)

    @property
    def sizes(self) -> Floats:
        """Of the block's penalised coefficients."""
        return np.abs(self.slopes) * (self.problem.owners[self.columns] >= 0)

    def support(self) -> tuple[Ints, Floats]:
        sizes = np.where(self.problem.owners[self.columns] < 0, np.inf, self.sizes)
        top = np.argsort(-sizes)[: min(np.count_nonzero(sizes), self.problem.most)]
        return self.columns[top], self.gram[np.ix_(top, top)]


def lasso_supports(
    problem: LeastSquares, rng: np.random.Generator, *, is_thorough: bool
) -> Iterator[tuple[Ints, Floats | None]]:
    """With their Gram matrices. Where every column can be fitted at once, no lasso is needed."""
    width = problem.space.n_columns
    if problem.most >= width:
        yield np.arange(width), None
        return
    lasso = Lasso(problem)
    highest = np.abs(lasso.gradient).max() + 1e-12
    for number, penalty in enumerate(highest * np.geomspace(1, LOWEST, LOWERINGS + 1)[1:]):
        lasso.refit(np.full(width, penalty), penalty)
        if number == 1:
            yield lasso.support()
    rounds = np.clip(
        problem.is_chancy * ROUNDS_BY_SIZE / problem.most**2, LEAST_ROUNDS, MOST_ROUNDS
    )
    for _ in range(int(rounds) * (THOROUGHNESS if is_thorough else 1)):
        sizes, penalties = lasso.sizes, penalty * rng.lognormal(0, SHAKE, width)
        penalties[lasso.columns] /= 1 + sizes * np.count_nonzero(sizes) / (2 * sizes.sum() + 1e-300)
        lasso.refit(penalties, penalty)
        yield lasso.support()
