"""`cudalink report`: merging and comparing stored reports, with no toolchain."""

import argparse
from pathlib import Path

from pytest_cudalink.report import baseline, differences, storage


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="a JSON report")
    parser.add_argument(
        "--baseline", type=Path, metavar="FILE", help="list the changes since this JSON report"
    )
    parser.add_argument(
        "--output",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="write the merged report, as .json or .html; repeats",
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="cut no list short")


def run(args: argparse.Namespace) -> int:
    report = storage.merged([storage.load_report(path) for path in args.files])
    if args.baseline:
        report.baseline = baseline.compare(storage.load_report(args.baseline), report)
    for path in args.output:
        storage.write_report(report, path)
    if args.baseline and report.baseline:
        print(*baseline.summary_lines(report.baseline, in_full=args.verbose), sep="\n")
        return int(bool(report.baseline.changes))
    table = differences.markdown_table(report)
    print("\n".join(table) or "No target behaves differently from one toolchain to another.")
    return int(bool(table))
