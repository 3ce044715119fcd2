"""The fine-mapping model: linear selection, from summary statistics."""

from collections.abc import Generator
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.inference.findings import Findings, Request
from dmcmc_cli.inference.model import Report
from dmcmc_cli.inference.observer import Estimates
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.models.regression.encoder import Encoder, Term
from dmcmc_cli.models.regression.fine_mapping.effects import Effects
from dmcmc_cli.models.regression.fine_mapping.locus import read_locus
from dmcmc_cli.models.regression.fine_mapping.noise import fit_noise, whitened
from dmcmc_cli.models.regression.fine_mapping.panel import worth
from dmcmc_cli.models.regression.fine_mapping.settings import FineMappingSettings
from dmcmc_cli.models.regression.g_prior import GPriorLaw
from dmcmc_cli.models.regression.selection import tables
from dmcmc_cli.models.regression.selection.coefficients import Coefficients
from dmcmc_cli.models.regression.selection.gram import MatrixGram
from dmcmc_cli.models.regression.selection.integrated import IntegratedCoefficients
from dmcmc_cli.models.regression.selection.model import Selection
from dmcmc_cli.models.regression.selection.space import Space
from dmcmc_cli.models.regression.settings import GPriorSettings, InclusionRule

MOST_CAUSAL, LEAST_G = 10, 16.0
# The LD does not fit if this share of the noise is unexplained, by so many nats; or less, if it is
# said to be the study's own.
MOST_SHARE, MOST_OWN_SHARE, CLEAR_NATS = 0.45, 0.02, 20.0
# Nor does it if so many signs were changed, or if it errs like a panel of so few people.
MOST_CHANGED, LEAST_WORTH = 10, 60
NOTABLE_SHARE = 0.001  # of the noise, from which the study's own LD gets a note
_SUSPECT_COLUMNS: dict[str, Any] = {"variable": "str", "z": float, "expected_z": float}
_SUSPECT_COLUMNS |= {"log_likelihood_ratio": float, "action": "str"}
OFTEN_FULL = 0.25  # the probability of the largest size allowed


