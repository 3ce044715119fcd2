"""Variable elimination (Dechter 1999), which takes connected components in its stride.

Each variable in turn is summed out of the tables that hold it. What is left of them is a *message*
about the later variables that they held, its *separator*, to the first of those, its *parent*.
This gives log Z, and turns the model into a product of conditionals P(variable | separator). From
those, going back down the order, come the marginals and independent draws.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints

# The rows of a message. Over the variables summed out so far, they are the log of their weight,
# the highest that any one state has, and the mean and the variance of their tables' total.
LOG_SUM, HIGHEST, MEAN, VARIANCE = range(4)
_CHUNK = 2**18  # entries, of a table for several frequencies


@dataclass
class Bucket:
    """Axes are in the order of elimination, so a table joins a wider one by a reshape alone."""

    variable: int
    tables: list[tuple[list[int], Floats]] = field(default_factory=list)
    children: list[Bucket] = field(default_factory=list)
    scope: list[int] = field(default_factory=list)  # the variable, then its separator
    conditional: Floats = field(init=False)
    likeliest: Ints = field(init=False)  # value, by separator

    @property
    def separator(self) -> list[int]:
        return self.scope[1:]


class Elimination:
    def __init__(
        self,
        sizes: Sequence[int],
        order: Sequence[int],
        factors: Iterable[tuple[Sequence[int], Floats]],
        scale: float,
    ) -> None:
        self.sizes, self.scale = sizes, scale
        self.rank = np.argsort(order).tolist().__getitem__
        self.buckets = [Bucket(variable) for variable in order]
        self.whole = np.zeros(4)  # the message that is left at the end
        for scope, table in factors:
            self._place(scope, table)
        messages: dict[int, Floats] = {}
        for bucket in self.buckets:
            message = self._sum_out(bucket, [messages.pop(c.variable) for c in bucket.children])
            if bucket.separator:
                self.buckets[self.rank(bucket.separator[0])].children.append(bucket)
                messages[bucket.variable] = message
            else:
                self.whole += message

    def _place(self, scope: Sequence[int], table: Floats) -> None:
        if not scope:
            self.whole += self._as_message(table)
            return
        ordered = sorted(scope, key=self.rank)
        table = table.transpose([scope.index(variable) for variable in ordered])
        self.buckets[self.rank(ordered[0])].tables.append((ordered, table))

    def _as_message(self, table: Floats) -> Floats:
        message = np.zeros((4, *table.shape))
        message[LOG_SUM] = message[HIGHEST] = self.scale * table
        message[MEAN] = np.where(table > -np.inf, table, 0.0)
        return message

    def _shape(self, scope: list[int], bucket: Bucket) -> list[int]:
        """That a table over `scope` has among a bucket's axes."""
        return [self.sizes[variable] if variable in scope else 1 for variable in bucket.scope]

    def _sum_out(self, bucket: Bucket, messages: list[Floats]) -> Floats:
        scopes = [scope for scope, _ in bucket.tables] + [c.separator for c in bucket.children]
        bucket.scope = sorted({bucket.variable}.union(*scopes), key=self.rank)
        own = np.zeros(self._shape([bucket.variable], bucket))
        for scope, table in bucket.tables:
            own = own + table.reshape(self._shape(scope, bucket))
        joint = self._as_message(own)
        for child, message in sorted(zip(bucket.children, messages), key=lambda pair: pair[1].size):
            joint = joint + message.reshape(4, *self._shape(child.separator, bucket))

        shape = joint.shape[1:]
        logs, highest, means, variances = joint.reshape(4, shape[0], -1)
        top = logs.max(axis=0)
        chances = np.exp(logs - np.maximum(top, -1e300))
        total = np.maximum(chances.sum(axis=0), 1.0)  # It is less only where nothing is possible.
        chances /= total
        mean = np.einsum("vs,vs->s", chances, means)
        variance = np.einsum("vs,vs->s", chances, variances + (means - mean) ** 2)
        bucket.conditional = chances.reshape(shape)
        bucket.likeliest = highest.argmax(axis=0).astype(np.min_scalar_type(shape[0]))
        message = np.array([top + np.log(total), highest.max(axis=0), mean, variance])
        return message.reshape(4, *shape[1:])

    def marginals(self) -> list[Floats]:
        found: dict[int, Floats] = {}
        above: dict[int, Floats] = {}  # the law of each separator
        for bucket in reversed(self.buckets):
            joint = bucket.conditional * above.pop(bucket.variable, 1.0)
            found[bucket.variable] = joint.reshape(len(joint), -1).sum(axis=1)
            for child in bucket.children:
                kept = [bucket.scope.index(variable) for variable in child.separator]
                above[child.variable] = np.einsum(joint, range(joint.ndim), kept)
        return [found[variable] for variable in range(len(found))]

    def _places(self, bucket: Bucket, values: Array) -> Ints:
        """In its flattened table, of the separator's values."""
        places = np.zeros(values.shape[1:], np.intp)
        for variable in bucket.separator:
            places *= self.sizes[variable]
            places += values[variable]
        return places

    def likeliest(self) -> Ints:
        values = np.zeros(len(self.sizes), np.int64)
        for bucket in reversed(self.buckets):
            values[bucket.variable] = bucket.likeliest[self._places(bucket, values)]
        return values

    def draws(self, count: int, rng: np.random.Generator) -> Ints:
        """A row each. Every value is found by bisection of its cumulative conditional."""
        values = np.zeros((len(self.sizes), count), np.min_scalar_type(-max(self.sizes)))
        for bucket in reversed(self.buckets):
            size, places = self.sizes[bucket.variable], self._places(bucket, values)
            below = bucket.conditional.reshape(size, -1).cumsum(axis=0)
            marks, value = rng.random(count) * below[-1].take(places), np.zeros(count, np.intp)
            for bit in reversed(range((size - 1).bit_length())):
                last = np.minimum(value + (2**bit - 1), size - 1)
                value += (below.take(last * below.shape[1] + places) <= marks) << bit
            values[bucket.variable] = value
        return values.T

    def law_of_sum(self) -> Floats:
        """Of all the values, from its characteristic function, which is a product as Z is."""
        length = sum(self.sizes) - len(self.sizes) + 1
        angles = 2 * math.pi * np.fft.rfftfreq(length)
        largest = max(bucket.conditional.size for bucket in self.buckets)
        chunks = np.array_split(angles, min(len(angles), 1 + len(angles) * largest // _CHUNK))
        spectrum = np.concatenate([self._characteristic(chunk) for chunk in chunks])
        return np.maximum(np.fft.irfft(spectrum, length), 0.0)

    def _characteristic(self, angles: Floats) -> Array:
        waves = np.exp(-1j * np.outer(np.arange(max(self.sizes)), angles))
        whole = np.ones(len(angles), complex)
        messages: dict[int, Array] = {}
        for bucket in self.buckets:
            product = waves[: len(bucket.conditional)]
            product = product.reshape(*self._shape([bucket.variable], bucket), -1)
            for child in bucket.children:
                shape = self._shape(child.separator, bucket)
                product = product * messages.pop(child.variable).reshape(*shape, -1)
            message = (bucket.conditional[..., None] * product).sum(axis=0)
            if bucket.separator:
                messages[bucket.variable] = message
            else:
                whole *= message
        return whole
