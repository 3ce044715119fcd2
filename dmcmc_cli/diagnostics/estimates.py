"""Estimates and their Monte Carlo errors, from each chain's batch sums.

ESS and R-hat are the split-chain versions of Vehtari et al. (2021), without ranks. They are
computed on batch means, which are the readings themselves until a chain has a few thousand.
Chains count equally, although jump processes may differ in their number of readings.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dmcmc_cli.arrays import Array, Floats

# Variation below this fraction of a quantity's size is rounding.
ROUNDING = 1e-11
SHARE_BATCHES = 8  # of a chain's kept states


class Series(NamedTuple):
    """One chain's batch sums. The last row in use may be partly filled."""

    sums: Floats
    readings: int
    batch: int

    def mean(self) -> Floats:
        used = -(-self.readings // self.batch)
        return self.sums[:used].sum(axis=0, dtype=np.float64) / self.readings

    def batch_means(self, batch: int, count: int) -> Floats:
        """The first `count` means over `batch` readings, which is a multiple of its own."""
        group = batch // self.batch
        rows = self.sums[: count * group].reshape(count, group, self.sums.shape[1])
        return rows.sum(axis=1, dtype=np.float64) / batch


def _common_batches(chains: Sequence[Series]) -> tuple[Floats, int]:
    """Batch means as [chain, batch, column], cut to the shortest chain; and the batch length."""
    batch = max(chain.batch for chain in chains)
    count = min(chain.readings for chain in chains) // batch
    return np.stack([chain.batch_means(batch, count) for chain in chains]), batch


def _pooled_readings(chains: Sequence[Series]) -> float:
    """The length of one chain whose mean would be as precise as the mean of the chains' means."""
    return len(chains) ** 2 / sum(1 / chain.readings for chain in chains)


class Averages:
    """Means of many features. Their errors take longer, and are worked out only if asked for."""

    def __init__(
        self,
        by_chain: Floats,
        find_mcse: Callable[[], Floats],
        mcse_of: Callable[[Callable[[Floats], Floats]], Floats],
    ) -> None:
        self.mcse_of = mcse_of  # the errors of any linear function of rows of features
        self.by_chain, self.mean, self._find_mcse = by_chain, by_chain.mean(axis=0), find_mcse
        self.gap = np.ptp(by_chain, axis=0)  # between the highest chain and the lowest

    @cached_property
    def mcse(self) -> Floats:
        return self._find_mcse()

    @classmethod
    def exact(cls, mean: Floats) -> Averages:
        return cls(
            mean[None], lambda: np.zeros_like(mean), lambda linear: linear(0 * mean[None])[0]
        )


def batch_means_mcse(chains: Sequence[Series], width: int) -> Floats:
    """Of the first `width` columns, in blocks that stay in cache and bound the memory used."""
    blocks = (slice(i, min(i + 1024, width)) for i in range(0, max(width, 1), 1024))
    return np.concatenate([_mcse([c._replace(sums=c.sums[:, b]) for c in chains]) for b in blocks])


def mcse_of_shares(chains: Sequence[Array], n_events: int) -> Floats:
    """By batch means, from the number of the event that happens in each chain's kept states."""
    parts = [part for chain in chains for part in np.array_split(chain, SHARE_BATCHES) if len(part)]
    if len(parts) < 2:
        return np.full(n_events, np.nan)
    shares = np.array(
        [np.bincount(part, minlength=n_events)[:n_events] / len(part) for part in parts]
    )
    share, count = shares.mean(axis=0), sum(map(len, parts))
    least = np.maximum(share * (1 - share), 1 / count) / count  # that of independent states
    return np.sqrt(np.maximum(shares.var(axis=0, ddof=1) / len(parts), least))


def widened(mcse: Floats, chances: Floats, ess: float, *, smooth: bool) -> Floats:
    """A value that was visited too seldom also seems too precise. So two errors are made to reach
    the far end of Wilson's (1927) interval. What was never seen may have a chance of 1 / ess.

    `smooth` features are conditional probabilities, which see rare events without a visit.
    """
    ratio = mcse / np.maximum(chances * (1 - chances), np.maximum(mcse, 1e-300))
    mcse = mcse * (ratio * np.abs(1 - 2 * chances) + np.hypot(1, ratio))
    return np.where(mcse <= (0.0 if smooth else 1 / (ess + 2)), 1 / (ess + 2), mcse)


def _mcse(chains: Sequence[Series]) -> Floats:
    batches, batch = _common_batches(chains)
    n_chains, count, width = batches.shape
    if count < 2:
        return np.full(width, np.nan)
    batches -= batches.mean(axis=(0, 1))
    variance = np.einsum("cbf,cbf->f", batches, batches) / (n_chains * count - 1)
    lagged = np.einsum("cbf,cbf->f", batches[:, 1:], batches[:, :-1]) / (n_chains * (count - 1))
    # Batches too short, or chains apart, show as correlation beyond what chance would give.
    rho = np.clip(lagged / np.maximum(variance, 1e-300) - (n_chains * count) ** -0.5, 0.0, 0.95)
    inflation = np.minimum((1 + rho) / (1 - rho), count)
    return np.sqrt(variance * inflation * batch / _pooled_readings(chains))


class Moments:
    """Mean, sd, MCSE, ESS and R-hat of a few observables. NaN marks what cannot be known."""

    def __init__(self, chains: Sequence[Series], origins: Sequence[Floats]) -> None:
        self._origin = origins[0]
        width = len(self._origin)
        offsets = np.stack(origins) - self._origin
        first, second = np.split(np.stack([chain.mean() for chain in chains]), 2, axis=1)
        within = np.maximum(second - first**2, 0.0)
        self.readings = _pooled_readings(chains)
        self.by_chain, self.sds_by_chain = self._origin + first + offsets, np.sqrt(within)
        self.mean = self._origin + (first + offsets).mean(axis=0)
        variance = within.mean(axis=0) + (first + offsets).var(axis=0)
        rounding = (ROUNDING * np.abs(self.mean)) ** 2
        self.varies = variance > rounding
        self.stuck_somewhere = self.varies & (within <= rounding).any(axis=0)
        self.variance = self.varies * variance * self.readings / max(self.readings - 1, 1)

        batches, self._batch = _common_batches(chains)
        shift = offsets[:, None, :]
        self._first = batches[..., :width] + shift
        self._second = batches[..., width:] + shift * (2 * batches[..., :width] + shift)
        self._enough = batches.shape[1] >= 4

    @classmethod
    def of_draws(cls, values: Floats) -> Moments:
        offsets = values - values[0]
        return cls([Series(np.hstack([offsets, offsets**2]), len(values), 1)], [values[0]])

    @cached_property
    def ess(self) -> Floats:
        if not self._enough:
            return np.full_like(self.mean, np.nan)
        halves = _split(self._first)
        batch_variance = halves.var(axis=(0, 1))
        variance = _split(self._second).mean(axis=(0, 1)) - halves.mean(axis=(0, 1)) ** 2
        with np.errstate(all="ignore"):
            time = self._batch * batch_variance / variance * _autocorrelation_time(halves)
        time = np.fmax(time, 1 / np.log10(self.readings))
        return np.where(self.varies, self.readings / time, np.nan)

    @property
    def mcse(self) -> Floats:
        return np.sqrt(self.variance / self.ess)

    @cached_property
    def r_hat(self) -> Floats:
        return self._r_hat(_split)

    @property
    def unsplit_r_hat(self) -> Floats:
        """It is blind to a drift that all the chains share."""
        return self._r_hat(np.asarray) if len(self._first) > 1 else self.r_hat

    def _r_hat(self, parts_of: Callable[[Floats], Floats]) -> Floats:
        if not self._enough:
            return np.full_like(self.mean, np.nan)
        first, second = parts_of(self._first), parts_of(self._second)
        n, means = first.shape[1] * self._batch, first.mean(axis=1)
        within = np.maximum(second.mean(axis=1) - means**2, 0.0).mean(axis=0) * n / (n - 1)
        with np.errstate(all="ignore"):
            r_hat = np.sqrt((n - 1) / n + means.var(axis=0, ddof=1) / within)
        return np.where(self.varies, r_hat, np.nan)

    @property
    def least_ess(self) -> float:
        """The number of readings stands in if nothing varies."""
        return float(np.nan_to_num(self.ess[self.varies], nan=1.0).min(initial=self.readings))

    @property
    def ess_within(self) -> float:
        """Of the median chain on its own, at its worst observable. Standing still is mixing."""
        first, second = self._first, self._second
        if not self._enough:
            return 0.0
        means = first.mean(axis=1)
        variances = second.mean(axis=1) - means**2
        with np.errstate(all="ignore"):
            times = np.array([_autocorrelation_time(_split(chain[None])) for chain in first])
            ess = first.shape[1] * variances / (first.var(axis=1) * times)
        is_still = variances <= (ROUNDING * np.abs(self.mean)) ** 2 + ROUNDING * means**2
        return float(np.median(np.where(is_still | ~(ess > 0), np.inf, ess).min(axis=1)))

    def derive(self, function: Callable[[Floats, Floats], dict[str, Any]]) -> dict[str, Array]:
        """[value, jackknife standard error] of functions of the means and the variances."""
        values = function(self.mean, self.variance)
        if not values or not self._enough:
            return {name: np.array([value, np.nan]) for name, value in values.items()}
        blocks = min(16, self._first.shape[1])
        first, second = (_left_out_means(x, blocks) for x in (self._first, self._second))
        partial = function((self._origin + first).T, (second - first**2).T)
        scale = np.sqrt(len(first) - 1)
        return {name: np.array([values[name], scale * partial[name].std()]) for name in values}


def _left_out_means(batches: Floats, blocks: int) -> Floats:
    """The overall mean without each block of each chain in turn."""
    n_chains, count, width = batches.shape
    means = batches[:, : count - count % blocks].reshape(n_chains * blocks, -1, width).mean(axis=1)
    return (means.sum(axis=0) - means) / (len(means) - 1)


def _split(batches: Floats) -> Floats:
    half = batches.shape[1] // 2
    return np.concatenate([batches[:, :half], batches[:, -half:]])


def _autocorrelation_time(chains: Floats) -> Floats:
    """Geyer's initial monotone sequence, on autocorrelations that count disagreement too."""
    n = chains.shape[1]
    chains = np.ascontiguousarray(chains.transpose(0, 2, 1))
    means = chains.mean(axis=2, keepdims=True)
    size = 1 << (2 * n - 1).bit_length()
    spectrum = np.fft.rfft(chains - means, size)
    autocovariance = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=0))[:, :n] / n
    within = autocovariance[:, :1] * n / (n - 1)
    rho = 1 - (within - autocovariance) / (autocovariance[:, :1] + means.var(axis=0, ddof=1))
    rho[:, 0] = 1.0
    pairs = rho[:, 0 : n - 1 : 2] + rho[:, 1:n:2]
    return 2 * np.maximum(np.minimum.accumulate(pairs, axis=1), 0.0).sum(axis=1) - 1
