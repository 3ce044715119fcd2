"""How far z-scores and their LD disagree, and what is to be made of that.

With LD R, the z-scores are taken as N(R β, V), where V = (1 - s) R + s I. The share s of noise that
R does not explain is fitted to the data, as susieR's diagnostics do. Selection then
needs only the products u = R V⁻¹ z and the Gram matrix G = R V⁻¹ R.

Both s and flipped alleles show among variants in strong LD. So they are found within blocks of such
variants, which takes time in proportion to their number.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.limits import threads_for

BLOCK = 256  # variants
SHARES = np.geomspace(1e-6, 1.0, 43)
ROUNDING = 1e-9  # An eigenvalue may be so far below 0, in a matrix that was kept in full.
# A sign is changed if |z| exceeds the first, and the log likelihood ratio the second; unless the
# variant would still be an outlier by the third, as a signal of its own might be.
LEAST_FLIPPED, FLIP_NATS, OUTLIER_NATS = 2.0, 10.0, 10.0
MOST_FLIPS = 50
INDEFINITE, MOST_REPAIRED = 0.01, 3000  # a negative eigenvalue; and variants


class Block(NamedTuple):
    members: Ints
    values: Floats  # R = vectors · diag(values) · vectorsᵀ
    vectors: Floats

    def variances(self, shares: Floats | float) -> Floats:
        return np.multiply.outer(1 - shares, self.values.clip(0)) + np.expand_dims(shares, -1)


class Flip(NamedTuple):
    variant: int
    expected: float  # z, given the others
    log_ratio: float
    is_changed: bool


@dataclass
class Noise:
    z: Floats  # with flipped signs changed
    flips: list[Flip]
    squares: Floats  # zᵀ V⁻¹ z, by share
    log_likelihoods: Floats
    blocks: list[Block]

    @property
    def least_eigenvalue(self) -> float:
        return min(block.values[0] for block in self.blocks)

    @property
    def best(self) -> int:
        """The least share that is within a nat of the likeliest."""
        return int(np.argmax(self.log_likelihoods > self.log_likelihoods.max() - 1))

    @property
    def share(self) -> float:
        return float(SHARES[self.best])

    def is_absent(self, n: float) -> bool:
        """Whether the LD could be exactly that of the n people who gave the z-scores."""
        most = min(n * -(-len(self.z) // BLOCK), 10 * self.squares[self.best] + 100)
        return self.least_eigenvalue > -ROUNDING and self.squares[0] <= most * (1 + 1e-6)


def fit_noise(z: Floats, ld: Floats, panel: int | None) -> Noise:
    inflation = 1 + np.max(z**2) / panel if panel else 1.0  # of the errors of a panel
    blocks, z, flips = list(_blocks(z, ld)), z.copy(), dict[int, Flip]()
    variances = np.hstack([block.variances(SHARES) for block in blocks])
    log_dets = np.log(variances).sum(axis=1)
    while True:
        squares = (1 / variances) @ np.concatenate([z[b.members] @ b.vectors for b in blocks]) ** 2
        noise = Noise(z, list(flips.values()), squares, -0.5 * (log_dets + squares), blocks)
        found = [flip for b in blocks for flip in _flips_in(b, z, noise.share, inflation)]
        found = sorted((f for f in found if f.variant not in flips), key=lambda f: -f.log_ratio)
        clearest = next((flip for flip in found if flip.is_changed), None)
        if clearest is None or len(flips) == MOST_FLIPS:
            noise.flips += [flip._replace(is_changed=False) for flip in found]
            return noise
        flips[clearest.variant], z[clearest.variant] = clearest, -z[clearest.variant]


def _blocks(z: Floats, ld: Floats) -> Iterator[Block]:
    """Each is the strongest variant that is left, with those most correlated with it."""
    left = np.arange(len(z))
    for count in range(-(-len(z) // BLOCK), 0, -1):
        lead = left[np.abs(z[left]).argmax()]
        order, size = np.argsort(-np.abs(ld[lead, left]), kind="stable"), len(left) // count
        members, left = np.sort(left[order[:size]]), np.sort(left[order[size:]])
        yield Block(members, *np.linalg.eigh(ld[np.ix_(members, members)]))


def _flips_in(block: Block, z: Floats, share: float, inflation: float) -> Iterator[Flip]:
    z, precisions = z[block.members], 1 / block.variances(share)
    pulls, own = block.vectors @ (z @ block.vectors * precisions), block.vectors**2 @ precisions
    expected = z - pulls / own
    log_ratios, left_over = -2 * z * expected * own / inflation, 0.5 * own * (z + expected) ** 2
    for i in np.flatnonzero((np.abs(z) > LEAST_FLIPPED) & (log_ratios > FLIP_NATS)):
        yield Flip(block.members[i], expected[i], log_ratios[i], left_over[i] < OUTLIER_NATS)


def whitened(noise: Noise, ld: Floats) -> tuple[Floats, Floats, float]:
    """u and G; and the share, which is raised if V would otherwise be nearly singular.

    Since (1 - s) R = V - s I, both follow from V⁻¹ alone.
    """
    from scipy.linalg import lapack

    p, share = len(ld), min(max(noise.share, 1e-4), 0.99)
    with threads_for(p**3):
        if noise.least_eigenvalue < -INDEFINITE and p <= MOST_REPAIRED:
            values, vectors = np.linalg.eigh(ld)
            ld = vectors * values.clip(0) @ vectors.T
        else:
            share = max(share, 1 - 1 / (1 - 3 * min(noise.least_eigenvalue, 0)))
        gram = np.empty((p, p), order="F")
        while True:
            np.multiply(ld.T, 1 - share, out=gram)
            gram[np.diag_indices(p)] += share
            if not lapack.dpotrf(gram, overwrite_a=True, lower=True)[1]:
                break
            share = 1 - 1 / (1 + 4 * share / (1 - share))
        lapack.dpotri(gram, overwrite_c=True, lower=True)
    gram = gram.T
    for start in range(0, p, BLOCK):  # LAPACK has filled one triangle.
        end = start + BLOCK
        gram[start:end, start:end] += np.triu(gram[start:end, start:end], 1).T
        gram[end:, start:end] = gram[start:end, end:].T
    products = (noise.z - share * (gram @ noise.z)) / (1 - share)
    gram *= share**2 / (1 - share)
    gram += ld
    gram[np.diag_indices(p)] -= share / (1 - share)
    gram /= 1 - share
    return products, gram, share
