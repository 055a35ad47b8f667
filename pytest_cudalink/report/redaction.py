"""Keeping the values of environment variables out of files that get passed around."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from functools import lru_cache

TEXT_LIMIT = 2**16

# Shorter values, such as `1` or `true`, cannot be told from ordinary text.
_SHORTEST = 8
_SHORTEST_SENSITIVE = 3
_SENSITIVE_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|(^|_)(KEY|PASS|AUTH)($|_)", re.I)
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")


class Redactor:
    """Writes `$NAME` for each value. `sensitive` names the variables that a case reads.

    Other variables that name an existing path, such as HOME, stay: commands need their paths.
    """

    def __init__(self, variables: Mapping[str, str], sensitive: Iterable[str] = ()) -> None:
        pairs = (pair for pair in variables.items() if not pair[0].startswith("PYTEST_"))
        self._names, self._pattern = _spellings(frozenset(pairs), frozenset(sensitive))

    def __call__(self, text: str) -> str:
        """`text` fit to be stored: redacted, valid Unicode, and without its middle if long."""
        text = _COLOUR.sub("", text)
        if self._names:
            text = self._pattern.sub(lambda found: f"${self._names[found[0]]}", text)
        if len(text) > TEXT_LIMIT:
            half = TEXT_LIMIT // 2
            text = f"{text[:half]}\n[{len(text) - TEXT_LIMIT} characters left out]\n{text[-half:]}"
        return storable(text)


def storable(text: str) -> str:
    """JSON cannot hold the stand-ins for the bytes of a file name that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


@lru_cache(maxsize=16)
def _spellings(
    variables: frozenset[tuple[str, str]], sensitive: frozenset[str]
) -> tuple[dict[str, str], re.Pattern[str]]:
    names: dict[str, str] = {}
    for name, value in sorted(variables):
        if name in sensitive or _SENSITIVE_NAME.search(name):
            shortest = _SHORTEST_SENSITIVE
        elif os.path.isabs(value) and os.path.exists(value):
            continue
        else:
            shortest = _SHORTEST
        if len(value) >= shortest:
            quoted = [shlex.quote(f" {value}")[2:-1], repr(value)[1:-1]]
            lines = [line for line in value.splitlines() if len(line) >= _SHORTEST]
            names |= dict.fromkeys([value, *quoted, *lines], name)
    longest_first = sorted(names, key=len, reverse=True)
    return names, re.compile("|".join(map(re.escape, longest_first)))
