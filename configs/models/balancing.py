def g(t):
    """Balanced: g(t) = t * g(1 / t)."""
    return t / (1 + t**2) ** 0.5
