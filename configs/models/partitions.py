"""Ways to write a total as a sum of whole numbers, favouring those with few parts."""

initial = (params["total"],)


def log_target(parts):
    return -0.5 * len(parts)


def neighbors(parts):
    """Move one unit from a part to another, or to a new one. Each move can be undone."""
    for giver in range(len(parts)):
        for taker in range(len(parts) + 1):
            new = [*parts, 0]
            new[giver] -= 1
            new[taker] += 1
            yield tuple(sorted(filter(None, new), reverse=True))


def observables(parts):
    return {"parts": len(parts), "largest": parts[0]}
