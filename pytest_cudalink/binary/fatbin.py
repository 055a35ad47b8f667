"""NVIDIA's fatbinary container, which has no published specification."""

import re
import struct
from collections.abc import Iterator
from functools import partial

from pytest_cudalink.binary.damage import part, reading
from pytest_cudalink.binary.model import Fatbin, Image, ImageKind
from pytest_cudalink.errors import UnreadableFile

MAGIC = struct.pack("<I", 0xBA55ED50)
FATBIN_SECTIONS = {".nv_fatbin": False, "__nv_relfatbin": True}
"""The sections that hold device code, and whether theirs is relocatable."""

IMAGE_LIMIT = 2**30
SECTION_LIMIT = 32 * 2**30

_CONTAINER = struct.Struct("<4s2xHQ")  # magic, header size, size of the entries
# kind, header size, padded size, packed size, architecture, flags, plain size
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_KINDS: dict[int, ImageKind] = {1: "ptx", 2: "sass", 8: "lto"}
_LZ4, _ZSTD, _OPAQUE = 0x2000, 0x8000, 0x10000
_ARCH_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_PADDING = re.compile(rb"\0*")


def read_fatbins(data: memoryview, relocatable: bool, label: str) -> list[Fatbin]:
    """The containers in a section. Only headers are read: images unpack on demand."""
    fatbins: list[Fatbin] = []
    unpacked_size = 0
    for entries in _containers(data):
        images = []
        offset = 0
        while offset < len(entries):
            kind, header, padded, packed, arch, flags, plain = _ENTRY.unpack_from(entries, offset)
            if header < _ENTRY.size:
                raise ValueError(f"a fatbinary entry's header has only {header} bytes")
            payload = part(entries, offset + header, padded)
            offset += header + padded
            unpacked_size += plain
            if plain > IMAGE_LIMIT or unpacked_size > SECTION_LIMIT:
                raise UnreadableFile(
                    f"{label}: device code unpacks past the limit of {IMAGE_LIMIT >> 30} GiB"
                    f" an image and {SECTION_LIMIT >> 30} GiB in all"
                )
            if kind in _KINDS:
                suffix = "".join(text for bit, text in _ARCH_SUFFIXES.items() if flags & bit)
                unpack = partial(_unpack, payload[: packed or padded], flags, plain, label)
                images.append(Image(_KINDS[kind], f"sm_{arch}{suffix}", relocatable, unpack))
        fatbins.append(images)
    return fatbins


def _containers(data: memoryview) -> Iterator[memoryview]:
    offset = 0
    while (padding := _PADDING.match(data, offset)) and (offset := padding.end()) < len(data):
        magic, header, size = _CONTAINER.unpack_from(data, offset)
        if magic != MAGIC or header < _CONTAINER.size:
            raise ValueError(f"no fatbinary at offset {offset} of its section")
        yield part(data, offset + header, size)
        offset += header + size


def _unpack(payload: memoryview, flags: int, size: int, label: str) -> bytes | None:
    if flags & _OPAQUE:
        return None
    if flags & _ZSTD:
        import zstandard

        with reading(label, zstandard.ZstdError):
            return zstandard.ZstdDecompressor().stream_reader(payload).read(size)
    if flags & _LZ4:
        import lz4.block

        with reading(label, lz4.block.LZ4BlockError):
            return bytes(lz4.block.decompress(payload, uncompressed_size=size))
    return bytes(payload)
