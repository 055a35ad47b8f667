"""The symbols and architectures of device code."""

import re
import struct
from collections.abc import Iterable, Sequence

from pytest_cudalink.binary.damage import part, reading
from pytest_cudalink.binary.elf_symbols import unpack_symbols
from pytest_cudalink.binary.model import (
    Binary,
    Binding,
    Fatbin,
    Image,
    ImageKind,
    Symbol,
    SymbolKind,
)

_SECTION_TABLE = struct.Struct("<40xQ12xH")  # from the ELF header: offset, count
_SECTION = struct.Struct("<4xI16xQQI20x")  # type, offset, size, link
_SHT_SYMTAB = 2
_PTX_DECLARATION = re.compile(
    rb"""^(?:\.(?P<linkage>visible|extern|weak|common)\s+)?
    (?: \.(?P<code>entry|func)\s+ (?:\.attribute\(.*?\)\)\s*)? (?:\([^()]*\)\s*)?
      | \.(?:global|const)\s+ (?:\.attribute\([^()]*\)\s*)? (?:\.align\s+\d+\s+)? (?:\.\w+\s+)+
    ) (?P<name>[A-Za-z_][\w$]*)""",
    re.MULTILINE | re.VERBOSE,
)
_PTX_BINDINGS: dict[bytes | None, Binding] = {None: "local", b"weak": "weak", b"common": "weak"}
_PTX_KINDS: dict[bytes | None, SymbolKind] = {b"entry": "kernel", b"func": "function"}


def effective_fatbins(binary: Binary) -> Sequence[Fatbin]:
    """The code that counts. A linked file keeps the inputs of its device link: they do not."""
    if binary.linked and not binary.awaiting_device_link:
        return [f for f in binary.fatbins if not any(image.relocatable for image in f)]
    return binary.fatbins


def architectures(binary: Binary, kind: ImageKind) -> list[str]:
    """Sorted, as `sm_80`. PTX counts wherever it lies, since the driver can relink from it."""
    fatbins = binary.fatbins if kind == "ptx" else effective_fatbins(binary)
    found = {image.arch for fatbin in fatbins for image in fatbin if image.kind == kind}
    return sorted(found, key=lambda arch: (int(arch[3:].rstrip("af")), arch))


def device_symbols(binary: Binary, arch: str | None = None) -> list[Symbol]:
    """The distinct device symbols, for one architecture or all: from cubins, else from PTX."""
    found: dict[Symbol, None] = {}
    with reading(binary.label):
        for fatbin in effective_fatbins(binary):
            images = [image for image in fatbin if arch in (None, image.arch)]
            for image in [i for i in images if i.kind == "sass"] or images:
                found.update(dict.fromkeys(image_symbols(image)))
    return list(found)


def image_symbols(image: Image) -> Iterable[Symbol]:
    code = None if image.kind == "lto" else image.unpack()
    if code is None:
        return ()
    return _cubin_symbols(memoryview(code)) if image.kind == "sass" else _ptx_symbols(code)


def _cubin_symbols(cubin: memoryview) -> list[Symbol]:
    table_offset, count = _SECTION_TABLE.unpack_from(cubin)
    if table_offset and not count:  # past 65,279 sections, the first one holds the count
        count = _SECTION.unpack_from(cubin, table_offset)[2]
    sections = list(_SECTION.iter_unpack(part(cubin, table_offset, count * _SECTION.size)))
    for section_type, offset, size, link in sections:
        if section_type == _SHT_SYMTAB:
            strings = bytes(part(cubin, *sections[link][1:3]))
            return unpack_symbols(part(cubin, offset, size), strings, device=True)
    return []


def _ptx_symbols(ptx: bytes) -> list[Symbol]:
    return [
        Symbol(
            found["name"].decode(),
            defined=found["linkage"] != b"extern",
            binding=_PTX_BINDINGS.get(found["linkage"], "global"),
            kind=_PTX_KINDS.get(found["code"], "variable"),
        )
        for found in _PTX_DECLARATION.finditer(ptx)
    ]
