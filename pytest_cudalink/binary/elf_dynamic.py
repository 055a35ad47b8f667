"""What the loader reads in a linked file, through pyelftools."""

import io
from typing import IO, Any, NamedTuple, cast

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from pytest_cudalink.binary.damage import reading

_DF_SYMBOLIC = 0x2
_DF_1_PIE = 0x08000000


class Dynamic(NamedTuple):
    needed: list[str]
    soname: str | None
    rpath: list[str]
    runpath: list[str]
    symbolic: bool
    position_independent_executable: bool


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


def read_dynamic(data: memoryview, section_index: int, label: str) -> Dynamic:
    tags: dict[str, list[Any]] = {}
    library_errors = (ELFError, ConstructError, AssertionError, AttributeError, TypeError)
    with reading(label, *library_errors, RecursionError):
        section: Any = ELFFile(cast("IO[bytes]", _ViewStream(data))).get_section(section_index)
        for tag in section.iter_tags():
            tags.setdefault(tag["d_tag"], []).append(tag)

    def has_flag(name: str, flag: int) -> bool:
        return any(tag["d_val"] & flag for tag in tags.get(name, ()))

    return Dynamic(
        [tag.needed for tag in tags.get("DT_NEEDED", ())],
        next((tag.soname for tag in tags.get("DT_SONAME", ())), None),
        [d for tag in tags.get("DT_RPATH", ()) for d in tag.rpath.split(":")],
        [d for tag in tags.get("DT_RUNPATH", ()) for d in tag.runpath.split(":")],
        "DT_SYMBOLIC" in tags or has_flag("DT_FLAGS", _DF_SYMBOLIC),
        has_flag("DT_FLAGS_1", _DF_1_PIE),
    )
