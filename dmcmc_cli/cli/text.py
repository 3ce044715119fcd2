"""Text that is safe to send to a terminal."""


def printable(text: object) -> str:
    """Users' text, with anything that would steer a terminal spelt out."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))
