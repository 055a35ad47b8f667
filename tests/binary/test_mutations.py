"""Whatever is done to a file, reading it gives an answer or UnreadableFile with one line."""

import contextlib
import itertools
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pytest_cudalink.binary.device import architectures, device_symbols
from pytest_cudalink.binary.fatbin import MAGIC
from pytest_cudalink.binary.reader import read_binary
from pytest_cudalink.diagnose.hazards import find_hazards
from pytest_cudalink.errors import UnreadableFile
from pytest_cudalink.toolchain.arch import Arch

SAMPLES = {
    "reads_extern.o": "",
    "plain_flto.o": "",
    "libk.a": "ar rcs libk.a caller.o solver.o",
    "libk.so": "g++ -shared reads_extern.o writes.o SHARED_CUDART -o libk.so",
}
PATCHES = st.sampled_from([b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f"]) | st.binary(
    min_size=1, max_size=4
)


def places(content):
    """Anywhere, but most often in the headers, since most other bytes are never looked at."""
    headers = [0, max(content.find(MAGIC), 0), *range(len(content) - 2560, len(content), 256)]
    near_a_header = st.builds(int.__add__, st.sampled_from(headers), st.integers(0, 255))
    return near_a_header | st.integers(0, len(content) - 1)


@contextlib.contextmanager
def one_line_or_nothing():
    try:
        yield
    except UnreadableFile as error:
        assert len(str(error).splitlines()) == 1  # noqa: PT017


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_files(shop, name):
    shop.fetch(name)
    shop.build(f"{SAMPLES[name]}; g++ solvers.o -o app")
    original = Path(name).read_bytes()
    serial = itertools.count()

    @settings(
        max_examples=150,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(
        st.lists(st.tuples(places(original), PATCHES), max_size=4),
        st.none() | st.none() | places(original),
    )
    def read(patches, cut):
        content = bytearray(original)
        for offset, patch in patches:
            content[offset : offset + len(patch)] = patch
        path = Path(f"mutant{next(serial)}")
        path.write_bytes(content[:cut])
        with one_line_or_nothing():
            binary = read_binary(path)
            _ = [symbol.demangled for symbol in (*binary.symbols, *device_symbols(binary))]
            architectures(binary, "sass")
        with one_line_or_nothing():
            find_hazards([Path("app"), path], arch=Arch(90))
        path.unlink()

    read()
