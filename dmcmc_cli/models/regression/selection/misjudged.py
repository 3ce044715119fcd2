"""The search for predictors that the surrogate misjudges, and that therefore need `Jumps`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import listing
from dmcmc_cli.inference.plan import Epoch, Outlook, Plan
from dmcmc_cli.models.regression.selection.gram import GramSource
from dmcmc_cli.models.regression.selection.space import Space
from dmcmc_cli.models.regression.selection.working_set import core_including

FEW_ROWS = 300  # Only among so few can one column move the fit far, and yet be in doubt.
MOST_JUDGED = 32
# In nats: the loss past which a flip does not matter, and the error that makes it misjudged.
NEGLIGIBLE, LEAST_ERROR = 8.0, 1.5


@dataclass(frozen=True)
class FindMisjudged:
    """The stage that flips predictors in each chain's typical model, and fits each result."""

    space: Space
    gram: GramSource  # of the surrogate
    constants: Floats
    fit: Callable[[Array], tuple[float, Floats]]  # to a log evidence, and the hyperparameters' logs

    def __call__(self, plan: Plan, epoch: Epoch) -> Plan:
        if plan.outlook != Outlook.READY and not epoch.apart:
            return plan
        features, p = epoch.estimates.features, self.space.n_predictors
        known = dict(zip(plan.tuning["misjudged"].tolist(), plan.tuning["shifts"]))
        for chances in features.by_chain[:, :p] if epoch.apart else [features.mean[:p]]:
            x = self.space.typical(chances)
            for predictor in self._suspects(x, chances).tolist():
                if predictor not in known and (shift := self._shift(x, predictor)) is not None:
                    known[predictor] = shift
        if len(known) == len(plan.tuning["misjudged"]):
            return plan
        misjudged, names = np.array(list(known)), (self.space.names[i] for i in known)
        core = core_including(self.space, plan.tuning, misjudged)
        return plan.retuned(**core, misjudged=misjudged, shifts=np.array([*known.values()])).saying(
            "jumps",
            f"Added jumps that refit the model, as the surrogate misjudged {listing(names)}.",
        )

    def _suspects(self, x: Array, chances: Floats) -> Ints:
        """The widest first, and then the likeliest."""
        is_group = self.space.widths > 1
        is_suspect = is_group | (self.space.n_rows <= FEW_ROWS) & (
            (len(x) <= MOST_JUDGED) | (x > 0)
        )
        order = np.lexsort((-chances, -self.space.widths))
        return order[is_suspect[order]][:MOST_JUDGED]

    def _shift(self, x: Array, predictor: int) -> Floats | None:
        flipped = x.copy()
        flipped[predictor] ^= 1
        prior = self.space.prior.log_probability(flipped) - self.space.prior.log_probability(x)
        if prior == -np.inf:
            return None
        (before, logs), (after, new_logs) = self.fit(x), self.fit(flipped)
        error = after - before - (self._surrogate(flipped) - self._surrogate(x))
        if prior + after - before < -NEGLIGIBLE or abs(error) < LEAST_ERROR:
            return None
        return new_logs - logs if flipped[predictor] else logs - new_logs

    def _surrogate(self, x: Array) -> float:
        columns = self.space.columns_in(x)
        block, products = self.gram.block(columns, columns), self.gram.products[columns]
        explained = products @ np.linalg.solve(block, products)
        return 0.5 * (explained - np.linalg.slogdet(block)[1]) + self.constants[columns].sum()
