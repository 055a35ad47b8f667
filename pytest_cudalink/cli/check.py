"""`cudalink check`: what will fail at load or launch."""

import argparse
import os
import tempfile
from pathlib import Path

from msgspec.structs import replace

from pytest_cudalink.cli.findings import add_json_option, report
from pytest_cudalink.cli.targets import binaries_under, unpack_wheel
from pytest_cudalink.diagnose.finding import Finding
from pytest_cudalink.diagnose.hazards import Survey, survey
from pytest_cudalink.errors import UnreadableFile
from pytest_cudalink.toolchain.arch import Arch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="a program, library, archive, object, directory or wheel",
    )
    parser.add_argument("--arch", help="also check that kernels can run on this GPU, as sm_90")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    arch = Arch.parse(args.arch) if args.arch else None
    named, found, wheels = [], [], []
    for path in args.paths:
        if os.path.isdir(path):
            inside, packed = list(binaries_under(path)), sorted(path.rglob("*.whl"))
            if not inside and not packed:
                raise UnreadableFile(f"{path}: holds no objects, libraries, programs or wheels")
            found += inside
            wheels += packed
        elif path.suffix == ".whl" and os.path.isfile(path):
            wheels.append(path)
        else:
            named.append(path)
    surveys = [survey(named, found, arch=arch), *(_survey_wheel(w, arch) for w in wheels)]
    findings = [finding for each in surveys for finding in each.findings]
    notes = [] if findings else ["Nothing found."]
    if absent := sorted({name for each in surveys for name in each.absent}):
        notes.append(f"Needed but not found here, so not checked: {', '.join(absent)}.")
    if not arch and not findings:
        notes.append("Architectures were not checked: name the GPU with --arch.")
    return report(findings, notes, as_json=args.json)


def _survey_wheel(wheel: Path, arch: Arch | None) -> Survey:
    with tempfile.TemporaryDirectory(prefix="cudalink-") as scratch:
        unpack_wheel(wheel, Path(scratch))
        shown = os.path.relpath(scratch) if Path(scratch).is_relative_to(Path.cwd()) else scratch
        try:
            result = survey([], list(binaries_under(Path(scratch))), arch=arch, packaged=True)
        except UnreadableFile as error:
            raise UnreadableFile(str(error).replace(scratch, str(wheel))) from None
    return result._replace(findings=[_renamed(f, shown, str(wheel)) for f in result.findings])


def _renamed(finding: Finding, old: str, new: str) -> Finding:
    return replace(
        finding,
        message=finding.message.replace(old, new),
        files=tuple(file.replace(old, new) for file in finding.files),
        fix=replace(finding.fix, text=finding.fix.text.replace(old, new), commands=()),
    )
