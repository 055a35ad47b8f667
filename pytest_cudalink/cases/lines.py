"""The line of each key in a TOML text, which tomllib does not keep."""

import re
from functools import cached_property

_KEY_PART = r"""[\w-]+|"[^"]*"|'[^']*'"""
_KEY = rf"(?:{_KEY_PART})(?:\s*\.\s*(?:{_KEY_PART}))*"
_STATEMENT = re.compile(rf"\s*(?:\[\s*(?P<table>{_KEY})\s*\]\s*(?:#|$)|(?P<key>{_KEY})\s*=)")


class KeyLines:
    def __init__(self, text: str) -> None:
        self._text = text

    def of(self, *key: str) -> int:
        """The line, from 1, of the key or else of the nearest table around it."""
        prefixes = (key[:length] for length in range(len(key), 0, -1))
        return next((self._lines[prefix] for prefix in prefixes if prefix in self._lines), 1)

    @cached_property
    def _lines(self) -> dict[tuple[str, ...], int]:
        lines: dict[tuple[str, ...], int] = {}
        table: tuple[str, ...] = ()
        for number, line in enumerate(self._text.split("\n"), start=1):
            if found := _STATEMENT.match(line):
                parts = re.findall(_KEY_PART, found["table"] or found["key"])
                key = tuple(part.strip("\"'") for part in parts)
                if found["table"]:
                    table, key = key, ()
                for length in range(len(table + key)):
                    lines.setdefault((table + key)[: length + 1], number)
        return lines
