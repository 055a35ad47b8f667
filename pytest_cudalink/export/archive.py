"""The export file: a zstd-compressed tar of the manifest, then each content once by its digest."""

import hashlib
import io
import os
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec
import zstandard

from pytest_cudalink.errors import MachineFault, UnreadableFile
from pytest_cudalink.export.manifest import SCHEMA, Manifest
from pytest_cudalink.report import files

MANIFEST_LIMIT = 2**27

_MANIFEST = "manifest.json"
_CONTENTS = "contents/"
_END = "end"  # a cut stream can look like the end of a tar
# Each program holds the same static runtime, which a long window finds in the ones before it.
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(
    12, window_log=27, enable_ldm=True, write_checksum=True
)


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_export(path: Path, manifest: Manifest, contents: Path) -> None:
    """`contents` is a directory with a file for each digest."""
    text = msgspec.json.encode(manifest)
    compressor = zstandard.ZstdCompressor(compression_params=_COMPRESSION)
    with (
        files.replacing(path) as file,
        compressor.stream_writer(file, closefd=False) as stream,
        tarfile.open(fileobj=stream, mode="w|") as tar,
    ):
        tar.addfile(_member(_MANIFEST, len(text)), io.BytesIO(text))
        for digest in sorted(manifest.sizes, key=manifest.sizes.__getitem__):
            with (contents / digest).open("rb") as content:
                tar.addfile(_member(_CONTENTS + digest, manifest.sizes[digest]), content)
        tar.addfile(_member(_END, 0))


def read_export(path: Path, contents: Path) -> Manifest:
    """Check the whole file, and leave each content in `contents` under its digest."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise UnreadableFile(f"{path}: {error.strerror}") from None
    try:
        with file, zstandard.ZstdDecompressor().stream_reader(file) as stream:
            manifest = _unpack(_members(stream), path, contents)
            stream.read(2 * tarfile.RECORDSIZE)  # on to the checksum
            return manifest
    except (zstandard.ZstdError, tarfile.TarError, ValueError) as error:
        raise UnreadableFile(f"{path} is not an export, or is damaged: {error}") from None
    except OSError as error:
        raise MachineFault(f"cannot unpack {path} into {contents}: {error.strerror}") from None


def _unpack(members: Iterator[tuple[str, int, IO[bytes]]], path: Path, contents: Path) -> Manifest:
    name, size, data = next(members)
    if name != _MANIFEST or size > MANIFEST_LIMIT:
        raise ValueError(f"it must start with a {_MANIFEST} of at most {MANIFEST_LIMIT >> 20} MiB")
    manifest = files.decode(data.read(), Manifest, SCHEMA, path, "an export")
    if (needed := sum(manifest.sizes.values())) > shutil.disk_usage(contents).free:
        raise MachineFault(f"{path} unpacks to {needed >> 20} MiB: {contents} has no room for it")
    awaited = {_CONTENTS + digest: size for digest, size in manifest.sizes.items()}
    for name, size, data in members:
        if name == _END and not awaited:
            break
        if awaited.pop(name, None) != size:
            raise ValueError(f"its member {name!r} is not as the manifest says")
        content = contents / name.removeprefix(_CONTENTS)
        with content.open("wb") as file:
            shutil.copyfileobj(data, file)
        if digest_of(content) != content.name:
            raise ValueError(f"its member {name!r} has changed")
        os.chmod(content, 0o500)
    return manifest


def _members(stream: IO[bytes]) -> Iterator[tuple[str, int, IO[bytes]]]:
    with tarfile.open(fileobj=stream, mode="r|") as tar:
        for member in tar:
            if not (member.isreg() and (data := tar.extractfile(member))):
                raise ValueError(f"its member {member.name!r} is not a plain file")
            yield member.name, member.size, data
    raise ValueError("it ends too soon")


def _member(name: str, size: int) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.size = size
    return member
