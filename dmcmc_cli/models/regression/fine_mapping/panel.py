"""How many people a panel is worth, judged by how far the z-scores stray from its LD.

Beside signals that explain Q, a panel of B people inflates the noise's variance to 1 + Q / B. One
that is smaller than was said, or of another ancestry, inflates it more. Two measures of that can
each fall short, so the larger is taken, less a standard error:

- The mean square of the whitened residuals. Where the LD is nearly singular, most of them measure
  only the share of the noise that it does not explain.
- Along an eigenvector of the LD with eigenvalue d, the variance of z is b + a d + c d², where the
  signals give only c, and a is the inflation. Where the LD is far from singular, b takes its place.
"""

import math
from collections.abc import Sequence

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.models.regression.fine_mapping.noise import Block, Noise

SIGNAL = 20.0  # the least that a clear signal explains, in units of the noise's variance
MOST_SIGNALS, ROUNDS = 10, 60
# A panel's small eigenvalues are too small, so even an honest one gives an a that is so much above
# the inflation of the variants' own scores.
USUAL_EXCESS = 1.5


def worth(stated: int, noise: Noise, ld: Floats, products: Floats, gram: Floats) -> float:
    """`gram` has the prior's precision on its diagonal."""
    leads, gains = _forward_selection(products, gram)
    effects = np.linalg.solve(gram[np.ix_(leads, leads)], products[leads])
    inflation = max(
        1.0,
        _mean_square(noise.z - effects @ ld[leads], noise.blocks, noise.share),
        _along_eigenvectors(noise.z, noise.blocks) / USUAL_EXCESS,
    )
    explained = max(gains[gains > SIGNAL * inflation].sum(), gains[0], SIGNAL)
    return stated if inflation <= 1 + explained / stated else explained / (inflation - 1)


def _forward_selection(products: Floats, gram: Floats) -> tuple[Ints, Floats]:
    """The variants in the order that they enter, and what each explains."""
    left, variances = products.copy(), gram.diagonal().copy()
    gains = np.zeros(min(MOST_SIGNALS, len(left)))
    leads = np.zeros(len(gains), int)
    rows = np.zeros((len(gains), len(left)))  # of the Cholesky factor
    for step in range(len(gains)):
        lead = leads[step] = np.argmax(left**2 / variances)
        gains[step] = left[lead] ** 2 / variances[lead]
        row = rows[step] = (gram[lead] - rows[:, lead] @ rows) / math.sqrt(variances[lead])
        left -= left[lead] / row[lead] * row
        variances -= row**2
        variances[lead] = np.inf
    return leads, gains


def _mean_square(residuals: Floats, blocks: Sequence[Block], share: float) -> float:
    squares = sum(
        (residuals[b.members] @ b.vectors) ** 2 @ (1 / b.variances(share)) for b in blocks
    )
    return squares / len(residuals) * math.exp(-math.sqrt(2 / len(residuals)))


def _along_eigenvectors(z: Floats, blocks: Sequence[Block]) -> float:
    """Each block has its own c."""
    values = np.concatenate([block.values.clip(0) for block in blocks])
    squares = np.concatenate([z[block.members] @ block.vectors for block in blocks]) ** 2
    owners = np.repeat(np.eye(len(blocks)), [len(block.values) for block in blocks], axis=1)
    parts = np.vstack([values, np.ones(len(z)), owners * values**2])
    sizes = np.append([2.0, 0.05], np.full(len(blocks), 0.1))
    for _ in range(ROUNDS):  # They settle where the likelihood's slope is 0.
        scaled = parts / (variances := sizes @ parts + 1e-9)
        sizes *= scaled @ (squares / variances) / scaled.sum(axis=1)
    information = (shares := scaled * sizes[:, None]) @ shares.T / 2  # about the sizes' logs
    error = math.sqrt(np.linalg.inv(information + 1e-6 * np.eye(len(sizes)))[0, 0])
    return sizes[0] * math.exp(-error)
