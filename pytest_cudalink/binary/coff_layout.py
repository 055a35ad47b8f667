"""The tables that COFF objects and PE images share, from Microsoft's "PE Format"."""

import base64
import struct
from collections.abc import Iterator
from typing import NamedTuple

from pytest_cudalink.binary.damage import part
from pytest_cudalink.binary.elf_sections import string_at
from pytest_cudalink.binary.model import Binding, Symbol, SymbolKind

EXECUTABLE = 0x20000000

_HEADER = struct.Struct("<HH4xIIHH")
_BIG_HEADER = struct.Struct("<6xH36xIII")  # /bigobj: machine, sections, symbol table, symbols
_SECTION = struct.Struct("<8sIIII12xI")
_SYMBOL = struct.Struct("<8sIHHBB")
_BIG_SYMBOL = struct.Struct("<8sIIHBB")
_COMDAT_SELECTION = struct.Struct("<14xB")
_NO_DUPLICATES = 1
_COMDAT = 0x1000
_EXTERNAL, _STATIC, _FILE, _WEAK_EXTERNAL = 2, 3, 103, 105


class Section(NamedTuple):
    name: str
    virtual_size: int
    address: int
    size: int
    offset: int
    flags: int

    def content(self, data: memoryview) -> memoryview:
        """Without the padding of an image, which rounds each section up."""
        stored = part(data, self.offset, self.size if self.offset else 0)
        return stored[: self.virtual_size] if self.address and self.virtual_size else stored


class _Entry(NamedTuple):
    name: bytes
    value: int
    section: int
    type: int
    storage: int
    extra: bytes


class Layout:
    """The file header at `start`, and the section, symbol and string tables that it leads to."""

    def __init__(self, data: memoryview, start: int = 0, *, big: bool = False) -> None:
        if big:
            self.machine, count, table, symbols = _BIG_HEADER.unpack_from(data)
            self.flags, self.optional_header = 0, data[:0]
            end = _BIG_HEADER.size
        else:
            header = _HEADER.unpack_from(data, start)
            self.machine, count, table, symbols, optional_size, self.flags = header
            self.optional_header = part(data, start + _HEADER.size, optional_size)
            end = start + _HEADER.size + optional_size
        self._entry = _BIG_SYMBOL if big else _SYMBOL
        self._symbols = part(data, table, symbols * self._entry.size if table else 0)
        strings = table + len(self._symbols)
        size = struct.unpack_from("<I", data, strings)[0] if table else 0
        self._strings = bytes(part(data, strings, size))
        self.sections = [
            Section(self._section_name(name), *rest)
            for name, *rest in _SECTION.iter_unpack(part(data, end, count * _SECTION.size))
        ]
        for section in self.sections:
            section.content(data)  # a file that was cut short says so at once

    def symbols(self) -> list[Symbol]:
        entries = dict(self._entries())
        folded = {
            entry.section
            for entry in entries.values()
            if _names_a_section(entry)
            and self.sections[entry.section - 1].flags & _COMDAT
            and _COMDAT_SELECTION.unpack_from(entry.extra)[0] != _NO_DUPLICATES
        }
        symbols = []
        for entry in entries.values():
            binding: Binding = "global"
            target = entry
            if entry.storage == _WEAK_EXTERNAL:  # stands for another symbol, unless it is defined
                binding, target = "weak", entries[struct.unpack_from("<I", entry.extra)[0]]
            elif entry.storage == _STATIC and not _names_a_section(entry):
                binding = "local"
            elif entry.storage != _EXTERNAL:
                continue
            elif entry.section in folded or (not entry.section and entry.value):  # or common
                binding = "weak"
            name = self._symbol_name(entry.name)
            if not name.startswith(("@", "$", ".")):  # the assembler's own
                kind = self._kind(target)  # an optional reference stands for the absolute zero
                defined = bool(kind != "other" or target.value or entry.section)
                symbols.append(Symbol(name, defined, binding, kind=kind))
        return symbols

    def sources(self) -> list[str]:
        names = (entry.extra for _, entry in self._entries() if entry.storage == _FILE)
        return [_text(name).replace("\\", "/").rpartition("/")[2] for name in names]

    def _entries(self) -> Iterator[tuple[int, _Entry]]:
        size, index = self._entry.size, 0
        while index * size < len(self._symbols):
            name, value, section, kind, storage, extras = self._entry.unpack_from(
                self._symbols, index * size
            )
            extra = bytes(part(self._symbols, (index + 1) * size, extras * size))
            yield index, _Entry(name, value, section, kind, storage, extra)
            index += 1 + extras

    def _kind(self, entry: _Entry) -> SymbolKind:
        if 0 < entry.section <= len(self.sections):
            return "function" if self.sections[entry.section - 1].flags & EXECUTABLE else "variable"
        return "other"

    def _section_name(self, field: bytes) -> str:
        name = _text(field)
        if name.startswith("//"):
            return string_at(self._strings, int.from_bytes(base64.b64decode(f"AA{name[2:]}")))
        return string_at(self._strings, int(name[1:])) if name.startswith("/") else name

    def _symbol_name(self, field: bytes) -> str:
        inline, offset = struct.unpack("<II", field)
        return _text(field) if inline else string_at(self._strings, offset)


def _names_a_section(entry: _Entry) -> bool:
    return entry.storage == _STATIC and bool(entry.extra) and not (entry.type or entry.value)


def _text(field: bytes) -> str:
    return string_at(field + b"\0", 0)
