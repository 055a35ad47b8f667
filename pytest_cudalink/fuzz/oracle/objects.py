"""Objects and linked images, as the sets of host symbols that they define and need."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pytest_cudalink.diagnose.finding import Cause
from pytest_cudalink.fuzz.graph import COUNTER, KERNELS, DeviceFile, File, HostFile
from pytest_cudalink.fuzz.oracle.outcomes import Refused

Kind = Literal["entry", "mangled entry", "shadow", "register", "fatbin", "cudart", "c++"]


class Symbol(NamedTuple):
    """An `entry` is a file's host function, and a `shadow` the host's twin of a device symbol.

    A relocatable file defines its `fatbin` and calls its `register`; a device link does the
    reverse. `cudart` and `c++` each stand for a whole runtime.
    """

    kind: Kind
    file: str = ""


CUDART = Symbol("cudart")
CXX = Symbol("c++")

DEVICE_RUNTIME = DeviceFile("cudadevrt")
"""The one member of libcudadevrt.a. To the tools, it is a relocatable file like any other."""

_CAUSES: dict[Kind, Cause] = {
    "entry": "undefined-symbol",
    "mangled entry": "missing-extern-c",
    "register": "missing-device-link",
    "fatbin": "stale-device-link",
    "cudart": "missing-cudart",
    "c++": "missing-cxx-runtime",
}


@dataclass(frozen=True, eq=False)
class Object:
    """The object of `file`, or the device link that `covers` those files."""

    defines: frozenset[Symbol]
    needs: frozenset[Symbol] = frozenset()
    file: File | None = None
    covers: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Image:
    """A program or a shared library. A `symbolic` one prefers its own definitions to all others."""

    definitions: dict[Symbol, Object]
    exports: frozenset[Symbol]
    objects: tuple[Object, ...] = ()
    libraries: tuple[Image, ...] = ()
    symbolic: bool = False

    @property
    def undefined(self) -> set[Symbol]:
        return {need for item in self.objects for need in item.needs} - self.definitions.keys()

    @property
    def scope(self) -> list[Image]:
        """This and all that it needs, in the order that the loader searches them."""
        images = [self]
        for image in images:
            images += [library for library in image.libraries if library not in images]
        return images


Members = tuple[Object, ...]
"""An archive."""
Input = Object | Members | Image


def cause_of_undefined(symbol: Symbol) -> Cause:
    if symbol == Symbol("fatbin", DEVICE_RUNTIME.name):
        return "missing-cudadevrt"
    return _CAUSES[symbol.kind]


def device_files(item: Image | Members) -> Iterator[DeviceFile]:
    objects = item.objects if isinstance(item, Image) else item
    return (one.file for one in objects if isinstance(one.file, DeviceFile))


def compiled(file: File) -> Object:
    entry = Symbol("entry", file.name)
    if isinstance(file, HostFile):
        kind: Kind = "mangled entry" if file.forgets_extern_c else "entry"
        return Object(frozenset([entry]), frozenset(Symbol(kind, c) for c in file.calls), file)
    if not file.rdc and set(file.uses) - {COUNTER}:  # an `extern` variable only becomes private
        raise Refused(["missing-rdc"], "compile")
    defines, needs = set(), {CUDART}
    if file.name in KERNELS:
        defines.add(entry)
        needs.add(CXX)
    elif file.rdc or file.name != COUNTER:
        defines.add(Symbol("shadow", file.name))
    if file.rdc:
        defines.add(Symbol("fatbin", file.name))
        needs.add(Symbol("register", file.name))
    return Object(frozenset(defines), frozenset(needs), file)
