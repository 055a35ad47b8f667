"""Host ELF files."""

import io
from pathlib import Path
from typing import IO, Any, cast

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile

from pytest_cudalink.binary.damage import deferred, part, reading
from pytest_cudalink.binary.elf_symbols import unpack_symbols
from pytest_cudalink.binary.fatbin import FATBIN_SECTIONS, read_fatbins
from pytest_cudalink.binary.model import Binary, Fatbin, Kind, Symbol
from pytest_cudalink.errors import UnreadableFile

_DF_SYMBOLIC = 0x2
_DF_1_PIE = 0x08000000


class _ViewStream(io.RawIOBase):
    """A file over a memory view; BytesIO would copy a mapped library into private memory."""

    def __init__(self, view: memoryview) -> None:
        self._view = view
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, len(self._view))[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = bytes(self._view[self._position : None if size < 0 else self._position + size])
        self._position += len(data)
        return data


def read_elf(data: memoryview, path: Path, member: str | None, label: str) -> Binary:
    with reading(label, ELFError, ConstructError, AssertionError, AttributeError, TypeError):
        elf = ELFFile(cast("IO[bytes]", _ViewStream(data)))
        if elf.elfclass != 64 or not elf.little_endian:
            raise UnreadableFile(f"{label}: not a 64-bit little-endian file, as CUDA needs")
        part(data, elf["e_shoff"], elf.num_sections() * 64)
        sections = list(elf.iter_sections())
        tags: dict[str, list[Any]] = {}
        for section in sections:
            if isinstance(section, DynamicSection):
                for tag in section.iter_tags():
                    tags.setdefault(tag["d_tag"], []).append(tag)

        def content(section: Any) -> memoryview:
            return part(data, section["sh_offset"], section["sh_size"])

        def symbols(section_type: str) -> list[Symbol]:
            return [
                symbol
                for table in sections
                if table["sh_type"] == section_type
                for symbol in unpack_symbols(
                    content(table), bytes(content(sections[table["sh_link"]]))
                )
            ]

        def fatbins() -> list[Fatbin]:
            return [
                fatbin
                for section in sections
                if section.name in FATBIN_SECTIONS and section["sh_type"] != "SHT_NOBITS"
                for fatbin in read_fatbins(content(section), FATBIN_SECTIONS[section.name], label)
            ]

        def has_flag(name: str, flag: int) -> bool:
            return any(tag["d_val"] & flag for tag in tags.get(name, ()))

        kind: Kind
        if elf["e_type"] == "ET_REL":
            kind = "object"
        elif elf["e_type"] == "ET_EXEC" or has_flag("DT_FLAGS_1", _DF_1_PIE):
            kind = "executable"
        elif elf["e_type"] == "ET_DYN":
            kind = "shared"
        else:
            raise UnreadableFile(f"{label}: an ELF file, but no object, library or program")
        interpreters = [bytes(content(s)).rstrip(b"\0") for s in sections if s.name == ".interp"]
        return Binary(
            path,
            kind,
            "elf",
            member,
            sections=[section.name for section in sections if section.name],
            needed=[tag.needed for tag in tags.get("DT_NEEDED", ())],
            soname=next((tag.soname for tag in tags.get("DT_SONAME", ())), None),
            rpath=[d for tag in tags.get("DT_RPATH", ()) for d in tag.rpath.split(":")],
            runpath=[d for tag in tags.get("DT_RUNPATH", ()) for d in tag.runpath.split(":")],
            interpreter=interpreters[0].decode() if interpreters else None,
            symbolic="DT_SYMBOLIC" in tags or has_flag("DT_FLAGS", _DF_SYMBOLIC),
            read_symbols=deferred(label, lambda: symbols("SHT_SYMTAB")),
            read_dynamic_symbols=deferred(label, lambda: symbols("SHT_DYNSYM")),
            read_fatbins=deferred(label, fatbins),
        )
