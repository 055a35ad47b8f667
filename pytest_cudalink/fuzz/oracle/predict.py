"""The oracle's answers."""

import contextlib
import itertools
from collections.abc import Iterator

from pytest_cudalink.errors import CudalinkError, suggest
from pytest_cudalink.fuzz.graph import PROGRAM, Archive, DeviceFile, DeviceLink, HostLink, LinkGraph
from pytest_cudalink.fuzz.oracle import program
from pytest_cudalink.fuzz.oracle.linker import SHARED_CUDART, host_link, unresolved
from pytest_cudalink.fuzz.oracle.nvlink import device_link
from pytest_cudalink.fuzz.oracle.objects import Image, Input, Object, compiled, device_files
from pytest_cudalink.fuzz.oracle.outcomes import Fails, Prediction, Refused, Undefined
from pytest_cudalink.toolchain.host import LINKERS


def predict(graph: LinkGraph, linker: str = "bfd") -> Prediction:
    """What happens to the graph with this host linker: bfd, gold, lld or mold."""
    if linker not in LINKERS:
        raise CudalinkError(f"unknown linker `{linker}`{suggest(linker, LINKERS)}")
    built: list[Input] = []
    try:
        built.extend(_build(graph, linker))
    except Refused as refusal:
        failed = (*graph.files, *graph.targets)[len(built)]
        return Fails(failed.name, refusal.stages, refusal.causes)
    link, image = graph.targets[-1], built[-1]
    assert isinstance(link, HostLink)
    assert isinstance(image, Image)
    if not link.rpath and any(library.objects for library in image.libraries):
        return Fails(PROGRAM, ("load",), ("library-not-found",))
    if not link.rpath and SHARED_CUDART in image.libraries:
        return Undefined("whether the loader finds cudart depends on the machine")
    return program.run(graph, image)


def underlinked(graph: LinkGraph, linker: str) -> list[str]:
    """The shared libraries that do not load on their own, whether or not the program does."""
    return [name for name, image in _libraries(graph, linker) if unresolved(image)]


def right_outputs(graph: LinkGraph, linker: str) -> set[str]:
    """What the program may print once its own link is mended, whichever way.

    Kernels share a counter where they share an image, and a fix may move one into the program.
    """
    kernels = list(dict.fromkeys(program.launches(graph)))
    held = [(n, {f.name for f in device_files(image)}) for n, image in _libraries(graph, linker)]
    homes = [[PROGRAM, *(name for name, files in held if kernel in files)] for kernel in kernels]
    return {
        program.output(graph, dict(zip(kernels, chosen, strict=True)))
        for chosen in itertools.product(*homes)
    }


def _libraries(graph: LinkGraph, linker: str) -> Iterator[tuple[str, Image]]:
    with contextlib.suppress(Refused):
        for node, made in zip((*graph.files, *graph.targets), _build(graph, linker), strict=True):
            if isinstance(made, Image) and node.name != PROGRAM:
                yield node.name, made


def _build(graph: LinkGraph, linker: str) -> Iterator[Input]:
    """What each file, then each target, becomes."""
    files = {file.name: file for file in graph.files if isinstance(file, DeviceFile)}
    built: dict[str, Input] = {}
    for file in graph.files:
        built[file.name] = compiled(file)
        yield built[file.name]
    for target in graph.targets:
        inputs = [built[name] for name in target.inputs]
        if isinstance(target, Archive):
            built[target.name] = tuple(item for item in inputs if isinstance(item, Object))
        elif isinstance(target, DeviceLink):
            built[target.name] = device_link(inputs, files)
        else:
            built[target.name] = host_link(target, inputs, files, linker)
        yield built[target.name]
