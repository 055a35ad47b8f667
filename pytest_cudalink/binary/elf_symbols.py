"""ELF symbol tables, unpacked in bulk.

pyelftools builds an object for each entry, which is 40 times slower, and drops the bit of
`st_other` that marks a kernel.
"""

import struct

from pytest_cudalink.binary.model import Binding, Symbol, SymbolKind

_ENTRY = struct.Struct("<IBBHQQ")
_BINDINGS: dict[int, Binding] = {0: "local", 2: "weak", 10: "weak"}  # 10: STB_GNU_UNIQUE
_KINDS: dict[int, SymbolKind] = {
    1: "variable",
    2: "function",
    5: "variable",  # common
    6: "variable",  # thread-local
    10: "function",  # indirect
    13: "variable",  # in a relocatable cubin
}
_SECTION_OR_FILE = (3, 4)
_INTERNAL_OR_HIDDEN = (1, 2)
_CUDA_KERNEL = 0x10
_CUDA_SHARED_MEMORY = 0x40


def unpack_symbols(table: memoryview, strings: bytes, *, device: bool = False) -> list[Symbol]:
    """The named entries of a 64-bit little-endian table, without their version suffixes."""
    symbols = []
    for offset, info, other, section, _, size in _ENTRY.iter_unpack(table):
        if not offset or info & 0xF in _SECTION_OR_FILE:
            continue
        name = strings[offset : strings.index(0, offset)].decode(errors="backslashreplace")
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
