"""The hooks that a root `conftest.py` or another plugin can implement."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_cudalink.toolchain.selection import ToolchainSpec


@pytest.hookspec(firstresult=True)
def pytest_cudalink_toolchains(config: pytest.Config) -> Sequence[ToolchainSpec] | None:
    """Choose the run's toolchains, as ToolchainSpecs or dicts of their fields.

    A field left out takes the values of its option, or its default. None leaves it to the options.
    """
