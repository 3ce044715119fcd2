"""The normal prior on the coefficients of an exponential family, on the design's scale.

A prior that the user gives is independent for each column. The default is for each *term*: over the
rows, what the term adds to its margins moves the linear predictor by the family's `usual_sd`. A
factor's levels all count equally in this, so that a rare one gets no wider a prior than the rest.
So no answer depends on a reference level, on a spline's basis, or on where an interacting variable
has its zero.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError, listing, suggestion
from dmcmc_cli.files.table import folded
from dmcmc_cli.inference.variational.posterior import Hyperparameter
from dmcmc_cli.limits import require_memory
from dmcmc_cli.models.regression.design import Design
from dmcmc_cli.models.regression.margins import covariances, gaps
from dmcmc_cli.models.regression.ridge import Ridge
from dmcmc_cli.models.regression.settings import GlmSettings

LEARNT_SD = Hyperparameter("prior_sd", median=0.5, log_sd=1.0)
_SOME = 100  # columns
_JITTER = 1e-12  # The margins of a term may be collinear with each other.


@dataclass(frozen=True)
class CoefficientPrior:
    """Its log density is -(Σ fixed (θ - mean)² + θᵀ shape θ / sd²) / 2, and a constant."""

    mean: Floats
    fixed: Floats  # precisions; 0 for the columns that are under the common `sd`
    shape: Ridge
    log_roots: Floats  # each column's part in half the log determinant, at an sd of 1
    sd: float

    def of_columns(self, columns: Ints) -> CoefficientPrior:
        """It is the prior of a model, provided that the model has each term's margins."""
        mean, fixed, logs = self.mean[columns], self.fixed[columns], self.log_roots[columns]
        return CoefficientPrior(mean, fixed, self.shape.of_columns(columns), logs, self.sd)

    def with_sd(self, sd: float) -> CoefficientPrior:
        return replace(self, sd=sd)

    @property
    def is_scaled(self) -> Array:
        return self.fixed == 0

    @cached_property
    def precision(self) -> Ridge:
        diagonal, places, ties = self.shape
        return Ridge(self.fixed + diagonal / self.sd**2, places, ties / self.sd**2)

    @cached_property
    def log_at_zero(self) -> Floats:
        """By column, without the factor 2π."""
        return self.log_scales - 0.5 * self.fixed * self.mean**2

    @cached_property
    def log_scales(self) -> Floats:
        return self.log_roots - self.is_scaled * math.log(self.sd)

    def at(self, thetas: Floats) -> tuple[Any, Floats]:
        """The log density and its gradient, along the last axis."""
        offsets, common = thetas - self.mean, self.shape.times(thetas) / self.sd**2
        squares = offsets**2 @ self.fixed + np.vecdot(thetas, common)
        constant = self.log_scales.sum() - 0.5 * len(self.mean) * math.log(2 * math.pi)
        return constant - 0.5 * squares, -offsets * self.fixed - common


def coefficient_prior(design: Design, settings: GlmSettings) -> CoefficientPrior:
    prior, d = settings.prior, len(design.scale)
    is_common = prior.sd == "auto" or _is_by_term(settings)
    usual = prior.sd if isinstance(prior.sd, float) else design.family.usual_sd
    mean, sd = np.full(d, prior.mean), np.full(d, np.inf if is_common else usual)
    if design.has_intercept_term:
        mean[0], sd[0] = 0.0, prior.intercept_sd
    for place, name in _named(design, settings).items():
        own = prior.coefficients[name]
        mean[place], sd[place] = own.mean * design.scale[place], own.sd * design.scale[place]
    is_scaled = np.isinf(sd)
    shape, log_roots = Ridge.of(is_scaled * 1.0), -np.log(np.where(is_scaled, 1.0, sd))
    if _is_by_term(settings):
        shape = _by_term(design, is_scaled, log_roots)
    common = LEARNT_SD.median if prior.sd == "auto" else usual
    return CoefficientPrior(mean, sd**-2.0, shape, log_roots, common)


def _is_by_term(settings: GlmSettings) -> bool:
    return settings.standardize and settings.prior.sd in (None, "auto") and not settings.prior.mean


def _named(design: Design, settings: GlmSettings) -> dict[int, str]:
    places, named = design.encoder.places, {}
    if settings.prior.coefficients:
        places = {folded(name): place for name, place in places.items()} | places
    for name in settings.prior.coefficients:
        if (place := places.get(name, places.get(folded(name)))) is None:
            raise InputError(
                f"target.prior.coefficients: there is no coefficient {name!r}. "
                f"{suggestion(name, design.encoder.variables)}"
            )
        named[place] = name
    return named


