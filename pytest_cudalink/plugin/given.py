"""Hypothesis tests that build. Its defaults suit neither `cuda_build` nor a compiler's pace."""

import inspect

import pytest
from hypothesis import HealthCheck, settings

_REUSABLE = {"cuda_build", "cuda_case"}
_SETTINGS = "_hypothesis_internal_use_settings"  # where Hypothesis' own plugin adjusts them too


def allow_building(item: pytest.Item) -> None:
    """Lift the default deadline, and the objection to our fixtures, but not to any other."""
    assert isinstance(item, pytest.Function)
    test = item.function
    current: settings = getattr(test, _SETTINGS)
    fixtures = item._fixtureinfo.name2fixturedefs
    asked_for = inspect.signature(test).parameters.keys() & fixtures.keys()
    suppressed = list(current.suppress_health_check)
    if all(fixtures[name][-1].scope != "function" for name in asked_for - _REUSABLE):
        suppressed.append(HealthCheck.function_scoped_fixture)
    deadline = None if current.deadline == settings().deadline else current.deadline
    setattr(test, _SETTINGS, settings(current, deadline=deadline, suppress_health_check=suppressed))
