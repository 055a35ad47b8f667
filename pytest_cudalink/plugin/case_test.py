"""The test function behind every check of every case."""

import pytest

from pytest_cudalink.plugin.case_access import CudaCase


def test_check(request: pytest.FixtureRequest, cuda_case: CudaCase) -> None:
    request.node.make_check(cuda_case.build)
