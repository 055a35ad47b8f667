"""The entry point. It imports only the subcommand that was asked for."""

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from pytest_cudalink.errors import CudalinkError

# Each name is a module beside this one, with `add_arguments(parser)` and `run(args) -> int`.
SUBCOMMANDS = {
    "explain": "run a failing command, or read its log, and give the cause and the fix",
    "check": "find, with no GPU, what will fail at load or launch",
    "inspect": "show the architectures, kernels and symbols of binaries",
    "new": "start a case from a copy of a reference case",
    "cache": "show where the step cache is and how large, or empty it",
    "toolkit": "list, install and remove CUDA toolkits",
    "bisect": "find the first toolkit version on which some tests fail",
    "report": "merge JSON reports, and show what differs between toolchains",
    "fuzz": "test a toolchain on generated link graphs",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="cudalink",
        description="Diagnose and test CUDA linking.",
        epilog="Exit status: 0 nothing found, 1 findings, 2 a wrong call or unreadable input.",
    )
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in SUBCOMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name in words[:1]:
            module = importlib.import_module(f"{__package__}.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run_subcommand=module.run)
    args = parser.parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = args.run_subcommand(args)
        sys.stdout.flush()
    except CudalinkError as error:
        print(f"cudalink: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as under `| head`; the flush at exit must not fail again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status
