"""Ways through the impossible states of a plain-Python model, which could wall a chain in.

The user's code need not work on an impossible state. Where it fails, there is no way through.
"""

import math
from collections.abc import Hashable, Iterator
from contextlib import suppress

from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.errors import ModelError
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.models.user.plain_walk import PlainWalk
from dmcmc_cli.models.user.state_graph import Node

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


def beyond(walls: list[tuple[Node, Node]], most_calls: int) -> Iterator[Node]:
    """The possible states that tunnels reach, the nearest first. Each of `walls` is a state and an
    impossible neighbour of it, and the caller may add to them meanwhile."""
    depths: dict[Hashable, int] = {}
    for before, wall in walls:
        depth = depths.setdefault(wall.key, 1)
        if most_calls <= 0:
            return
        with suppress(ModelError):
            most_calls -= len(near := wall.neighbours.nodes)
            for other in near if before.key in wall.neighbours.places else ():
                if other.log_target > -math.inf:
                    if wall.key in other.neighbours.places:
                        yield other
                elif other.key not in depths and depth + 1 < LONGEST:
                    depths[other.key] = depth + 1
                    walls.append((wall, other))
