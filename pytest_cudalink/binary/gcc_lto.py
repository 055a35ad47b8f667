"""The symbols of an object that GCC compiled with -flto, whose ELF table is all but empty."""

import re

from pytest_cudalink.binary.model import Binding, Symbol

SECTION_PREFIX = ".gnu.lto_.symtab"
MARKER = "__gnu_lto_slim"

# name, COMDAT group, kind, visibility, size, slot
_ENTRY = re.compile(rb"([^\0]+)\0[^\0]*\0([\0-\4])([\0-\3]).{12}", re.DOTALL)
_KINDS: tuple[tuple[bool, Binding], ...] = (
    (True, "global"),
    (True, "weak"),
    (False, "global"),
    (False, "weak"),
    (True, "weak"),  # common
)


def lto_symbols(table: memoryview) -> list[Symbol]:
    symbols = []
    offset = 0
    while entry := _ENTRY.match(table, offset):
        name = entry[1].decode(errors="backslashreplace")
        symbols.append(Symbol(name, *_KINDS[entry[2][0]], hidden=entry[3][0] > 1))
        offset = entry.end()
    return symbols
