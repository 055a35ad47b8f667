"""The state of a run, which comes to exist only when something needs CUDA."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_cudalink.plugin.run import CudaRun

RUN: pytest.StashKey[CudaRun] = pytest.StashKey()


def run_state(config: pytest.Config) -> CudaRun:
    if RUN not in config.stash:
        from pytest_cudalink.plugin.run import CudaRun

        config.stash[RUN] = run = CudaRun(config)
        config.add_cleanup(run.close)
        config.pluginmanager.register(run, "cudalink-run")
    return config.stash[RUN]
