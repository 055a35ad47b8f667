"""The loader, the registration of device code, and what the kernels then print.

At start-up each relocatable file calls its `register` function, which the loader binds like any
other. A device link counts the calls that it gets, and hands its code to the CUDA runtime when
there have been as many as it has files. Its kernels share one copy of the device variables.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_cudalink.diagnose.finding import Cause
from pytest_cudalink.fuzz.graph import (
    COUNTER,
    KERNELS,
    MAIN,
    PROGRAM,
    DeviceFile,
    HostFile,
    LinkGraph,
)
from pytest_cudalink.fuzz.oracle.objects import CUDART, Image, Object, Symbol, device_files
from pytest_cudalink.fuzz.oracle.outcomes import Fails, Prediction, Undefined, Works
from pytest_cudalink.fuzz.pool import ROUNDS, WEIGHTS


class _Loaded(NamedTuple):
    """An object in the image that holds it."""

    image: Image
    object: Object


def run(graph: LinkGraph, program: Image) -> Prediction:
    scope = program.scope
    loaded = [(image, file) for image in scope for file in device_files(image)]
    kernels = {file.name: (image, file) for image, file in loaded if file.name in KERNELS}
    if len(kernels) < sum(file.name in KERNELS for _, file in loaded):
        return Undefined("one kernel is loaded twice")

    def bound(symbol: Symbol, user: Image) -> _Loaded:
        own = symbol in user.definitions and (user.symbolic or symbol not in user.exports)
        image = user if own else next(image for image in scope if symbol in image.exports)
        return _Loaded(image, image.definitions[symbol])

    links: dict[_Loaded, list[tuple[Image, DeviceFile]]] = {
        _Loaded(image, one): [] for image in scope for one in image.objects if one.covers
    }
    for image, file in loaded:
        if file.rdc:
            links[bound(Symbol("register", file.name), image)].append((image, file))
    link_of = {file.name: link for link, callers in links.items() for _, file in callers}
    waiting = [link for link, callers in links.items() if len(callers) < len(link.object.covers)]
    launched = list(launches(graph))
    has_counter = any(file.name == COUNTER for _, file in loaded)
    private = [(i, f) for i, f in loaded if has_counter and not f.rdc and COUNTER in f.uses]
    in_another_runtime = [
        (image, file)
        for link, callers in links.items()
        for image, file in callers
        if bound(CUDART, image) != bound(CUDART, link.image)
    ]

    if any(link_of.get(name) in waiting for name in launched):
        intended = output(graph, {name: kernels[name][0] for name in launched})
        causes: list[Cause] = ["duplicate-device-link"]
        if any(Symbol("register", f.name) in image.undefined for image, f in in_another_runtime):
            causes.append("missing-device-link")
        if private:
            causes.append("missing-rdc")
        return Fails(PROGRAM, ("run",), tuple(causes), intended)
    for link, callers in links.items():
        if Counter(file.name for _, file in callers) != Counter(link.object.covers):
            return Undefined("a device link does not get one call from each of its files")
    if in_another_runtime:
        return Undefined("a file and its device link use different CUDA runtimes")
    owners: dict[str, Hashable] = {name: link_of.get(name, name) for name in launched}
    if not private:
        return Works(output(graph, owners))
    return _with_private_counters(graph, owners, private, list(links))


def _with_private_counters(
    graph: LinkGraph,
    owners: Mapping[str, Hashable],
    private: Sequence[tuple[Image, DeviceFile]],
    links: Sequence[_Loaded],
) -> Prediction:
    sharing = {
        file.name: link
        for image, file in private
        for link in links
        if link.image is image and COUNTER in link.object.covers
    }
    stdout, intended = output(graph, owners), output(graph, {**owners, **sharing})
    if stdout == intended:
        return Undefined("an `extern` variable became a private copy, to no visible effect")
    return Fails(PROGRAM, ("run",), ("missing-rdc",), intended, stdout)


def launches(graph: LinkGraph, caller: str = MAIN) -> Iterator[str]:
    """The kernels of one round, in order."""
    (file,) = (f for f in graph.files if isinstance(f, HostFile) and f.name == caller)
    for name in file.calls:
        yield from [name] if name in KERNELS else launches(graph, name)


def output(graph: LinkGraph, owners: Mapping[str, Hashable]) -> str:
    """What the program prints, if the kernels that have the same owner share a counter."""
    uses = {file.name: file.uses for file in graph.files if isinstance(file, DeviceFile)}
    counters: Counter[Hashable] = Counter()

    def call(name: str, x: int, owner: Hashable) -> int:
        if name == COUNTER:
            counters[owner] += 1
            return counters[owner]
        x *= WEIGHTS[name]
        for used in uses[name]:
            x += call(used, x, owner)
        return x

    kernels = list(launches(graph)) * ROUNDS
    return "".join(f"{name} {call(name, 1, owners[name])}\n" for name in kernels)
