"""The tables and the facts that linkage and de-duplication share."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import listing
from dmcmc_cli.inference.observer import Estimates
from dmcmc_cli.models.linkage.agreement import bounded_rates
from dmcmc_cli.models.linkage.candidates import Candidates
from dmcmc_cli.models.linkage.evidence import Compared
from dmcmc_cli.models.linkage.records import Records

LEAST_LISTED, LEAST_DOUBT = 0.01, 0.05
LINKED = 0.5 + 1e-12
IMPUTATIONS = 20
NOTABLY = 1.1  # times larger
NOTABLE_WEIGHT, NOTABLE_LOSS = 0.8, 1.5  # of a field, and of links, from which a note is due


class Links(NamedTuple):
    first: Ints
    second: Ints
    chances: Floats
    errors: Floats


def description(records: Records, found: Candidates) -> list[str]:
    return [
        *records.description,
        f"{len(found.pairs.first):,} candidate pairs, of {records.n_pairs:,}",
    ]


def notes(records: Records, found: Candidates) -> list[str]:
    weights = zip(records.fields, found.evidence.weights)
    lowered = ", ".join(
        f"{field.name} {weight:.2f}" for field, weight in weights if weight < NOTABLE_WEIGHT
    )
    said = f"Some fields overlap others, so their evidence has a weight under 1: {lowered}."
    names = [field.name for field in records.fields]
    couples = listing(f"{names[f]} and {names[g]}" for f, g in found.evidence.look_alikes.couples)
    apart = (
        f"Many pairs agree on much, yet differ wholly in {couples}, as in a household or a town. "
        "They were kept apart. If those fields say nothing of identity, leave them out."
    )
    return [*records.notes, *[said] * bool(lowered), *[apart] * bool(couples)]


def imputed(estimates: Estimates) -> Array:
    """Snapshots from all through the run."""
    spaced = np.linspace(0, len(estimates.snapshots) - 1, IMPUTATIONS)
    return estimates.snapshots[spaced.round().astype(int)]


def pair_tables(
    records: Records, found: Candidates, estimates: Estimates, *further: Links
) -> dict[str, Any]:
    pairs = found.pairs
    chances = estimates.features.mean[: len(pairs.first)].clip(0, 1)
    listed = np.flatnonzero(chances >= LEAST_LISTED)
    errors = np.hypot(estimates.features.mcse[listed], found.errors(chances, listed))
    own = Links(pairs.first[listed], pairs.second[listed], chances[listed], errors)
    first, second, probability, mcse = map(np.concatenate, zip(own, *further))
    rows = np.lexsort((second, first))
    rows = rows[probability[rows] >= LEAST_LISTED]
    links = _pairs(records, first[rows], second[rows], probability[rows])
    links = links.assign(mcse=mcse[rows], linked=probability[rows] > LINKED)
    review = partial(_review, records, found, Links(first, second, probability, mcse))
    made = {"links": links, "weights": _weights(found, chances), "review": review}
    return made | ({"exchanged": _exchanged(records)} if records.exchanges else {})


def remark(links: pd.DataFrame, estimates: Estimates) -> str:
    """The verdict's error is that of sampling the candidate pairs. Some links have more."""
    n_doubtful = links["probability"].between(LEAST_DOUBT, 1 - LEAST_DOUBT).sum()
    said = f"Pairs linked: {links['linked'].sum():,}, and in doubt: {n_doubtful:,}."
    rough = links["mcse"][links["mcse"] > NOTABLY * estimates.features.mcse.max()]
    if rough.max() > LEAST_LISTED:
        said += (
            f" Pruning leaves a clearly larger error in {len(rough):,} of the pairs, of up to "
            f"{rough.max():.2g}. See mcse in links."
        )
    return said


def facts(records: Records, found: Candidates) -> dict[str, Any]:
    kept = len(found.pairs.first)
    said = f"The pairs that were not sampled may hold about {found.n_lost:,.0f} more links."
    return {
        "candidate_pairs": kept,
        "pruned_pairs": records.n_pairs - kept,
        "pruned_links_bound": found.n_lost,
        "notes": [said] * (found.n_lost >= NOTABLE_LOSS),
    }


def _pairs(records: Records, first: Ints, second: Ints, chances: Floats) -> pd.DataFrame:
    return pd.DataFrame(
        {"left": records.ids[first], "right": records.ids[second], "probability": chances}
    )


def _weights(found: Candidates, chances: Floats) -> pd.DataFrame:
    """`log_ratio` is for values of the usual rarity."""
    evidence, pairs, tables = found.evidence, found.pairs, []
    for f, counts in enumerate(evidence.level_counts(pairs, chances)):
        field, weight = evidence.fields[f], evidence.weights[f]
        links = field.prior + weight * counts
        links = bounded_rates(links) if evidence.is_learnt else evidence.rates[f]
        others = evidence.coincidences[f].stranger_rates(*pairs[:2], pairs.levels[f], chances)
        columns = {"field": field.name, "level": list(field.comparison.levels), "links": counts}
        columns |= {"among_links": links, "among_others": others, "field_weight": weight}
        tables.append(pd.DataFrame(columns | {"log_ratio": weight * np.log(links / others)}))
    return pd.concat(tables, ignore_index=True)


def _exchanged(records: Records) -> pd.DataFrame:
    files = np.repeat(["left", "right"] if len(records.sizes) == 2 else ["data"], records.sizes)
    return pd.concat(
        (
            pd.DataFrame({"file": files[own], "record": records.ids[own], "one": a, "other": b})
            for a, b, own in records.exchanges
        ),
        ignore_index=True,
    )


def _review(records: Records, found: Candidates, links: Links) -> pd.DataFrame:
    """The most doubtful first, with each name in the field where it was compared."""
    doubts, evidence = np.minimum(links.chances, 1 - links.chances), found.evidence
    which = np.argsort(-doubts, kind="stable")[: (doubts >= LEAST_DOUBT).sum()]
    pairs = Compared.of(evidence.fields, links.first[which], links.second[which])
    table = _pairs(records, pairs.first, pairs.second, links.chances[which])
    numbers = {field.name: f for f, field in enumerate(records.fields)}
    texts = {
        name: np.concatenate([column.texts() for column in columns])
        for name, columns in records.columns.items()
    }
    for a, b, own in records.exchanges:
        texts[a][own], texts[b][own] = texts[b][own], texts[a][own]
    for name in texts:
        for side, end in zip(("left", "right"), pairs):
            table[f"{name}_{side}"] = pd.array(texts[name][end], "str")
        if (f := numbers.get(name)) is not None:
            table[f"{name}_log_ratio"] = evidence.weights[f] * evidence.score(f, pairs)
    return table
