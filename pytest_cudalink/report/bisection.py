"""Searching a list of versions for the first on which tests go wrong."""

from collections.abc import Callable, Sequence
from typing import Literal, TypeVar

from pytest_cudalink.report.baseline import compare
from pytest_cudalink.report.model import Change, Report

Judgement = Literal["good", "bad", "untestable"]
_Version = TypeVar("_Version")


def search(versions: Sequence[_Version], judge: Callable[[_Version], Judgement]) -> list[_Version]:
    """The last good version, any that could not be tested, and the first bad one.

    The first of `versions` is known to be good, and the last to be bad.
    """
    good, bad = 0, len(versions) - 1
    untestable: set[int] = set()
    while untried := [index for index in range(good + 1, bad) if index not in untestable]:
        middle = untried[len(untried) // 2]
        match judge(versions[middle]):
            case "good":
                good = middle
            case "bad":
                bad = middle
            case "untestable":
                untestable.add(middle)
    return list(versions[good : bad + 1])


def changed_results(good: Report, other: Report, any_change: bool) -> list[Change]:
    """The tests that ran both times and now fail or, with `any_change`, go differently at all."""
    failed = {check.name for check in other.checks if check.outcome == "failed"}
    return [
        change
        for change in compare(good, other).changes
        if change.kind in ("outcome", "cause")
        and change.before != ["skipped"]
        and (any_change or change.name in failed)
    ]


def judge(good: Report, other: Report, watched: set[str], any_change: bool) -> Judgement:
    """Only the `watched` tests count, so that another fault in between does not mislead."""
    if any(change.name in watched for change in changed_results(good, other, any_change)):
        return "bad"
    ran = {check.name for check in other.checks if check.outcome != "skipped"}
    return "good" if watched <= ran else "untestable"
