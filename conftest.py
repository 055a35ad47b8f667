"""Bare `pytest` runs the reference cases, and `pytest tests` the plugin's own tests.

To test your own toolchains in every run, return them from `pytest_cudalink_toolchains` here.
"""

import pytest


def pytest_configure(config):
    if not hasattr(config.hook, "pytest_cudalink_toolchains"):
        raise pytest.UsageError("pytest-cudalink is not installed: run `pip install -e .` first")
