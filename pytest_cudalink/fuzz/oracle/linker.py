"""The host linker, and what each driver adds to its line."""

from collections.abc import Iterator, Mapping, Sequence

from pytest_cudalink.diagnose.finding import Cause
from pytest_cudalink.fuzz.graph import DeviceFile, HostLink
from pytest_cudalink.fuzz.oracle.nvlink import device_link
from pytest_cudalink.fuzz.oracle.objects import (
    CUDART,
    CXX,
    DEVICE_RUNTIME,
    Image,
    Input,
    Members,
    Object,
    Symbol,
    cause_of_undefined,
    compiled,
)
from pytest_cudalink.fuzz.oracle.outcomes import Refused

_ONE_PASS = ("bfd", "gold")


def _runtime(symbol: Symbol) -> Image:
    return Image({symbol: Object(frozenset([symbol]))}, frozenset([symbol]))


SHARED_CUDART = _runtime(CUDART)
_STDCXX = _runtime(CXX)
_CUDADEVRT = (compiled(DEVICE_RUNTIME),)
_CUDARTS: dict[str, list[Input]] = {
    "static": [(Object(frozenset([CUDART])),)],
    "shared": [SHARED_CUDART],
    "none": [],
}


def host_link(
    link: HostLink, inputs: Sequence[Input], files: Mapping[str, DeviceFile], linker: str
) -> Image:
    line = [*inputs, *[_STDCXX] * link.stdcxx]
    if link.driver == "nvcc" and link.cudart != "none":  # `-cudart none` turns it off too
        line = [device_link(inputs, files), *line, _CUDADEVRT]
    line += _CUDARTS[link.cudart]
    if link.driver != "gcc":
        line.append(_STDCXX)
    table = _resolve(line, linker, grouped=link.driver == "nvcc")
    libraries = tuple(dict.fromkeys(item for item in line if isinstance(item, Image)))
    # Only GNU ld opens the libraries that those on its line need.
    seen = [i for library in libraries for i in (library.scope if linker == "bfd" else [library])]
    exports = table.definitions.keys() - {CUDART}  # the static runtime's symbols are hidden
    if not link.shared:
        exports &= {symbol for image in seen for symbol in (*image.undefined, *image.exports)}
    symbolic = link.symbolic or not link.shared
    image = Image(table.definitions, frozenset(exports), tuple(table.objects), libraries, symbolic)

    causes: list[Cause] = [
        "duplicate-device-link" if symbol.kind == "register" else "duplicate-definition"
        for symbol in ([] if link.allow_duplicates else table.duplicates)
    ]
    own = set() if link.shared else image.undefined.difference(*(i.exports for i in libraries))
    of_libraries = set() if link.shared else unresolved(image)
    certain = causes or own or (of_libraries and linker == "bfd")
    for symbol in own | of_libraries:
        passed = symbol not in table.definitions and symbol in table.on_offer
        causes.append("link-order" if passed else cause_of_undefined(symbol))
    if certain:
        raise Refused(causes, "host-link")
    if causes:  # the others check a library only if every one that it needs is on the line
        raise Refused(
            [*causes, *(cause_of_undefined(symbol) for symbol in of_libraries)]
            + ["library-not-found"] * (not link.rpath),
            "host-link",
            "load",
        )
    return image


def unresolved(root: Image) -> set[Symbol]:
    """What the loader would not find."""
    scope = root.scope
    return {s for image in scope for s in image.undefined}.difference(*(i.exports for i in scope))


class _Table:
    """The linker's symbols so far. An object's definition replaces a shared library's."""

    def __init__(self) -> None:
        self.objects: list[Object] = []
        self.definitions: dict[Symbol, Object] = {}
        self.duplicates: set[Symbol] = set()
        self.archives: list[Members] = []
        self._needed: set[Symbol] = set()
        self._in_libraries: set[Symbol] = set()

    @property
    def on_offer(self) -> set[Symbol]:
        return {s for archive in self.archives for member in archive for s in member.defines}

    def add(self, item: Input) -> None:
        if isinstance(item, Image):
            self._in_libraries |= item.exports
            self._needed |= item.undefined
        elif isinstance(item, Object):
            self.objects.append(item)
            self.duplicates |= item.defines & self.definitions.keys()
            self.definitions = dict.fromkeys(item.defines, item) | self.definitions
            self._needed |= item.needs
        else:
            self.archives.append(item)

    def extract(self, members: Sequence[Object]) -> bool:
        """Take those that define what is missing, until none does. Says whether it took any."""
        before = len(self.objects)
        while member := next(self._useful(members), None):
            self.add(member)
        return len(self.objects) > before

    def _useful(self, members: Sequence[Object]) -> Iterator[Object]:
        missing = self._needed - self._in_libraries - self.definitions.keys()
        return (member for member in members if member.defines & missing)


def _resolve(line: list[Input], linker: str, *, grouped: bool) -> _Table:
    """GNU ld and gold search an archive where it stands. lld remembers those that it has passed,
    and mold, besides, reads all the objects first."""
    table = _Table()
    if linker == "mold":
        line = sorted(line, key=lambda item: not isinstance(item, Object))
    for item in line:
        table.add(item)
        if linker not in _ONE_PASS:
            table.extract([member for archive in table.archives for member in archive])
        elif isinstance(item, tuple):
            table.extract(item)
    while grouped:
        grouped = sum(table.extract(archive) for archive in table.archives) > 0
    return table