def _by_term(design: Design, is_scaled: Array, log_roots: Floats) -> Ridge:
    """RᵀR, where R takes the coefficients to independent standard normals. It sets `log_roots`.

    A term's columns are its margins' times some B, and a residual. Its own rows of R whiten that
    residual; and in its margins' rows, its coefficients count as B times as much of theirs.
    """
    encoder, gap = design.encoder, gaps(design.matrix)
    is_binary = is_scaled & (gap > 0)
    log_roots[is_binary] = np.log(gap[is_binary] / 2)  # which would be its sd, were it balanced
    diagonal = np.exp(2 * log_roots * is_scaled) * is_scaled
    terms = {*np.flatnonzero(encoder.widths > 1).tolist(), *encoder.margins}
    terms = terms.union(*encoder.margins.values())
    tied, places = encoder.columns_of(sorted(terms)), np.zeros(len(is_scaled), np.int64)
    require_memory(24.0 * len(tied) ** 2, "target: the prior on its levels", "Give `prior.sd`")
    places[tied] = np.arange(1, len(tied) + 1)
    root = np.zeros((len(tied) + 1,) * 2)
    for term in sorted(terms):
        own, given = encoder.columns_of([term]), encoder.columns_of(encoder.margins.get(term, ()))
        counts = _balanced(design, [term, *encoder.margins.get(term, ())], gap)
        gram = covariances(
            design.matrix, np.append(given, own), counts, centred=design.has_intercept
        )
        if counts is not design.response.counts:  # A level's share is known, and not estimated.
            gram *= 1 - 1 / counts.sum()
        k, at = len(given), places[own]
        levers = np.linalg.solve(gram[:k, :k] + _JITTER * np.eye(k), gram[:k, k:])
        root[:, at] = root[:, places[given]] @ levers
        residual = len(own) * (gram[k:, k:] - gram[k:, :k] @ levers)
        # Beside a level that has a prior of its own, each of the others is taken on its own too.
        is_whole = is_scaled[own].all()
        root[np.ix_(at, at)] = np.linalg.cholesky(residual).T if is_whole else np.eye(len(own))
    scaled = tied[is_scaled[tied]]
    log_roots[scaled] = np.log(root.diagonal()[places[scaled]])
    ties = np.zeros_like(root)
    for own in (encoder.columns_of([term]) for term in terms):
        rows = root[places[own[is_scaled[own]]]]
        used = np.flatnonzero(rows.any(axis=0))
        ties[np.ix_(used, used)] += rows[:, used].T @ rows[:, used]
    diagonal[tied] = ties.diagonal()[1:]
    np.fill_diagonal(ties, 0.0)
    return Ridge(diagonal, places, ties)


def _balanced(design: Design, terms: list[int], gap: Floats) -> Floats:
    """The rows' counts, were all the cells of these terms' factors and yes/no columns as full."""
    encoder, counts = design.encoder, design.response.counts
    cells = np.zeros(len(counts), np.int64)
    for term in terms:
        own = encoder.columns_of([term])
        if not encoder.terms[term].factors and gap[own].all():
            is_high = design.matrix[own] > design.matrix[own].min(axis=1, keepdims=True)
            levels = np.where(is_high.any(axis=0), 1 + is_high.argmax(axis=0), 0)
            cells = np.unique_inverse(cells * (len(own) + 1) + levels).inverse_indices
    totals = np.bincount(cells, counts)
    return counts * (totals.mean() / totals)[cells] if len(totals) > 1 else counts


def prior_in_words(design: Design, settings: GlmSettings) -> str:
    prior, unit = settings.prior, "one sd" if settings.standardize else "one unit"
    sd = "one sd for all" if prior.sd == "auto" else f"sd {prior.sd or design.family.usual_sd:g}"
    parts = [f"normal with mean {prior.mean:g} and {sd}, for a change of {unit}"]
    if _is_by_term(settings) and (design.encoder.margins or design.encoder.widths.max() > 1):
        parts[0] += ", or for the whole of a factor, a spline or an interaction"
    if _is_by_term(settings) and prior.sd is None and gaps(design.matrix[:_SOME]).any():
        parts.append(f"so sd {2 * design.family.usual_sd:g} for a yes against a no")
    if prior.sd == "auto":
        parts.append(f"that sd is learnt, from a prior that is {LEARNT_SD.in_words}")
    if design.has_intercept_term and not prior.names_intercept:
        parts.append(f"for the intercept, mean 0 and sd {prior.intercept_sd:g}")
    if own := [f"{name} {p.mean:g} ± {p.sd:g}" for name, p in prior.coefficients.items()]:
        parts.append(f"in the data's units, {listing(own)}")
    if dispersion := design.family.dispersion:
        parts.append(f"the {dispersion.name} is {dispersion.in_words}")
    return f"prior on coefficients: {'; '.join(parts)}"
