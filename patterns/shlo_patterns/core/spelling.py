"""Suggests the valid name that a wrong one was meant to be."""

from collections.abc import Iterable


def nearest(name: str, valid: Iterable[str]) -> str:
    """The end of an error message that names the closest valid name, or nothing if none is close."""
    import difflib

    close = difflib.get_close_matches(name, list(valid), n=1, cutoff=0.6)
    return f"; did you mean {close[0]!r}?" if close else ""
