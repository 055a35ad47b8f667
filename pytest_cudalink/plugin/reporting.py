"""`--cuda-report` and `--cuda-baseline`."""

import time
from typing import Any

import msgspec
import pytest

from pytest_cudalink.errors import CudalinkError
from pytest_cudalink.plugin import options, records
from pytest_cudalink.plugin.collection import CheckItem
from pytest_cudalink.plugin.importing import ImportedItem
from pytest_cudalink.plugin.state import run_state
from pytest_cudalink.report import baseline, recording, storage
from pytest_cudalink.report.model import Comparison, GpuInfo, Record, ToolchainInfo


class _Parcel(msgspec.Struct):
    record: Record
    toolchain: ToolchainInfo | None
    summary: str = ""
    gpu: GpuInfo | None = None


_POST = records.Post("record", _Parcel)
_PARCEL: pytest.StashKey[_Parcel] = pytest.StashKey()


def register(config: pytest.Config) -> None:
    config.pluginmanager.register(Recorder(), "cudalink-recorder")
    if not records.is_worker(config):
        config.pluginmanager.register(Reporter(config), "cudalink-reporter")


class Recorder:
    """Describes each CUDA test, in the process that runs it."""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> records.MakeReport:
        report = yield
        if not item.get_closest_marker("cudalink"):
            return report
        if report.when == "setup":
            item.stash[_PARCEL] = _new_parcel(item)
        parcel = item.stash[_PARCEL]
        if report.when != "teardown" or report.failed:
            redact = recording.redactor_for(item.case if isinstance(item, CheckItem) else None)
            records.add_outcome(parcel.record, report, redact)
            if isinstance(item, CheckItem | ImportedItem) and item.verdict:
                recording.add_verdict(parcel.record, item.verdict, redact)
            _POST.send(report, parcel)
        if report.when == "teardown":
            del item.stash[_PARCEL]
        return report


class Reporter:
    """Gathers the records, compares them, and writes the files."""

    def __init__(self, config: pytest.Config) -> None:
        self._began = time.monotonic()
        names = options.values(config, "report")
        self._paths = [options.anchored(config, "report", name) for name in names]
        for path in self._paths:
            storage.check_destination(path)
        name = options.text(config, "baseline")
        earlier = options.anchored(config, "baseline", name) if name else None
        self._baseline = storage.load_report(earlier) if earlier else None
        self._parcels: dict[tuple[str, Any], _Parcel] = {}
        self._errors: list[str] = []
        self._comparison: Comparison | None = None
        self._notes: list[str] = []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(recording.redactor_for(None)(report.longreprtext))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        sender = records.sender_of(report)
        if parcel := _POST.take(report):
            self._parcels[sender] = parcel
        elif report.failed and sender in self._parcels:  # its worker crashed
            records.add_outcome(self._parcels[sender].record, report, recording.redactor_for(None))

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if exitstatus == pytest.ExitCode.USAGE_ERROR or not records.runs_tests(session.config):
            return
        # Sorted, since workers report in any order; each target's checks stay together.
        parcels = sorted(self._parcels.values(), key=lambda parcel: _position(parcel.record))
        report = storage.new_report(
            (parcel.toolchain for parcel in parcels if parcel.toolchain),
            complete=records.ran_to_the_end(session, exitstatus),
            seconds=round(time.monotonic() - self._began, 3),
            gpus=list({repr(parcel.gpu): parcel.gpu for parcel in parcels if parcel.gpu}.values()),
            summaries={parcel.record.case: parcel.summary for parcel in parcels if parcel.summary},
            errors=list(dict.fromkeys(self._errors)),
            checks=[parcel.record for parcel in parcels],
        )
        if self._baseline:
            self._comparison = report.baseline = baseline.compare(self._baseline, report)
        for path in self._paths:
            try:
                storage.write_report(report, path)
                self._notes.append(f"cudalink: wrote {path}")
            except CudalinkError as error:
                self._notes.append(records.not_written(session, error))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._comparison:
            terminalreporter.section("CUDA baseline")
            in_full = terminalreporter.verbosity > 0
            for line in baseline.summary_lines(self._comparison, in_full=in_full):
                terminalreporter.write_line(line)
        for note in self._notes:
            terminalreporter.write_line(note)


def _new_parcel(item: pytest.Item) -> _Parcel:
    if isinstance(item, ImportedItem):
        parcel = _Parcel(item.new_record(), item.exported.toolchain, item.exported.summary)
    else:
        toolchain = records.toolchain_of(item)
        summary = item.case.summary if isinstance(item, CheckItem) else ""
        info = recording.toolchain_info(toolchain) if toolchain else None
        parcel = _Parcel(records.new_record(item), info, summary)
    if item.get_closest_marker("cudalink_gpu") and (gpu := run_state(item.config).gpus.current):
        parcel.gpu = recording.gpu_info(gpu)
    return parcel


def _position(record: Record) -> tuple[object, ...]:
    stage = ["build", "symbols", "load", "run", "test"].index(record.check)
    return record.case, record.values, record.toolchain, len(record.graph), record.target, stage
