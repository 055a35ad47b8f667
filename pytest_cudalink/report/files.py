"""What stored reports and exports have in common: whole files, and a schema number."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from pytest_cudalink.errors import CudalinkError, UnreadableFile

_Model = TypeVar("_Model")


class _Versioned(msgspec.Struct):
    schema: int


def check_writable(path: Path) -> None:
    """Find out before a long run. Missing directories are made only when the file is."""
    directory = next(parent for parent in path.resolve().parents if os.path.exists(parent))
    if os.path.exists(path) and not path.is_file():
        raise CudalinkError(f"cannot write {path}: it is not a regular file")
    if not (directory.is_dir() and os.access(directory, os.W_OK | os.X_OK)):
        raise CudalinkError(f"cannot write {path}: {directory} is not a writable directory")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    check_writable(path)
    final = path.resolve()
    partial = final.with_name(f".cudalink-{os.urandom(8).hex()}.partial")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(final)
    except OSError as error:
        raise CudalinkError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def decode(data: bytes, model: type[_Model], newest: int, path: Path, what: str) -> _Model:
    """JSON of any schema up to `newest`."""
    try:
        schema = msgspec.json.decode(data, type=_Versioned).schema
        if not 1 <= schema <= newest:
            raise UnreadableFile(
                f"{path} is {what} of schema {schema}, and this release reads up to {newest}."
                " Upgrade pytest-cudalink."
            )
        return msgspec.json.decode(data, type=model)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UnreadableFile(f"{path} is not {what}, or is damaged: {error}") from None
