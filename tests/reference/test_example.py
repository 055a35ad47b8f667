import re
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/squares"

pytestmark = pytest.mark.cudalink_requires(programs=["cmake"])


@pytest.fixture
def installed(tmp_path):
    """The Python of an environment with the wheel installed, and our own dependencies behind it."""
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    (packages,) = home.glob("lib/*/site-packages")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    python = home / "bin/python"
    subprocess.run([*pip, "--python", python, "install", "--no-deps", wheel], check=True)
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    return python


def test_the_example_and_a_new_case_pass_with_the_installed_wheel(
    installed, project, cuda_toolchain
):
    shutil.copytree(EXAMPLE, project.path, dirs_exist_ok=True)
    run = project.pytester.run
    where = run(installed, "-c", "import pytest_cudalink; print(pytest_cudalink.__file__)")
    assert Path(where.outlines[0]).is_relative_to(installed.parents[1])
    assert run(installed.with_name("cudalink"), "new", "tests/new", "--from=whole-program").ret == 0

    options = project.arguments(f"--cuda-toolkit={cuda_toolchain.toolkit.nvcc}", "--cuda-gpu=off")
    result = run(installed, "-m", "pytest", "-v", "--cuda-strict", *options)
    result.assert_outcomes(passed=16, skipped=5)
    result.stdout.fnmatch_lines(["*with-find-package::load*PASSED*", "*tests/new/*PASSED*"])


def test_the_example_notices_a_library_that_lacks_its_device_link(project, cuda_toolchain):
    shutil.copytree(EXAMPLE, project.path, dirs_exist_ok=True)
    lists = project.path / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("CUDA_RESOLVE_DEVICE_SYMBOLS ON", ""))
    result = project.run(f"--cuda-toolkit={cuda_toolchain.toolkit.nvcc}", "-k", "build")
    result.assert_outcomes(passed=1, failed=2)
    assert result.stdout.str().count("cause: missing-device-link") >= 2


def test_the_guide_quotes_the_example():
    guide = (ROOT / "docs/testing-your-library.md").read_text()
    files = [*EXAMPLE.rglob("*.toml"), *EXAMPLE.rglob("*.py")]
    example = "".join(file.read_text() for file in files)
    quoted = re.findall(r"```(?:toml|python)\n(.*?)```", guide, re.DOTALL)
    assert quoted
    assert [block for block in quoted if block not in example] == []
