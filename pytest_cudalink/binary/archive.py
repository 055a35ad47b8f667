"""The `ar` container: GNU, BSD and Microsoft names, and thin archives."""

import os
import re
import struct
from collections.abc import Iterator

from pytest_cudalink.binary.damage import part

MAGIC = b"!<arch>\n"
THIN_MAGIC = b"!<thin>\n"

_HEADER = struct.Struct("16s32x10s2s")
_INDEXES = (b"/", b"/SYM64/", b"/<ECSYMBOLS>/", b"/<HYBRIDMAP>/")
_LONG_NAME = re.compile(rb"(.*?)(?:/?\n|\0)")


def iter_members(data: memoryview) -> Iterator[tuple[str, memoryview | None]]:
    """Each member's name and bytes. Names can repeat; a thin member has a path and no bytes."""
    thin = data[:8] == THIN_MAGIC
    long_names = b""
    offset = len(MAGIC)
    while offset < len(data):
        name, size_text, end_mark = _HEADER.unpack_from(data, offset)
        if end_mark != b"`\n":
            raise ValueError(f"no member header at offset {offset}")
        name = name.rstrip()
        offset += _HEADER.size
        bookkeeping = name in _INDEXES or name == b"//"
        body = part(data, offset, int(size_text)) if bookkeeping or not thin else None
        if body is not None:
            offset += len(body) + len(body) % 2
            if name == b"//":
                long_names = bytes(body)
            elif name.startswith(b"#1/"):
                length = int(name[3:])
                name, body = bytes(body[:length]).rstrip(b"\0"), body[length:]
        if bookkeeping or name.startswith(b"__.SYMDEF"):
            continue
        if name.startswith(b"/"):
            found = _LONG_NAME.match(long_names, int(name[1:].split(b":")[0].rstrip(b" /")))
            if not found:
                raise ValueError("a member's name is missing from the name table")
            name = found[1]
        yield os.fsdecode(name.removesuffix(b"/")), body
