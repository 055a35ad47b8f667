"""The entry point. It imports nothing heavy, and does nothing until a case or a fixture is met."""

import os
from importlib import import_module
from pathlib import Path

import pytest

from pytest_cudalink.plugin import hookspecs, options
from pytest_cudalink.plugin.fixtures import cuda_build, cuda_case, cuda_gpu, cuda_toolchain
from pytest_cudalink.plugin.grid import Grid
from pytest_cudalink.plugin.state import run_state
from pytest_cudalink.plugin.terminal import Terminal

__all__ = ["cuda_build", "cuda_case", "cuda_gpu", "cuda_toolchain"]

_CASE_FILE = "cudalink.toml"
_SOURCES = (".cu", ".cuh", ".c", ".h", ".cpp", ".hpp")
_MARKERS = (
    "cudalink: a check of a CUDA link case, or a test that uses a cuda_* fixture",
    "cudalink_gpu: runs a kernel, so it needs a GPU",
    "cudalink_requires(cuda, host, arch, linker, programs, libraries): skip unless these hold",
)


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    options.validate(config)
    config.pluginmanager.register(Terminal(config), "cudalink-terminal")
    config.pluginmanager.register(Grid(), "cudalink-grid")
    features = {
        "importing": options.values(config, "import"),
        "exporting": options.text(config, "export"),
        "reporting": options.values(config, "report") or options.text(config, "baseline"),
    }
    with options.as_usage_error():
        for module in (module for module, wanted in features.items() if wanted):
            import_module(f"{__name__}.{module}").register(config)


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    config = session.config
    if patterns := ["*"] if options.flag(config, "reference") else options.values(config, "case"):
        from pytest_cudalink.cases.reference import reference_cases

        with options.as_usage_error():
            found = [d for pattern in patterns for d in reference_cases(pattern).values()]
        if not config.pluginmanager.has_plugin("dsession"):  # xdist's workers add their own
            config.args = [*config.args, *(str(d / _CASE_FILE) for d in dict.fromkeys(found))]


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    if collection_path.name.endswith(_SOURCES):  # most of a large suite, and never tests
        return os.path.isfile(os.path.join(os.path.dirname(collection_path), _CASE_FILE)) or None
    # pytest skips directories with these names as build output, but a case may have one.
    if collection_path.name in ("build", "dist") and (collection_path / _CASE_FILE).is_file():
        ignored = [Path(path).absolute() for path in config.getoption("ignore") or ()]
        return collection_path in ignored
    return None


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name != _CASE_FILE:
        return None
    from pytest_cudalink.plugin.collection import CaseFile

    return CaseFile.at(file_path, parent)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "cuda_toolchain" in metafunc.fixturenames:
        run_state(metafunc.config).parametrize(metafunc)


def pytest_itemcollected(item: pytest.Item) -> None:
    names = getattr(item, "fixturenames", ())
    if "cuda_gpu" in names:
        item.add_marker("cudalink_gpu")
    if "cuda_build" in names and hasattr(getattr(item, "function", None), "hypothesis"):
        from pytest_cudalink.plugin.given import allow_building

        allow_building(item)
    if "cuda_gpu" in names or "cuda_toolchain" in names:
        run_state(item.config)
        if not item.get_closest_marker("cudalink"):
            item.add_marker("cudalink")
    elif item.get_closest_marker("cudalink_requires"):
        run_state(item.config)
