"""Asking the real dynamic loader whether a file resolves. No GPU is needed."""

import re
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from pytest_cudalink.binary.names import matcher
from pytest_cudalink.diagnose.finding import Finding, Fix
from pytest_cudalink.errors import Unmet
from pytest_cudalink.execute.launcher import DRIVER, Launched, Launcher, library_path_for
from pytest_cudalink.toolchain.toolchain import Toolchain

# What `ldd -r` sets: map the libraries and bind every symbol, but run nothing.
_TRACE = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_WARN": "1", "LD_BIND_NOW": "1"}
_MAPPED = re.compile(r"^\t(\S+) => (/.*) \(0x\w+\)$", re.MULTILINE)
_UNDEFINED = re.compile(r"undefined symbol: ([^\s,]+)")
_NOT_FOUND = re.compile(r"=> not found|version `.*' not found")
_NO_DRIVER = re.compile(re.escape(DRIVER) + r"( => not found|: cannot open)")
_TOOLKIT_LIBRARY = re.compile(
    r"lib(cudart|cublas(Lt)?|cufftw?|curand|cusolver|cusparse|npp\w+|nvrtc|nvJitLink|nvjpeg)\.so"
)
_IMPORT = (
    "import importlib, sys; sys.path.insert(0, sys.argv[1]); importlib.import_module(sys.argv[2])"
)


def try_loading(
    launcher: Launcher,
    path: Path,
    toolchain: Toolchain,
    python: str | None,
    allow_undefined: Sequence[str],
) -> tuple[Launched, Finding | str | None]:
    """The attempt, and what is wrong: None, the offending line, or a finding already made."""
    if python:
        packages_up = path.parents[python.count(".")]
        argv = [sys.executable, "-P", "-B", "-c", _IMPORT, str(packages_up), python]
    else:
        argv = [_loader(), str(path)]
    settings = {} if python else _TRACE
    library_path = library_path_for(DRIVER, *["libpython*"] * bool(python))
    launched = launcher.run(argv, settings, {"LD_LIBRARY_PATH": library_path, "LC_ALL": "C"})
    if _NO_DRIVER.search(launched.ran.output):
        library_path = ":".join(filter(None, [library_path, _stub_as_driver(launcher, toolchain)]))
        launched = launcher.run(argv, settings, {"LD_LIBRARY_PATH": library_path, "LC_ALL": "C"})
    output = launched.ran.output
    if not launched.ran.ok:
        if not python and _needs_no_loader(path):
            ran = replace(launched.ran, returncode=0, stdout="nothing to resolve\n", stderr="")
            return replace(launched, ran=ran), None
        return launched, launched.ran.ending
    if missing := _NOT_FOUND.search(output):
        return launched, missing[0]
    for name in _UNDEFINED.findall(output):
        if not any(matcher(pattern)(name) for pattern in allow_undefined):
            return launched, name
    return launched, _from_another_toolkit(output, toolchain)


def _needs_no_loader(path: Path) -> bool:
    """A script, or a static program, on which the loader would crash."""
    from pytest_cudalink.binary.reader import read_binary

    with path.open("rb") as file:
        if file.read(2) == b"#!":
            return True
    binary = read_binary(path)
    return binary.format == "elf" and binary.kind == "executable" and not binary.needed


@cache
def _loader() -> str:
    """The loader that runs this process."""
    maps = Path("/proc/self/maps").read_text(errors="replace")
    found = re.search(r"/\S*/ld-(linux|[\d.]+\.so)\S*", maps)
    if not found:
        raise Unmet("needs the GNU C library's dynamic loader")
    return found[0]


def _stub_as_driver(launcher: Launcher, toolchain: Toolchain) -> str:
    stub = toolchain.find_library("cuda", in_toolkit=True)
    if not stub:
        raise Unmet(f"needs {DRIVER}: there is no driver, and the toolkit has no stub")
    directory = launcher.fresh_directory()
    Path(directory, DRIVER).symlink_to(stub)
    return directory


def _from_another_toolkit(trace: str, toolchain: Toolchain) -> Finding | None:
    for name, found in _MAPPED.findall(trace):
        own = [d / name for d in toolchain.toolkit.lib_dirs if (d / name).exists()]
        if _TOOLKIT_LIBRARY.match(name) and own and not any(map(Path(found).samefile, own)):
            return Finding(
                "toolkit-mismatch",
                "load",
                f"{name} is loaded from {found}, but CUDA {toolchain.version} has it at {own[0]}.",
                Fix(f"Record the toolkit's directory in the run path: -Wl,-rpath,{own[0].parent}"),
                files=(found,),
            )
    return None
