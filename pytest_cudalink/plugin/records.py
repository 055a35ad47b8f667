"""Describing a test for a report or an export, and getting that to the process that writes it."""

from collections.abc import Generator
from typing import Any, Generic, TypeVar

import msgspec
import pytest

from pytest_cudalink.errors import CudalinkError
from pytest_cudalink.plugin.collection import CheckItem
from pytest_cudalink.report.model import Record
from pytest_cudalink.report.recording import link_graph, portable_name
from pytest_cudalink.report.redaction import Redactor, storable
from pytest_cudalink.toolchain.toolchain import Toolchain

MakeReport = Generator[None, pytest.TestReport, pytest.TestReport]
_Parcel = TypeVar("_Parcel")


def toolchain_of(item: pytest.Item) -> Toolchain | None:
    toolchain = getattr(getattr(item, "callspec", None), "params", {}).get("cuda_toolchain")
    return toolchain if isinstance(toolchain, Toolchain) else None


def new_record(item: pytest.Item) -> Record:
    """The record of a test that has not ended. It counts as failed until it does."""
    toolchain = toolchain_of(item)
    toolchain_id = toolchain.id if toolchain else ""
    callspec = getattr(item, "callspec", None)
    parameters = (callspec.id if callspec else "").replace(toolchain_id, "").replace("--", "-")
    record = Record(
        id=storable(item.nodeid),
        case=portable_name(item.path, item.config.rootpath),
        target=storable(item.nodeid.partition("::")[2].partition("[")[0]),
        check="test",
        values=storable(parameters.strip("-")),
        toolchain=toolchain_id,
        outcome="failed",
        message="the test did not end",
    )
    if isinstance(item, CheckItem):
        _, targets = item.case.variants[item.variant]
        record.case = portable_name(item.case.directory, item.config.rootpath)
        record.target, record.check = item.target, item.check
        record.graph = link_graph(targets, item.target)
    return record


def add_outcome(record: Record, report: pytest.TestReport, redact: Redactor) -> None:
    """Take in one phase of the test. One that passed says nothing, unless it is the call."""
    record.seconds = round(record.seconds + report.duration, 3)
    if report.skipped:
        why = report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected to fail"
        record.outcome, record.message = "skipped", redact(why.removeprefix("Skipped: "))
    elif report.failed:
        earlier = record.message if report.when == "teardown" else ""
        record.outcome = "failed"
        record.message = f"{earlier}\n{redact(report.longreprtext)}".strip()
    elif report.when == "call":
        record.outcome, record.message = "passed", ""


class Post(Generic[_Parcel]):
    """Parcels travel on test reports, which xdist brings from its workers over any gateway."""

    def __init__(self, name: str, model: type[_Parcel]) -> None:
        self._attribute = f"cudalink_{name}"
        self._model = model

    def send(self, report: pytest.TestReport, parcel: _Parcel) -> None:
        setattr(report, self._attribute, msgspec.msgpack.encode(parcel))

    def take(self, report: pytest.TestReport) -> _Parcel | None:
        """Taken off, since pytest keeps reports to the end and other plugins store them."""
        data = vars(report).pop(self._attribute, None)
        return msgspec.msgpack.decode(data, type=self._model) if data else None


def sender_of(report: pytest.TestReport) -> tuple[str, Any]:
    """Tells runs of a test apart: `--dist each` has one on every worker."""
    return report.nodeid, getattr(report, "node", None)


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def runs_tests(config: pytest.Config) -> bool:
    idle = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")
    return not any(config.getoption(option, False) for option in idle)


def ran_to_the_end(session: pytest.Session, exitstatus: int) -> bool:
    ended = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
    return exitstatus in ended and not (session.shouldfail or session.shouldstop)


def not_written(session: pytest.Session, error: CudalinkError) -> str:
    """A run that could not write what it was asked for must not end as a success."""
    if session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        session.exitstatus = pytest.ExitCode.USAGE_ERROR
    return f"cudalink: {error}"
