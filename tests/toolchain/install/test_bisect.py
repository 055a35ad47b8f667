import json

import pytest

from pytest_cudalink.report.bisection import search

BISECT = ("bisect", "--from=conda-forge")
FAILS_ON = """
    import pytest

    def test_watched(cuda_toolchain):
        version = cuda_toolchain.version.release[:2]
        if version == (12, 2):
            pytest.skip()
        assert version < (12, 3)

    def test_another_fault(cuda_toolchain):
        assert cuda_toolchain.version.release[:2] != (12, 1)
"""


@pytest.mark.parametrize("first_bad", range(1, 12))
def test_the_search_halves(first_bad):
    tried = []

    def judge(version):
        tried.append(version)
        return "bad" if version >= first_bad else "good"

    assert search(range(12), judge) == [first_bad - 1, first_bad]
    assert len(tried) <= 4


def test_it_finds_that_13_0_hides_kernels(cuda_12_and_13, exported_kernel, project, shop):
    for version, toolkit in zip(("12.8", "12.9", "13.0"), [0, 0, 1], strict=True):
        shop.add_toolkit(version, cuda_12_and_13[toolkit].nvcc)
    project.case(exported_kernel)
    result = shop.cudalink(*BISECT, "--good=12.8", "--bad=13.0", "--", *project.arguments())
    assert result.returncode == 1, result.stderr
    assert result.stdout.splitlines() == [
        "CUDA 13.0 is the first bad version; 12.9 is the last good one.",
        "  case::kernels::symbols: passed -> failed",
    ]
    assert {"12.8", "12.9"} <= set(shop.toolkits())


def test_only_the_failing_tests_count_and_a_skip_is_no_verdict(project, shop):
    for minor in range(4):
        shop.add_toolkit(f"12.{minor}")
    project.write("test_it.py", FAILS_ON)
    ends = ["--good=12.0", "--bad=12.3", "--json"]
    found = json.loads(shop.cudalink(*BISECT, *ends, "--", *project.arguments()).stdout)
    assert (found["last_good"], found["untestable"], found["first_bad"]) == (
        "12.1",
        ["12.2"],
        "12.3",
    )


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--good=12.1 --bad=12.0 --", 2, "CUDA 12.1 is not good: test_it.py::test_another_fault"),
        ("--good=12.0 --bad=12.1 -- -k watched", 0, "Nothing fails on CUDA 12.1"),
        ("--good=12.1 --bad=12.0 --changes --", 1, "CUDA 12.0 is the first bad version"),
        ("--good=12.0 --bad=12.1 -- -k nothing", 2, "pytest exited with 5"),
        ("--good=12.0 --bad=12.1 -- --cuda-toolkit=12.0", 2, "leave --cuda-toolkit out"),
    ],
)
def test_the_ends_are_checked(project, shop, words, status, message):
    for version in ("12.0", "12.1"):
        shop.add_toolkit(version)
    project.write("test_it.py", FAILS_ON)
    result = shop.cudalink(*BISECT, *words.split(), *project.arguments())
    assert result.returncode == status
    assert message in result.stdout + result.stderr
