"""Failures that a user can act on. They are shown as a message, with no traceback."""

from collections.abc import Iterable

NO_GPU = "no GPU: "
"""Starts the reason of every skipped kernel run."""


class CudalinkError(Exception):
    """A mistake in the input, or a machine that cannot do what was asked."""


class UnreadableFile(CudalinkError):
    """A file that is missing, damaged, foreign or past a limit."""


class MachineFault(CudalinkError):
    """The machine got in the way, so there is no verdict on the recipe."""


class Unmet(CudalinkError):
    """Something that a target needs is absent; `installable` if a program or library."""

    def __init__(self, reason: str, *, installable: bool = False) -> None:
        super().__init__(reason)
        self.installable = installable


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown `word`: the nearest known one, or all of them."""
    import difflib

    choices = sorted(known)
    if nearest := difflib.get_close_matches(word, choices, n=1):
        return f"; did you mean `{nearest[0]}`?"
    return f"; expected one of: {', '.join(choices)}" if choices else ""
