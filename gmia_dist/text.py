"""Users' text on a terminal."""


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that a terminal only shows it."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
