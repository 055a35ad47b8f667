"""`cudalink inspect`: what a binary holds."""

import argparse
import gc
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from pytest_cudalink.binary.device import architectures, device_symbols, kernel_names
from pytest_cudalink.binary.model import Binary, Symbol
from pytest_cudalink.binary.names import REGISTER_PREFIX, demangle
from pytest_cudalink.binary.reader import read_binary
from pytest_cudalink.cli.findings import add_json_option, print_json
from pytest_cudalink.toolchain.arch import Arch

_LISTED = 8
_KINDS = {"shared": "shared library", "executable": "program", "device-code": "device code"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("-s", "--symbols", action="store_true", help="list the host symbols")
    parser.add_argument("-d", "--device-symbols", action="store_true", help="list the device's")
    parser.add_argument("--arch", help="read only the device code for this architecture")
    parser.add_argument("--raw", action="store_true", help="list names without demangling them")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    arch = str(Arch.parse(args.arch)) if args.arch else None
    gc.set_threshold(1_000_000)  # tables of plain tuples hold no cycles to collect
    binaries = [read_binary(path) for path in args.paths]
    lists_symbols = args.symbols or args.device_symbols
    if args.json:
        host, device = (
            wanted or not lists_symbols for wanted in (args.symbols, args.device_symbols)
        )
        print_json(files=[_description(binary, arch, host, device) for binary in binaries])
        return 0
    lines: list[str] = []
    for binary in binaries:
        lines.append(f"{binary.label}: {_kind(binary)}")
        if not lists_symbols:
            lines += (f"  {name + ':':<15}{value}" for name, value in _summary(binary, arch))
        for unit in binary.units if lists_symbols else ():
            member = f" of {unit.member}" if unit.member else ""
            if args.symbols:
                lines += [f"host symbols{member}:", *_listing(unit.symbols, args.raw)]
            if args.device_symbols:
                symbols = device_symbols(unit, arch)
                lines += [f"device symbols{member}:", *_listing(symbols, args.raw)]
    print("\n".join(lines))
    return 0


def _summary(binary: Binary, arch: str | None) -> Iterator[tuple[str, str]]:
    yield "machine code", ", ".join(architectures(binary, "sass")) or "none"
    yield "PTX", ", ".join(architectures(binary, "ptx")) or "none"
    if lto := architectures(binary, "lto"):
        yield "LTO IR", ", ".join(lto)
    yield "kernels", _counted(kernel_names(binary, arch))
    yield "rdc", _rdc_state(binary)
    yield "CUDA runtime", _runtime(binary)
    if binary.needed:
        yield "needs", ", ".join(binary.needed)
    if run_path := binary.runpath or binary.rpath:
        yield "run path", ":".join(run_path)
    if foreign := [str(member.member) for member in binary.members if member.foreign]:
        yield "not read", _counted(foreign)


def _description(binary: Binary, arch: str | None, host: bool, device: bool) -> dict[str, object]:
    return {
        "path": str(binary.path),
        "kind": binary.kind,
        **{kind: architectures(binary, kind) for kind in ("sass", "ptx", "lto")},
        "rdc": _rdc_state(binary),
        "awaiting_device_link": binary.awaiting_device_link,
        "runtime": _runtime(binary),
        "needed": binary.needed,
        "symbols": _described(binary.symbols if host else ()),
        "device_symbols": _described(device_symbols(binary, arch) if device else ()),
    }


def _described(symbols: Iterable[Symbol]) -> list[dict[str, object]]:
    """Without sizes, which would repeat a device symbol for each architecture."""
    return [
        {
            "name": name,
            "demangled": demangle(name),
            "defined": defined,
            "binding": binding,
            "hidden": hidden,
            "kind": kind,
        }
        for name, defined, binding, hidden, kind in dict.fromkeys(s[:5] for s in symbols)
    ]


def _listing(symbols: Iterable[Symbol], raw: bool) -> list[str]:
    """Each distinct symbol once."""
    spell = str if raw else demangle
    return list({_columns(s[1:5]) + spell(s[0]): None for s in dict.fromkeys(symbols)})


@cache
def _columns(traits: tuple[bool, str, bool, str]) -> str:
    defined, binding, hidden, kind = traits
    return f"  {kind if defined else 'undefined':<10}{'hidden' if hidden else binding:<7}"


def _kind(binary: Binary) -> str:
    if binary.kind != "archive":
        return _KINDS.get(binary.kind, binary.kind)
    count = len(binary.members)
    return f"{'thin ' * binary.thin}archive of {count} member{'s' * (count != 1)}"


def _counted(names: Sequence[str]) -> str:
    shown = "".join(f"\n    {demangle(name)}" for name in names[:_LISTED])
    return f"{len(names)}{shown}" + "\n    ..." * (len(names) > _LISTED)


def _rdc_state(binary: Binary) -> str:
    if count := len(binary.awaiting_device_link):
        return f"yes; {count} module{'s need' if count > 1 else ' needs'} a device link"
    if any(symbol.name.startswith(REGISTER_PREFIX) for symbol in binary.symbols):
        return "yes; device-linked"
    if any(image.relocatable for fatbin in binary.fatbins for image in fatbin):
        return "yes; device-linked" if binary.linked else "yes"
    return "no; whole-program" if binary.fatbins else "no device code"


def _runtime(binary: Binary) -> str:
    if shared := [name for name in binary.needed if name.startswith(("libcudart.", "cudart64_"))]:
        return f"shared ({shared[0]})"
    calls = [s for s in binary.symbols if s.name in ("__cudaRegisterFatBinary", "cudaMalloc")]
    if any(symbol.defined for symbol in calls):
        return "static"
    if calls:
        return "needed, but not linked" if binary.linked else "needed; chosen at the link"
    registers_itself = binary.linked and any(s.startswith(".nvFatBi") for s in binary.sections)
    return "static" if registers_itself else "none"