class FineMapping(Selection):
    def __init__(self, settings: FineMappingSettings, neighborhood: NeighborhoodSettings) -> None:
        if settings.loci is not None:
            raise InputError("target.loci: this command takes one locus. Give `data` and `ld`.")
        self.settings, self.locus = settings, (locus := read_locus(settings))
        n, p, given = locus.n, len(locus.ld), locus.variants["z"].to_numpy()
        z = locus.signs * given * np.sqrt(n / (given**2 + n - 2))
        self.worth = 0.0  # in people, of a panel
        self.noise = noise = fit_noise(z, locus.ld, locus.panel)
        is_exact = locus.panel is None and noise.is_absent(n)
        products, gram, self.share = (
            (noise.z, locus.ld, 0.0) if is_exact else whitened(noise, locus.ld)
        )

        prior = _with_defaults(settings.prior, p, float(np.max(z**2)))
        encoder = Encoder(list(map(Term.number, locus.variants["variable"])))
        weights = locus.variants["weight"].to_numpy() if "weight" in locus.variants else None
        rows = 4 * (prior.max_size or 0)  # The search looks among half as many at once.
        space = Space(encoder, np.zeros(p, bool), prior, rows, n, neighborhood, weights)
        if is_exact and settings.prior.g is not None:  # It is then the very model of the raw data.
            law = GPriorLaw(prior.g, n, p, int(n) - 1)
            effects: Coefficients = IntegratedCoefficients(
                space, MatrixGram(gram, products / n**0.5), law
            )
        elif isinstance(prior.g, str):
            raise InputError(
                f"target.prior.g: {prior.g} needs the study's own LD, to every digit. Give a "
                "number, or leave it out."
            )
        else:
            gram = gram.copy() if is_exact else gram
            gram[np.diag_indices(p)] += 1 / prior.g
            if locus.panel:
                self.worth = worth(locus.panel, noise, locus.ld, products, gram)
                effects = Effects(space, gram, products, prior.g, -self.worth)
            else:
                effects = Effects(space, gram, products * (1 - 1 / n) ** 0.5, prior.g, n - 1)
        super().__init__(space, effects, [*locus.description, self._diagnosis])
        changed = [space.names[flip.variant] for flip in noise.flips if flip.is_changed]
        said = (
            f"Changed the sign of z, as the alleles seem flipped: {listing(changed)}. See suspects."
        )
        self.notes = [*locus.notes, *[said] * bool(changed), *(self._misfits() or self._cautions())]

    @property
    def _diagnosis(self) -> str:
        worth = f"the panel errs like one of {self.worth:,.0f} people; " if self.worth else ""
        return (
            f"fit of the LD: {self.share:.2g} of the z-scores' noise is unexplained; {worth}the "
            f"least eigenvalue seen is {self.noise.least_eigenvalue:.2g}; "
            f"suspect variants: {len(self.noise.flips)}"
        )

    @property
    def _is_clearly_inexact(self) -> bool:
        return self.noise.log_likelihoods.max() - self.noise.log_likelihoods[0] > CLEAR_NATS

    def _cautions(self) -> list[str]:
        said = (
            f"The LD is not exactly that of the z-scores: it leaves {self.share:.1%} of their "
            "noise unexplained. The sets allow for that, but the order within a set is less sure."
        )
        is_notable = self._is_clearly_inexact and self.share >= NOTABLE_SHARE
        return [said] if is_notable and not self.locus.panel else []

    def _misfits(self) -> list[str]:
        noise, panel, found = self.noise, self.locus.panel, []
        is_clear = self._is_clearly_inexact
        unexplained = f"it leaves {self.share:.0%} of their noise unexplained"
        remedy = "Check the `region`, the order of the variants, the alleles and the ancestry"
        if self.share > MOST_SHARE and (is_clear or self.share > 2 * noise.share):
            found.append(f"{unexplained}. {remedy}")
        elif panel and self.worth < min(LEAST_WORTH, panel / 2):
            found.append(f"it errs as much as a panel of {self.worth:.0f} people would. {remedy}")
        elif is_clear and not panel and min(self.share, noise.share) > MOST_OWN_SHARE:
            found.append(f"{unexplained}, as the study's own would not. Give its size as `panel`")
        if (count := sum(flip.is_changed for flip in noise.flips)) > MOST_CHANGED:
            found.append(f"{count} alleles seem flipped, so more may be. Align them with the LD's")
        return [f"The LD does not fit the z-scores: {misfit}." for misfit in found]

    def _search(self, request: Request) -> Generator[None, None, Findings]:
        """No length of run could mend a misfit, so with one the run is kept short."""
        findings = yield from super()._search(request)
        findings.doubt = " ".join(self._misfits())
        return findings

    def report(self, estimates: Estimates) -> Report:
        space, p = self.space, self.space.n_predictors
        sets = tables.credible_sets(space, MatrixGram(self.locus.ld, np.zeros(p)), estimates)
        inclusion = self.locus.variants.drop(columns=["n", "weight"], errors="ignore").assign(
            probability=tables.probabilities(space, estimates),
            mcse=estimates.features.mcse[:p],
            prior=space.prior.inclusion,
            set=self.locus.variants["variable"]
            .map(dict(zip(sets["variable"], sets["set"])))
            .astype("Int64"),
        )
        sizes, facts, doubts = tables.sizes(space, estimates), dict[str, Any](), self._misfits()
        if (
            self.settings.prior.max_size is None
            and p > MOST_CAUSAL
            and sizes["probability"].iloc[-1] > OFTEN_FULL
        ):
            doubts.append(
                f"The model is often full, at {MOST_CAUSAL} variants, as happens when the LD does "
                "not fit. If so many signals are real, raise prior.max_size."
            )
        if doubts:
            verdict = f"Do not rely on these estimates. {' '.join(doubts)}"
            facts = {"converged": False, "precision_asked": True, "verdict": verdict}
        made = {"inclusion": inclusion, "credible_sets": sets, "sizes": sizes}
        count = f"Credible sets: {sets['set'].nunique()}."
        return Report(made | {"suspects": self._suspects()}, "inclusion", lambda: facts, count)

    def _suspects(self) -> pd.DataFrame:
        """For the study's own alleles."""
        z, signs, actions = self.locus.variants["z"], self.locus.signs, ("kept", "sign changed")
        rows = [
            (self.space.names[i], z[i], signs[i] * expected, log_ratio, actions[bool(is_changed)])
            for i, expected, log_ratio, is_changed in self.noise.flips
        ]
        return pd.DataFrame(rows, columns=list(_SUSPECT_COLUMNS)).astype(_SUSPECT_COLUMNS)


def _with_defaults(prior: GPriorSettings, p: int, strongest: float) -> GPriorSettings:
    """g = n would expect effects far larger than a large study's are, and lose the real ones."""
    defaults = {"inclusion": InclusionRule(beta=[1, p]), "max_size": MOST_CAUSAL}
    defaults |= {"g": max(LEAST_G, strongest)}
    return prior.model_copy(update={k: v for k, v in defaults.items() if getattr(prior, k) is None})
