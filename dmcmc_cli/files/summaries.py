"""Rows of totals or averages, told from data by arithmetic alone, and so in any language.

A guess says that one row sums or averages a span of the others. Each column in which it does is
evidence, by how unlikely that match is by chance; a guess must gather enough of it to pay for all
the guesses like it. A design's centre point is an average too, but of symmetric values, and its
response is not one.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.table import Table, folded

# Evidence, in nats: what is enough; the most from one column; and the cost of one that differs.
ENOUGH, MOST_OF_A_COLUMN, MISMATCH, NAMED = 8.0, 12.0, 2.0, 6.0
MOST_COLUMNS, LEAST_COLUMNS, MOST_CELLS, MOST_SCREENED = 12, 3, 10**6, 50
ENDS, ODDEST, LONGEST_GROUP, MOST_JUDGED = 5, 4, 300, 6  # in rows, and in guesses
_NAMES = ("total", "sum", "subtotal", "average", "mean", "overall")


class Guesses(NamedTuple):
    """A row, and the span that it may summarise, less itself."""

    row: Ints
    start: Ints
    end: Ints
    cost: Floats


def refuse_summary_rows(table: Table, numbers: dict[str, Floats], remedy: str) -> None:
    """The first of `numbers` is the response, or what matters most."""
    if len(table.rows) < 4 or not numbers:
        return
    names = _most_telling(numbers)
    values = np.array([numbers[name] for name in names])
    with np.errstate(all="ignore"):
        sums = Sums(values)
        guesses = _guesses(sums)
        hopes = sums.evidence(guesses).max(axis=0).sum(axis=0) - guesses.cost
        for k in np.argsort(-hopes)[:MOST_JUDGED]:
            guess = Guesses(*(field[[k]] for field in guesses))
            if hopes[k] > 0 and (kind := _verdict(table, sums, guess)):
                (row,), (start,), (end,), _ = guess
                first, *_, last = table.rows[np.setdiff1d(np.arange(start, end), row)]
                raise InputError(
                    f"{table.name}, row {table.rows[row]}: it holds the {kind} of rows {first} "
                    f"to {last}. Remove it, and any like it; or, if it is data, {remedy}."
                )


def _most_telling(numbers: dict[str, Floats]) -> list[str]:
    first, *rest = list(numbers)[:MOST_SCREENED]
    count = np.clip(MOST_CELLS // len(numbers[first]), LEAST_COLUMNS, MOST_COLUMNS)
    rest.sort(key=lambda name: -len(np.unique(numbers[name][:100])))
    return [first, *rest[: count - 1]]


class Sums:
    """Counts, values and squares, a row for each column, from which any span's moments come."""

    def __init__(self, values: Floats) -> None:
        self.values, self.terms = values, np.zeros((3, *values.shape))
        self.centre = np.nan_to_num(np.sort(values[:, :100])[:, [min(values.shape[1], 100) // 4]])
        self.terms[0] = is_filled = ~np.isnan(values)
        np.subtract(values, self.centre, out=self.terms[1], where=is_filled)
        np.square(self.terms[1], out=self.terms[2])
        self.unit = _last_place(values[:, :20]).min(axis=1, keepdims=True)

    def distances(self) -> Floats:
        """Of each row from the mean, squared and in sds."""
        count, first, second = self.terms.sum(axis=2)
        mean = np.nan_to_num(first / count)
        weights = np.nan_to_num(1 / (second / count - mean**2), posinf=0.0)
        factors = weights * [mean**2, -2 * mean, np.ones_like(mean)]
        return factors.ravel() @ self.terms.reshape(factors.size, -1)

    def moments(self, guesses: Guesses) -> tuple[Floats, Floats, Floats]:
        row, start, end, _ = guesses
        cuts, places = np.unique_inverse(np.concatenate([start, end, [0, self.values.shape[1]]]))
        pieces = np.add.reduceat(self.terms, cuts[:-1], axis=2)
        running = np.cumulative_sum(pieces, axis=2, include_initial=True)[..., places[:-2]]
        own = self.terms[..., row] * ((start <= row) & (row < end))
        count, first, second = running[..., len(row) :] - running[..., : len(row)] - own
        shift = first / count
        return count, self.centre + shift, np.sqrt(np.maximum(second / count - shift**2, 0.0))

    def evidence(self, guesses: Guesses) -> Floats:
        """For a sum and for a mean, by column and guess. A blank cell says nothing."""
        (count, mean, sd), (rows, places) = self.moments(guesses), np.unique_inverse(guesses.row)
        value, half = self.values[:, guesses.row], _last_place(self.values[:, rows])[:, places] / 2
        half = np.maximum(half, 1e-7 * np.abs(value))
        # The rows may be shown rounded, and have been added up before that.
        rounding = np.minimum(self.unit * np.sqrt(count), 1e-3 * np.abs(value))
        errors = np.abs(value - [count * mean, mean])
        is_match = errors <= np.array([np.maximum(half, rounding), half]) * (1 + 1e-6)
        scales = np.array([np.maximum(sd * np.sqrt(count), np.abs(value - mean)), sd])
        surprise = np.nan_to_num(np.log(scales / np.maximum(errors, half) / 2))
        found = np.where(is_match, surprise.clip(0, MOST_OF_A_COLUMN), -MISMATCH)
        return np.where(np.isnan(value) | (count < 2), 0.0, found)


def _last_place(values: Floats) -> Floats:
    """The unit of each value's last decimal."""
    scaled = values[..., None] * 10.0 ** np.arange(16)
    is_whole = np.abs(scaled - np.round(scaled)) <= 1e-12 * np.abs(scaled)
    return np.where(is_whole.any(axis=-1) | np.isnan(values), 0.1 ** is_whole.argmax(axis=-1), 0.0)


def _guesses(sums: Sums) -> Guesses:
    n = sums.values.shape[1]
    blocks = [np.broadcast_arrays(*spans) for spans in _spans(sums, n)]
    row, start, end, cost = (np.concatenate([np.ravel(b[i]) for b in blocks]) for i in range(4))
    is_sound = (start >= 0) & (end <= n) & (end - start >= 2) & (row >= 0) & (row < n)
    return Guesses(row[is_sound], start[is_sound], end[is_sound], cost[is_sound])


def _spans(sums: Sums, n: int) -> Iterator[tuple[Array | float, ...]]:
    # Among the notes at either end of a table, over all that lies between them:
    place, near, far = np.array(list(product(range(ENDS), repeat=3))).T
    place, near, far = (each[place < near] for each in (place, near, far))
    yield place, near, n - far, np.log(near**2 * (1 + far))
    yield n - 1 - place, far, n - near, np.log(near**2 * (1 + far))
    # Anywhere, as after sorting, over all the others; or over all before it, or all after:
    order = np.argpartition(sums.distances(), [ODDEST - 1, n - ODDEST])
    largest, head = order[-ODDEST:], np.arange(min(n, LONGEST_GROUP))
    yield np.append(order[:ODDEST], largest), 0, n, math.log(n)
    yield np.append(head, largest), 0, np.append(head, largest), math.log(n)
    yield np.append(n - 1 - head, largest), np.append(n - head, largest + 1), n, math.log(n)
    # A subtotal stands out, beside its group:
    rows, lengths = largest[:, None], head[2:]
    yield rows, rows - lengths, rows, np.log(n * lengths)
    yield rows, rows + 1, rows + 1 + lengths, np.log(n * lengths)


def _verdict(table: Table, sums: Sums, guess: Guesses) -> str | None:
    """With the evidence that takes a pass over the rows to weigh."""
    (row,), (start,), (end,), (cost,) = guess
    totals, means = sums.evidence(guess)[..., 0]
    value, span = sums.values[:, [row]], sums.values[:, np.setdiff1d(np.arange(start, end), row)]
    low, high = np.fmin.reduce(span, axis=1), np.fmax.reduce(span, axis=1)
    is_central = np.isclose((low + high) / 2, sums.moments(guess)[1][:, 0], atol=0, rtol=1e-9)
    is_central |= np.isclose(low, -high)
    labelled = _label_evidence(table, row)
    if means[0] < 0 and totals[0] < 0 and labelled < NAMED:
        means = means.clip(max=0)
    means = np.where(is_central, means.clip(max=0), means)
    # A value that other rows have too is no surprise, nor is one that other columns foretell.
    ties = ((sums.values == value).sum(axis=1) - 1).clip(0)
    most = np.where((span == value).any(axis=1), 0.0, np.log(len(table.rows) / ties))
    found = np.minimum(np.maximum(totals, means), most)
    order = np.argsort(-found)
    found = np.minimum(found[order], (found[order] + np.log(_freedom(span[order]))).clip(0))
    outgrows = ((totals > 0) & (np.abs(value[:, 0]) > np.maximum(high, -low))).any()
    evidence = found.sum() + labelled + outgrows * math.log(min(span.shape[1], 20))
    if found.max() < 1 or evidence < ENOUGH + cost:
        return None
    return "totals" if totals.max() > means.max() else "averages"


def _freedom(span: Floats) -> Floats:
    """Each column's sd given those before it, as a share of its own."""
    rows = span[:, :: 1 + span.shape[1] // 1000]
    means = np.nansum(rows, 1, keepdims=True) / np.isfinite(rows).sum(1, keepdims=True)
    filled = np.where(np.isnan(rows), means, rows)
    correlations = np.nan_to_num(np.atleast_2d(np.corrcoef(filled)))
    np.fill_diagonal(correlations, 1 + 1e-9)
    return np.linalg.cholesky(correlations).diagonal()


def _label_evidence(table: Table, row: int) -> float:
    """Such a row is often named so, or has a blank or a label of its own where others do not."""
    found = 0.0
    for column in table.peek([*table.indexes, *table.names[:MOST_COLUMNS]]):
        own = column.cells[row].as_py()
        if isinstance(own, str) and any(w.startswith(_NAMES) for w in folded(own).split()[:2]):
            found = max(found, NAMED)
        elif not column.is_typed_numeric or own is None:
            codes, labels = column.labels()
            if (codes == codes[row]).sum() == 1 and (
                codes[row] < 0 or 3 * len(labels) < len(codes)
            ):
                found = max(found, math.log(min(len(codes), 50)))
    return found
