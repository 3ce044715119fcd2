"""Teams of columns that matter only together, as a total does with all its parts but one.

Such columns are highly correlated. So each is scored with the few that are most like it, which are
found by comparing the signs of random projections (Charikar 2002).
"""

import math
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Struct, entry_point, inline, outline
from dmcmc_cli.compiled import linear_algebra as la
from dmcmc_cli.compiled.vector import fill
from dmcmc_cli.models.regression.selection.gram import Entries
from dmcmc_cli.models.regression.selection.search.pruning import RIDGE, LeastSquares

MOST_MATES, MOST_TEAMS = 8, 5
WORDS = 8  # of 64 signs each
# Columns are alike if their signs agree, or disagree, by this many more than half: four sds.
LEAST_LIKENESS = round(2 * math.sqrt(64 * WORDS))
# Among many columns, each word in turn sorts them, and each is compared only with the next so many.
WINDOW = 512
NEGLIGIBLE = 10.0  # nats that a team may lose
U = np.uint64


class Mates(Struct):
    """For each column, those most like it, the likest first."""

    columns: Ints
    likeness: Ints

    @outline
    def offer(self, column: int, mate: int, likeness: int) -> None:
        mates, known, place = self.columns[column], self.likeness[column], MOST_MATES - 1
        if likeness > known[place] and mate not in mates:
            while place > 0 and likeness > known[place - 1]:
                mates[place], known[place] = mates[place - 1], known[place - 1]
                place -= 1
            mates[place], known[place] = mate, likeness


@inline
def _ones(word: Any) -> Any:
    """In the form that the compiler knows for one instruction."""
    word -= (word >> U(1)) & U(0x5555555555555555)
    word = (word & U(0x3333333333333333)) + ((word >> U(2)) & U(0x3333333333333333))
    return np.int64(
        (((word + (word >> U(4))) & U(0x0F0F0F0F0F0F0F0F)) * U(0x0101010101010101)) >> U(56)
    )


@outline
def _add_differences(out: Ints, word: Any, others: Array) -> None:
    for j in range(len(out)):
        out[j] += _ones(word ^ others[j])


@entry_point
def _compare(signs: Array, order: Ints, mates: Mates, scratch: Ints) -> None:
    """`signs` has a row for each word, and its columns are in `order`."""
    for i in range(len(order)):
        excess = scratch[: len(order) - i - 1]  # of the signs that differ, over half of them
        fill(excess, -32 * WORDS)
        for word in range(WORDS):
            _add_differences(excess, signs[word, i], signs[word][i + 1 :])
        for j in range(len(excess)):
            if abs(excess[j]) > LEAST_LIKENESS:
                mates.offer(order[i], order[i + 1 + j], abs(excess[j]))
                mates.offer(order[i + 1 + j], order[i], abs(excess[j]))


@entry_point
def _factorise(entries: Entries, scales: Floats, teams: Ints, roots: Floats) -> None:
    """Of each team's Gram matrix. A place that no mate fills has a column like no other."""
    for team, root in zip(teams, roots):
        for i in range(len(team)):
            for j in range(i if team[i] >= 0 else 0):
                root[i, j] = entries.between(team[i], team[j]) * scales[team[i]] * scales[team[j]]
            root[i, i] = 1.0 + 1e3 * RIDGE
        la.cholesky(root, len(team), 0.0)


class Teams:
    def __init__(self, problem: LeastSquares, rng: np.random.Generator) -> None:
        self.problem, width = problem, problem.space.n_columns
        signs = np.packbits(problem.source.projections(64 * WORDS, rng) > 0, axis=1).view(U)
        mates = Mates(np.full((width, MOST_MATES), -1), np.zeros((width, MOST_MATES), np.int64))
        is_wide = width > 2 * WORDS * WINDOW
        scratch = np.zeros(WINDOW if is_wide else width, np.int64)
        for word in signs.T[: WORDS if is_wide else 1]:
            order = np.argsort(np.minimum(word, ~word))  # A column and its negative sort together.
            _compare(np.ascontiguousarray(signs[order].T), order, mates, scratch)
        self.teams = np.column_stack([np.arange(width), mates.columns])[mates.columns[:, 0] >= 0]
        self.roots = np.zeros((len(self.teams), 1 + MOST_MATES, 1 + MOST_MATES))
        _factorise(problem.source.entries(), problem.scales, self.teams, self.roots)

    def against(self, model: tuple[int, ...], synergy: float = -math.inf) -> list[Ints]:
        """Those that would add most to a model, with no column in two. Each must also gain so much
        more than the best of its members would alone."""
        problem, columns = self.problem, np.array(model, int)
        gram = problem.block(columns, columns) + RIDGE * np.eye(len(columns))
        slopes = np.linalg.solve(gram, problem.products[columns])
        left = max(1 - slopes @ problem.products[columns], 0.0) + 1 / problem.g
        whitened = np.append(problem.gradient(columns, slopes), 0.0)[self.teams]
        alone = np.maximum.accumulate(whitened**2, axis=1)
        for i in range(1 + MOST_MATES):
            whitened[:, i] -= np.einsum("tj,tj->t", self.roots[:, i, :i], whitened[:, :i])
            whitened[:, i] /= self.roots[:, i, i]
        shares = np.minimum([np.cumsum(whitened**2, axis=1) / left, alone / left], 1 - 1e-9)
        fits, fits_alone = -0.5 * problem.n * np.log1p(-shares)
        by_size, size = problem.space.prior.by_size, len(columns) - len(problem.always)
        growth = by_size[np.minimum(size + np.arange(2 + MOST_MATES), len(by_size) - 2)]
        costs = np.cumsum(problem.log_odds[self.teams] - 0.5 * math.log1p(problem.g), axis=1)
        gains = fits + costs + growth[1:] - growth[0]
        gains[:, 0] = gains[(self.teams < 0) | (fits < fits_alone + synergy)] = -np.inf
        found: list[Ints] = []
        while len(found) < MOST_TEAMS and gains.max(initial=-np.inf) > -NEGLIGIBLE:
            row, last = np.unravel_index(gains.argmax(), gains.shape)
            found.append(self.teams[row, : last + 1])
            gains[np.isin(self.teams[:, 0], found[-1])] = -np.inf
        return found
