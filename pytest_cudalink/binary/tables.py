"""Questions about the symbols of one or more files. Each answer is the list of matches."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from pytest_cudalink.binary.device import architectures, device_symbols, effective_fatbins
from pytest_cudalink.binary.model import Binary, ImageKind, Symbol
from pytest_cudalink.binary.names import matcher


def _matching(pattern: str, symbols: Iterable[Symbol]) -> list[Symbol]:
    matches = matcher(pattern)
    return list({symbol.name: symbol for symbol in symbols if matches(symbol.name)}.values())


class _Table:
    all: Sequence[Symbol]

    def __init__(self, binaries: Sequence[Binary]) -> None:
        self._binaries = binaries

    def find(self, pattern: str = "*") -> list[Symbol]:
        """Symbols of any kind."""
        return _matching(pattern, self.all)

    def defined(self, pattern: str = "*") -> list[Symbol]:
        return _matching(pattern, (symbol for symbol in self.all if symbol.defined))

    def undefined(self, pattern: str = "*") -> list[Symbol]:
        """Referenced, and defined nowhere in these files."""
        provided = {s.name for s in self.all if s.defined and s.binding != "local"}
        return _matching(pattern, (s for s in self.all if not s.defined and s.name not in provided))

    def absent(self, pattern: str) -> bool:
        return not self.find(pattern)


class HostSymbols(_Table):
    """What the host linker and the loader see."""

    @cached_property
    def all(self) -> Sequence[Symbol]:  # type: ignore[override]
        return [symbol for binary in self._binaries for symbol in binary.symbols]

    def exported(self, pattern: str = "*") -> list[Symbol]:
        """Defined in the dynamic table."""
        dynamic = (symbol for binary in self._binaries for symbol in binary.dynamic_symbols)
        return _matching(pattern, (s for s in dynamic if s.defined and s.binding != "local"))

    def weak(self, pattern: str = "*") -> list[Symbol]:
        return _matching(pattern, (symbol for symbol in self.all if symbol.binding == "weak"))

    def hidden(self, pattern: str = "*") -> list[Symbol]:
        """Of hidden visibility. Linkers turn that into local, so in a linked file local counts."""
        return _matching(
            pattern,
            (
                symbol
                for binary in self._binaries
                for symbol in binary.symbols
                if symbol.hidden or (binary.linked and symbol.binding == "local")
            ),
        )

    @property
    def needed(self) -> list[str]:
        return [name for binary in self._binaries for name in binary.needed]

    @property
    def sections(self) -> list[str]:
        units = (unit for binary in self._binaries for unit in binary.units)
        return list(dict.fromkeys(name for unit in units for name in unit.sections))

    @property
    def members(self) -> list[str]:
        return [m.member for binary in self._binaries for m in binary.members if m.member]


class DeviceSymbols(_Table):
    """What the code in the fatbinaries defines and needs."""

    @cached_property
    def all(self) -> Sequence[Symbol]:  # type: ignore[override]
        return [symbol for binary in self._binaries for symbol in device_symbols(binary)]

    def kernels(self, pattern: str = "*") -> list[Symbol]:
        return _matching(pattern, (s for s in self.all if s.defined and s.kind == "kernel"))

    @property
    def opaque(self) -> bool:
        """Whether some code is there only as LTO IR, whose symbols cannot be read."""
        fatbins = (fatbin for binary in self._binaries for fatbin in effective_fatbins(binary))
        return any({image.kind for image in fatbin} == {"lto"} for fatbin in fatbins)

    @property
    def sass(self) -> list[str]:
        return self._architectures("sass")

    @property
    def ptx(self) -> list[str]:
        return self._architectures("ptx")

    def _architectures(self, kind: ImageKind) -> list[str]:
        return list(dict.fromkeys(a for b in self._binaries for a in architectures(b, kind)))
