"""What an nvcc says about itself and about the toolkit behind it."""

import os
import re
import shlex
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.version import Version

from pytest_cudalink import process
from pytest_cudalink.errors import CudalinkError

_PROGRAMS = ("nvcc", "nvcc.profile", "cudafe++", "ptxas", "fatbinary", "nvlink", "crt/link.stub")
_HOST_LIMITS = {
    "gcc": (re.compile(r"^#if __GNUC__ > (\d+)\s*$", re.MULTILINE), 0),
    "clang": (re.compile(r"^#if \(__clang_major__ >= +(\d+)\)", re.MULTILINE), -1),
}


@dataclass(frozen=True)
class Toolkit:
    """A CUDA toolkit. `nvcc` may be a wrapper script: the directories are those behind it."""

    nvcc: Path
    version: Version
    origin: str
    bin_dir: Path
    nvvm_dir: Path
    include_dirs: tuple[Path, ...]
    lib_dirs: tuple[Path, ...]
    stub_dirs: tuple[Path, ...]
    architectures: tuple[int, ...]
    finds_own_libraries: bool

    @property
    def wrapped(self) -> bool:
        return self.nvcc.resolve() != (self.bin_dir / "nvcc").resolve()

    @property
    def tool_files(self) -> list[Path]:
        """The files whose replacement can change what nvcc makes."""
        return [
            self.nvcc,
            *(self.bin_dir / name for name in _PROGRAMS),
            self.nvvm_dir / "bin/cicc",
            *self.nvvm_dir.glob("libdevice/*.bc"),
            *self.nvvm_dir.glob("lib64/libnvvm.so"),
        ]

    @cached_property
    def newest_host_compilers(self) -> dict[str, int]:
        """The last major version that nvcc accepts, for `gcc` and for `clang`."""
        headers = (directory / "crt/host_config.h" for directory in self.include_dirs)
        text = "".join(header.read_text() for header in headers if header.is_file())
        return {
            family: int(found[-1]) + adjustment
            for family, (pattern, adjustment) in _HOST_LIMITS.items()
            if (found := pattern.findall(text))
        }


def injected_flags(env: Mapping[str, str]) -> str:
    """What nvcc adds to every command line from the environment."""
    return " ".join(env.get(f"NVCC_{end}_FLAGS", "") for end in ("PREPEND", "APPEND"))


def describe_toolkit(nvcc: Path, origin: str) -> Toolkit:
    """Ask `nvcc`. A dry run prints its profile, which sees through any wrapper."""
    env = {k: v for k, v in process.tool_environment().items() if not k.startswith("NVCC_")}
    questions = [["--version"], ["--dryrun", "-E", "-x", "cu", os.devnull], ["--list-gpu-code"]]
    with ThreadPoolExecutor() as pool:
        banner, dry_run, codes = pool.map(lambda q: process.run([nvcc, *q], env=env), questions)
    version = re.search(r"release [\d.]+, V(\d+(?:\.\d+)*)", banner.stdout)
    if not version:
        said = banner.output.strip()[:300] or "nothing"
        raise CudalinkError(f"{nvcc} ({origin}) is not a working nvcc: `--version` said {said}")
    profile = dict(re.findall(r"^#\$ (\w+)=(.*)$", dry_run.output, re.MULTILINE))
    if "NVVMIR_LIBRARY_DIR" not in profile:
        raise CudalinkError(
            f"{nvcc} ({origin}) finds no nvcc.profile beside it, so the toolkit is incomplete."
            " Name the nvcc inside a whole toolkit with --cuda-toolkit."
        )
    bin_dir = Path(profile["_HERE_"]).resolve()
    searched = _directories(profile.get("LIBRARIES", ""))
    lib_dirs = [directory for directory in searched if directory.name != "stubs"]
    stub_dirs = [directory for directory in searched if directory.name == "stubs"]
    includes = _directories(f"{profile.get('INCLUDES', '')} {profile.get('SYSTEM_INCLUDES', '')}")
    return Toolkit(
        nvcc=nvcc,
        version=Version(version[1]),
        origin=origin,
        bin_dir=bin_dir,
        nvvm_dir=Path(profile["NVVMIR_LIBRARY_DIR"]).parent.resolve(),
        include_dirs=tuple(includes) or (Path("/usr/include"),),  # as Debian packages it
        lib_dirs=tuple(lib_dirs) or (bin_dir.parent / "lib",),  # 13.0's wheels have no lib64
        stub_dirs=tuple(stub_dirs),
        architectures=tuple(sorted({int(code) for code in re.findall(r"sm_(\d+)", codes.stdout)})),
        finds_own_libraries=bool(lib_dirs),
    )


def _directories(flags: str) -> list[Path]:
    paths = (Path(re.sub(r"^-[IL]", "", word)) for word in shlex.split(flags))
    return [path.resolve() for path in paths if path.is_absolute() and path.is_dir()]
