"""nvlink.

It takes every member of every archive, in any order, and nothing from a shared library. It leaves
out each file that a device-link object among its inputs covers already.

A missing variable is always an error, and a missing function only if a kernel can reach the call.
Otherwise the call is dropped, but the device runtime, which nvlink searched, stays in the link.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from pytest_cudalink.diagnose.finding import Cause
from pytest_cudalink.fuzz.graph import COUNTER, KERNELS, DeviceFile
from pytest_cudalink.fuzz.oracle.objects import (
    CUDART,
    DEVICE_RUNTIME,
    Image,
    Input,
    Object,
    Symbol,
    device_files,
)
from pytest_cudalink.fuzz.oracle.outcomes import Refused


def device_link(inputs: Sequence[Input], files: Mapping[str, DeviceFile]) -> Object:
    objects = [item for item in inputs if isinstance(item, Object)]
    archives = {id(item): item for item in inputs if isinstance(item, tuple)}  # each is read once
    read = (*objects, *(member for archive in archives.values() for member in archive))
    covered = {name for one in read for name in one.covers}
    linked = Counter(f.name for f in device_files(read) if f.rdc and f.name not in covered)
    in_libraries = {f.name for i in inputs if isinstance(i, Image) for f in device_files(i)}

    causes: list[Cause] = ["duplicate-definition" for count in linked.values() if count > 1]
    absent = {used for name in linked for used in files[name].uses} - linked.keys()
    for missing in absent.intersection([COUNTER, *_reached(linked.keys(), files)]):
        if not files[missing].rdc:
            causes.append("missing-rdc")
        elif missing in covered:
            causes.append("duplicate-device-link")
        elif missing in in_libraries:
            causes.append("device-code-in-shared-library")
        else:
            causes.append("missing-device-input")
    if causes:
        raise Refused(causes, "device-link")
    if absent and DEVICE_RUNTIME.name not in covered:
        linked[DEVICE_RUNTIME.name] = 1
    return Object(
        frozenset(Symbol("register", name) for name in linked),
        frozenset([CUDART, *(Symbol("fatbin", name) for name in linked)]),
        covers=frozenset(linked),
    )


def _reached(linked: Collection[str], files: Mapping[str, DeviceFile]) -> list[str]:
    names = [name for name in linked if name in KERNELS]
    for name in names:
        names += files[name].uses if name in linked else ()
    return names
