"""What was observed of a network, and what its zeros then rule out."""

from typing import Any

import numpy as np

from dmcmc_cli.arrays import Ints
from dmcmc_cli.errors import InputError, listing, suggestion
from dmcmc_cli.files.network import Network
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.spellings import find_level
from dmcmc_cli.files.uai import read_evidence


def bounds_under(network: Network, evidence: Any) -> tuple[Ints, Ints]:
    """The lowest and highest value of each variable. `evidence` is a mapping, or a UAI file."""
    low, high = np.zeros(len(network.sizes), np.int64), np.array(network.sizes) - 1
    if isinstance(evidence, Source):
        if network.states:
            raise InputError("target.evidence: give a BIF file's by name, as in {Smoker: yes}.")
        evidence = {str(name): str(value) for name, value in read_evidence(evidence).items()}
    observed = numbered(network, evidence or {}, "target.evidence")
    low[list(observed)] = high[list(observed)] = list(observed.values())
    return low, high


def numbered(network: Network, values: dict[str, str], key: str) -> dict[int, int]:
    places, found = {name: i for i, name in enumerate(network.names)}, {}
    for name, value in values.items():
        if (
            variable := places.get(name, places.get(find_level(name, network.names) or ""))
        ) is None:
            raise InputError(
                f"{key}: the network has no variable {name}. {suggestion(name, network.names)}"
            )
        size = network.sizes[variable]
        states = network.states[variable] if network.states else list(map(str, range(size)))
        if (state := find_level(value, states)) is None:
            raise InputError(
                f"{key}: the network has no variable {name} with a value {value}. Choose from: "
                f"{listing(states, 20)}."
            )
        if variable in found:
            raise InputError(f"{key}: {network.names[variable]} is given twice. Keep one.")
        found[variable] = states.index(state)
    return found


def refuse_contradiction(network: Network, low: Ints, high: Ints) -> None:
    """Strike out each value that some factor gives no weight, until none is left to strike.

    This is arc consistency. It names the place of a contradiction, but cannot find every one.
    """
    values = [np.arange(a, b + 1) for a, b in zip(low, high)]
    waiting = {f for f, table in enumerate(network.tables) if not table.all()}
    uses: list[set[int]] = [set() for _ in values]
    for f in waiting:
        for variable in network.scopes[f]:
            uses[variable].add(f)
    while waiting:
        scope = network.scopes[f := waiting.pop()]
        allowed = network.tables[f][np.ix_(*(values[variable] for variable in scope))] > 0
        if not allowed.any():
            names = listing(network.names[variable] for variable in scope)
            raise InputError(
                f"target.evidence: it is impossible. With the network's zeros, it leaves {names} "
                "no values with a probability above 0. Check them."
            )
        for axis, variable in enumerate(scope):
            kept = np.moveaxis(allowed, axis, 0).reshape(allowed.shape[axis], -1).any(axis=1)
            if not kept.all():
                values[variable] = values[variable][kept]
                waiting |= uses[variable] - {f}
