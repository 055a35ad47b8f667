"""Archives and fatbinaries of unusual shapes, and the limits on them."""

import struct

import lz4.block
import pytest
import zstandard

from pytest_cudalink.binary.device import architectures, device_symbols
from pytest_cudalink.binary.fatbin import IMAGE_LIMIT, MAGIC
from pytest_cudalink.binary.reader import read_binary
from pytest_cudalink.errors import UnreadableFile

LZ4, ZSTD = 0x2000, 0x8000


def entry(kind, second, size, *, packed=0, arch=0, flags=0, plain=0):
    return struct.pack("<HHIQI8xI8xQ8xQ", kind, 0x101, second, size, packed, arch, flags, plain)


def write_fatbin(path, entries):
    path.write_bytes(MAGIC + struct.pack("<HHQ", 1, 16, len(entries)) + entries)
    return path


def cubin_of(shop, name):
    images = read_binary(shop.tools.pooled(name)).fatbins[0]
    return next(image.unpack() for image in images if image.kind == "sass")


def names(binary, arch=None):
    return {symbol.demangled for symbol in device_symbols(binary, arch) if symbol.defined}


def test_concatenated_entries(shop):
    """The layout that `nvcc --concat` writes from CUDA 13.5, around this toolkit's cubins."""
    first, second = cubin_of(shop, "caller.o"), cubin_of(shop, "helper_90.o")
    packed = zstandard.compress(first + second)
    options = struct.pack("<II", 72, 8) + b"-O3".ljust(8, b"\0")
    headers = entry(2, 0, len(first), arch=80) + options
    headers += entry(2, len(first), len(second), arch=90, flags=0x100000)
    headers = struct.pack("<II", 2, len(headers) + 8) + headers
    sizes = {"packed": len(packed), "plain": len(first + second)}
    outer = entry(0x100, 64 + len(headers), len(packed), flags=ZSTD, **sizes)
    binary = read_binary(write_fatbin(shop.path / "c.fatbin", outer + headers + packed))
    assert architectures(binary, "sass") == ["sm_80", "sm_90a"]
    assert names(binary, "sm_80") == {"call(int*)"}
    assert "helper(int)" in names(binary, "sm_90a")


def test_concatenated_entries_from_nvcc(shop):
    if shop.tools.toolkit.version.release < (13, 5):
        pytest.skip("needs CUDA 13.5")
    targets = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90"
    shop.build(f"nvcc --concat {targets} -dc helper.cu -o h.o")
    assert all("helper(int)" in names(read_binary("h.o"), arch) for arch in ("sm_80", "sm_90"))


def test_lz4_as_in_cuda_12(shop):
    cubin = cubin_of(shop, "caller.o")
    packed = lz4.block.compress(cubin, store_size=False)
    header = entry(2, 64, len(packed), packed=len(packed), arch=80, flags=LZ4, plain=len(cubin))
    assert names(read_binary(write_fatbin(shop.path / "a.fatbin", header + packed))) == {
        "call(int*)"
    }


def test_an_image_past_the_limit(tmp_path):
    header = entry(2, 64, 0, arch=80, flags=ZSTD, plain=IMAGE_LIMIT + 1)
    with pytest.raises(UnreadableFile, match="past the limit"):
        device_symbols(read_binary(write_fatbin(tmp_path / "a.fatbin", header)))


def test_members_with_one_name_and_a_long_name(shop):
    long_name = "a name that is too long for its header.o"
    shop.build(f"mkdir b; cp helper.o b/caller.o; cp main.o '{long_name}'")
    shop.build(f"ar qc libk.a caller.o b/caller.o '{long_name}'")
    binary = read_binary("libk.a")
    assert [member.member for member in binary.members] == ["caller.o", "caller.o", long_name]
    assert {"call(int*)", "helper(int)"} <= names(binary)


def test_foreign_members_are_listed_and_the_rest_is_read(shop):
    (shop.path / "bitcode.o").write_bytes(b"BC\xc0\xde" + bytes(100))
    (shop.path / "elf32.o").write_bytes(b"\x7fELF\1\1\1" + bytes(100))
    shop.build("ar qcS libk.a bitcode.o elf32.o main.c caller.o")
    binary = read_binary("libk.a")
    assert [member.foreign for member in binary.members] == [True, True, True, False]
    assert names(binary) == {"call(int*)"}


def test_a_damaged_member_is_named(shop):
    shop.build("truncate -s 2000 helper.o; ar qcS libk.a caller.o helper.o")
    with pytest.raises(UnreadableFile, match=r"^libk\.a\(helper\.o\): truncated or corrupt"):
        read_binary("libk.a")


def test_a_thin_archive_whose_member_is_gone(shop):
    shop.build("ar rcsT libk.a caller.o; rm caller.o")
    with pytest.raises(UnreadableFile, match=r"^libk\.a: .*caller\.o: No such file"):
        read_binary("libk.a")


def test_an_archive_that_holds_itself(tmp_path):
    header = b"loop.a/".ljust(48) + b"8".ljust(10) + b"`\n"
    (tmp_path / "loop.a").write_bytes(b"!<thin>\n" + header)
    with pytest.raises(UnreadableFile, match="nest past the limit"):
        read_binary(tmp_path / "loop.a")


@pytest.mark.parametrize("fields", [{"arch": 0}, {"arch": 80, "flags": 0x300000}])
def test_an_image_for_no_architecture(tmp_path, fields):
    with pytest.raises(UnreadableFile, match="is no architecture"):
        device_symbols(read_binary(write_fatbin(tmp_path / "a.fatbin", entry(2, 64, 0, **fields))))
