"""Reading, merging and writing reports."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from pytest_cudalink.errors import CudalinkError, UnreadableFile
from pytest_cudalink.report import files
from pytest_cudalink.report.model import SCHEMA, Report, ToolchainInfo

SIZE_LIMIT = 2**30


def new_report(toolchains: Iterable[ToolchainInfo], **fields: Any) -> Report:
    def oldest_first(toolchain: ToolchainInfo) -> tuple[list[str], str]:
        return [part.zfill(8) for part in toolchain.cuda.split(".")], toolchain.id

    return Report(
        cudalink=version("pytest-cudalink"),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        toolchains=sorted({t.id: t for t in toolchains}.values(), key=oldest_first),
        **fields,
    )


def load_report(path: Path) -> Report:
    try:
        if path.stat().st_size > SIZE_LIMIT:
            raise UnreadableFile(f"{path}: larger than the limit of {SIZE_LIMIT >> 30} GiB")
        with path.open("rb") as file:
            data = file.read(SIZE_LIMIT)
    except OSError as error:
        raise UnreadableFile(f"{path}: {error.strerror}") from None
    return files.decode(data, Report, SCHEMA, path, "a JSON report")


def merged(reports: Sequence[Report]) -> Report:
    """A later report replaces what an earlier one says of the same test, except with a skip."""
    if len(reports) == 1:
        return reports[0]
    checks = {}
    for record in (record for report in reports for record in report.checks):
        key = record.name, record.toolchain
        if key not in checks or record.outcome != "skipped":
            checks[key] = record
    return new_report(
        (toolchain for report in reports for toolchain in report.toolchains),
        complete=all(report.complete for report in reports),
        seconds=sum(report.seconds for report in reports),
        gpus=list({repr(gpu): gpu for report in reports for gpu in report.gpus}.values()),
        summaries={name: text for report in reports for name, text in report.summaries.items()},
        errors=list(dict.fromkeys(error for report in reports for error in report.errors)),
        checks=list(checks.values()),
    )


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in (".json", ".html"):
        raise CudalinkError(f"the name of a report must end in .json or .html, not `{path.name}`")
    files.check_writable(path)


def write_report(report: Report, path: Path) -> None:
    check_destination(path)
    if path.suffix.lower() == ".html":
        from pytest_cudalink.report.page import render_page

        data = render_page(report).encode()
    else:
        data = msgspec.json.format(msgspec.json.encode(report), indent=1) + b"\n"
    with files.replacing(path) as file:
        file.write(data)
