"""The binaries inside the directories and wheels that `check` is given."""

import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from pytest_cudalink.binary.damage import ForeignFile, reading
from pytest_cudalink.diagnose.files import open_file
from pytest_cudalink.errors import MachineFault, UnreadableFile

WHEEL_SIZE_LIMIT = 16 * 2**30
WHEEL_MEMBER_LIMIT = 200_000

_MAGICS = (b"\x7fELF", b"!<ar", b"!<th")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


def binaries_under(directory: Path) -> Iterator[Path]:
    """The objects, libraries and programs at any depth. Links to directories are not followed."""
    for parent, _, names in sorted(os.walk(directory)):
        for path in (Path(parent, name) for name in sorted(names)):
            if _starts_like_a_binary(path):
                try:
                    yield open_file(path).path
                except ForeignFile:
                    continue


def unpack_wheel(wheel: Path, destination: Path) -> None:
    """Extract the binaries only, with the layout that their run paths expect."""
    try:
        with reading(str(wheel), *_ZIP_ERRORS), zipfile.ZipFile(wheel) as archive:
            members = archive.infolist()
            size = sum(member.file_size for member in members)
            if size > WHEEL_SIZE_LIMIT or len(members) > WHEEL_MEMBER_LIMIT:
                raise UnreadableFile(
                    f"{wheel}: unpacks past the limit of {WHEEL_SIZE_LIMIT >> 30} GiB"
                    f" and {WHEEL_MEMBER_LIMIT:,} files"
                )
            for member in members:
                with archive.open(member) as content:
                    if content.read(4) in _MAGICS[:2]:  # a thin archive would point outside
                        archive.extract(member, destination)
    except OSError as error:
        raise MachineFault(f"{wheel}: cannot unpack it: {error.strerror or error}") from None


def _starts_like_a_binary(path: Path) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(4) in _MAGICS
