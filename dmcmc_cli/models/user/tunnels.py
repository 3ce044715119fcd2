"""Ways through the impossible states of a plain-Python model, which could wall a chain in.

The user's code need not work on an impossible state. Where it fails, there is no way through.
"""

import math
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.errors import ModelError
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.models.user.plain_walk import PlainWalk
from dmcmc_cli.models.user.state_graph import Node, StateGraph

LONGEST = 3  # moves of a tunnel
TRIES = 8  # at a time


class Tunnels(Kernel):
    """A random walk that goes on until it meets a possible state, which is then proposed."""

    def is_reversible(self) -> bool:
        return True

    def step(self, walk: PlainWalk, rng: Variates) -> bool:
        moved = False
        for _ in range(TRIES):
            with suppress(ModelError):
                moved |= self.dig(walk, rng)
        return moved

    def dig(self, walk: PlainWalk, rng: Variates) -> bool:
        node, log_hastings = walk.cursor.node, 0.0
        for length in range(1, LONGEST + 1):
            if (move := node.neighbours.draw(rng)) < 0:
                return False
            other = node.neighbours.nodes[move]
            if length == 1 and other.log_target > -math.inf:  # That is the sampler's business.
                return False
            log_hastings, node = log_hastings + node.log_hastings(move), other
            if node.log_target > -math.inf:
                gain = walk.now.beta * (node.log_target - walk.now.log_target)
                if accepted := rng.accepts(gain + log_hastings):
                    walk.go_to(node)
                return accepted
        return False


def outwards(start: Node, graph: StateGraph, longest: int = LONGEST) -> Iterator[Node]:
    """Each state that moves and tunnels come to, with the impossible ones on the way.

    A state's depth is the fewest moves to it from a possible one. The shallowest are taken first,
    and an impossible state is taken again whenever a shorter way to it turns up.
    """
    depths: dict[Hashable, int] = {start.key: 0}
    queues: list[deque[tuple[Hashable, Any]]] = [deque() for _ in range(longest)]

    def offer_neighbours(node: Node, depth: int) -> Iterator[Node]:
        for other in node.neighbours.nodes:
            new = 0 if other.log_target > -math.inf else depth + 1
            if new >= depths.get(other.key, longest):
                continue
            if new == 0 and depth > 0 and node.key not in other.neighbours.places:
                continue
            depths[other.key] = new
            queues[new].append((node.key, other.state))
            if new == 0:
                yield other

    yield start
    queues[0].append((None, start.state))
    while any(queues):
        depth = next(depth for depth, queue in enumerate(queues) if queue)
        before, state = queues[depth].popleft()
        node = graph.node(state)
        if depth == 0:
            yield from offer_neighbours(node, 0)
        elif depths.get(node.key) == depth:
            yield node
            with suppress(ModelError):
                if before in node.neighbours.places:
                    yield from offer_neighbours(node, depth)
                else:  # A tunnel must be open both ways, so this one waits for another offer.
                    del depths[node.key]
