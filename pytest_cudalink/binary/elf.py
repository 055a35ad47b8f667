"""Host ELF files."""

import dataclasses
import struct
from collections.abc import Iterator
from pathlib import Path

from pytest_cudalink.binary import elf_sections, gcc_lto
from pytest_cudalink.binary.damage import ForeignFile, deferred
from pytest_cudalink.binary.elf_symbols import source_names, symbol_tables, unpack_symbols
from pytest_cudalink.binary.fatbin import FATBIN_SECTIONS, read_fatbins
from pytest_cudalink.binary.model import Binary, Fatbin, Kind, Symbol

_IDENTITY = struct.Struct("<4x2s10xHH")  # word size and byte order, type, machine
_64_BIT_LITTLE_ENDIAN = b"\2\1"
_KINDS: dict[int, Kind] = {1: "object", 2: "executable", 3: "shared"}


def read_elf(data: memoryview, path: Path, member: str | None, label: str) -> Binary:
    layout, elf_type, machine = _IDENTITY.unpack_from(data)
    if layout != _64_BIT_LITTLE_ENDIAN:
        raise ForeignFile(f"{label}: not a 64-bit little-endian file, as CUDA needs")
    if elf_type not in _KINDS:
        raise ForeignFile(f"{label}: an ELF file, but no object, library or program")
    sections = elf_sections.read_sections(data)
    names = elf_sections.section_names(data, sections)

    def tables(section_type: int) -> Iterator[tuple[memoryview, bytes]]:
        return symbol_tables(data, sections, section_type)

    def symbols(section_type: int) -> list[Symbol]:
        return [symbol for table in tables(section_type) for symbol in unpack_symbols(*table)]

    def static_symbols() -> list[Symbol]:
        found = symbols(elf_sections.SYMTAB)
        if not any(symbol.name == gcc_lto.MARKER for symbol in found[:3]):
            return found
        return [
            symbol
            for name, section in zip(names, sections, strict=True)
            if name.startswith(gcc_lto.SECTION_PREFIX)
            for symbol in gcc_lto.lto_symbols(section.content(data))
        ]

    def sources() -> list[str]:
        return [name for table in tables(elf_sections.SYMTAB) for name in source_names(*table)]

    def fatbins() -> list[Fatbin]:
        return [
            fatbin
            for name, section in zip(names, sections, strict=True)
            if name in FATBIN_SECTIONS
            for fatbin in read_fatbins(section.content(data), FATBIN_SECTIONS[name], label)
        ]

    binary = Binary(
        path,
        _KINDS[elf_type],
        "elf",
        member,
        sections=[name for name in names if name],
        machine=machine,
        data=data,
        read_symbols=deferred(label, static_symbols),
        read_dynamic_symbols=deferred(label, lambda: symbols(elf_sections.DYNSYM)),
        read_sources=deferred(label, sources),
        read_fatbins=deferred(label, fatbins),
    )
    types = [section.type for section in sections]
    if elf_sections.DYNAMIC not in types:
        return binary

    from pytest_cudalink.binary.elf_dynamic import read_dynamic  # objects need no pyelftools

    dynamic = read_dynamic(data, types.index(elf_sections.DYNAMIC), label)
    interpreter = sections[names.index(".interp")].content(data) if ".interp" in names else b""
    return dataclasses.replace(
        binary,
        kind="executable" if dynamic.position_independent_executable else binary.kind,
        needed=dynamic.needed,
        soname=dynamic.soname,
        rpath=dynamic.rpath,
        runpath=dynamic.runpath,
        symbolic=dynamic.symbolic,
        interpreter=bytes(interpreter).rstrip(b"\0").decode() or None,
    )
