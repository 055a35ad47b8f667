"""ELF symbol tables, unpacked in bulk.

pyelftools builds an object for each entry, which is 40 times slower, and drops the bit of
`st_other` that marks a kernel.
"""

import struct
from collections.abc import Iterator

from pytest_cudalink.binary.elf_sections import Section, string_at
from pytest_cudalink.binary.model import Binding, Symbol, SymbolKind

ENTRY = struct.Struct("<IBBHQQ")
_BINDINGS: dict[int, Binding] = {0: "local", 2: "weak", 10: "weak"}  # 10: STB_GNU_UNIQUE
_KINDS: dict[int, SymbolKind] = {
    1: "variable",
    2: "function",
    5: "variable",  # common
    6: "variable",  # thread-local
    10: "function",  # indirect
    13: "variable",  # in a relocatable cubin
}
_FILE = 4
_SECTION_OR_FILE = (3, _FILE)
_INTERNAL_OR_HIDDEN = (1, 2)
_CUDA_KERNEL = 0x10
_CUDA_SHARED_MEMORY = 0x40


def symbol_tables(
    data: memoryview, sections: list[Section], section_type: int
) -> Iterator[tuple[memoryview, bytes]]:
    """The entries and the strings of the table of that type, if there is one."""
    for section in sections:
        if section.type == section_type:
            yield section.content(data), bytes(sections[section.link].content(data))
            return


def source_names(table: memoryview, strings: bytes) -> list[str]:
    entries = ENTRY.iter_unpack(table)
    return [string_at(strings, name) for name, info, *_ in entries if name and info == _FILE]


def unpack_symbols(table: memoryview, strings: bytes, *, device: bool = False) -> list[Symbol]:
    """The named entries of a 64-bit little-endian table, without their version suffixes."""
    symbols = []
    for offset, info, other, section, _, size in ENTRY.iter_unpack(table):
        if not offset or info & 0xF in _SECTION_OR_FILE:
            continue
        name = string_at(strings, offset)
        kind = _KINDS.get(info & 0xF, "other")
        if device:
            dynamic_shared_memory = not section and other & 0xE0 == _CUDA_SHARED_MEMORY
            if dynamic_shared_memory or name.startswith((".", "$")):
                continue
            if other & _CUDA_KERNEL:
                kind = "kernel"
        symbols.append(
            Symbol(
                name.partition("@")[0],
                section != 0,
                _BINDINGS.get(info >> 4, "global"),
                other & 3 in _INTERNAL_OR_HIDDEN,
                kind,
                size,
            )
        )
    return symbols
