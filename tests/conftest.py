import shutil
import textwrap
from pathlib import Path

import pytest

COMMON = Path(__file__).parents[1] / "cases" / "common"


class Project:
    """A user's project in a temporary directory, tested by a real pytest."""

    def __init__(self, pytester, cache_dir):
        self.pytester = pytester
        self.path = pytester.path
        self.cache_dir = cache_dir

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def case(self, text, name="case"):
        """`@common/` names the reference cases' sources, whose objects the cache has."""
        return self.write(f"{name}/cudalink.toml", text.replace("@common/", f"{COMMON}/"))

    def script(self, name, body):
        path = self.write(name, "#!/bin/sh\n" + textwrap.dedent(body))
        path.chmod(0o755)
        return path

    def nvcc_wrapper(self, before):
        """An nvcc that first runs these shell lines, to inject a fault."""
        return self.script(
            "bin/nvcc", f'{textwrap.dedent(before)}\nexec {shutil.which("nvcc")} "$@"'
        )

    def arguments(self, *args):
        return [f"--cuda-cache-dir={self.cache_dir}", "-p", "no:cacheprovider", *map(str, args)]

    def run(self, *args):
        """In this process, which is quicker."""
        return self.pytester.runpytest_inprocess(*self.arguments(*args))

    def run_apart(self, *args):
        return self.pytester.runpytest_subprocess(*self.arguments(*args), timeout=300)


def pytest_sessionstart():
    """pytester forgets the modules that an in-process run imported, so import them beforehand."""
    import pytest_cudalink.binary.reader
    import pytest_cudalink.plugin.run  # noqa: F401


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory, worker_id):
    base = tmp_path_factory.getbasetemp()
    return (base if worker_id == "master" else base.parent) / "shared-cache"


@pytest.fixture
def project(pytester, shared_cache, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    return Project(pytester, shared_cache)
