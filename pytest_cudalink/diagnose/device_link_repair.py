"""The fix for a missing, doubled or stale device link: exactly one, over everything."""

from collections.abc import Sequence
from pathlib import Path

from pytest_cudalink.diagnose.command_line import Input
from pytest_cudalink.diagnose.files import Unit, readable, units_of
from pytest_cudalink.diagnose.finding import Fix
from pytest_cudalink.diagnose.repairs import (
    arch_words,
    edited,
    files_of,
    nvcc_of,
    relink,
    unused_name,
)
from pytest_cudalink.diagnose.scene import Scene

_NO_DEVICE_LINK = ("-nodlink", "--no-device-link")


def link_device_code_once(scene: Scene, culprits: Sequence[Unit]) -> Fix | None:
    line = scene.command
    if line is None or line.mode != "link" or any(unit.binary.linked for unit in culprits):
        return _device_link_for_library(scene, culprits)
    if not scene.complete:
        return None
    old_links = [i for i in line.inputs if (units := _units(i)) and all(map(_is_link, units))]
    drop = [item.span for item in old_links]
    if line.driver == "nvcc":
        drop += [option.span for option in line.options if option.name in _NO_DEVICE_LINK]
        return show_to_nvlink(scene, [u for u in scene.own_units if u.modules], drop)
    inputs = [i for i in line.inputs if any(u.modules and not u.binary.linked for u in _units(i))]
    if not inputs:
        return None
    units = [unit for item in inputs for unit in _units(item) if unit.modules]
    dlink = unused_name(scene, "dlink", ".o")
    device_link = _device_link(scene, units, dlink)
    before = min(item.span.start for item in inputs)
    host_link = edited(line, drop=drop, insert=[(before, [dlink])])
    return relink("", device_link, host_link)


def show_to_nvlink(scene: Scene, units: Sequence[Unit], drop: Sequence[range] = ()) -> Fix | None:
    """Name by path the files that an nvcc line passes to the host linker alone."""
    if not (line := scene.command):
        return None
    hidden = [u for u in units if not u.binary.linked and not _reaches_nvlink(scene, u)]
    # An object must be named once. An archive can stay where it is, under its linker options.
    moved = [i.span for u in hidden if not u.binary.member for i in scene.inputs_of(u)]
    if not hidden and not drop:
        return None
    return relink("", [*edited(line, drop=[*drop, *moved]), *files_of(scene, hidden)])


def _reaches_nvlink(scene: Scene, unit: Unit) -> bool:
    return any(item.device_path for item in scene.inputs_of(unit))


def _device_link_for_library(scene: Scene, culprits: Sequence[Unit]) -> Fix | None:
    """The library's own link line is not known, but its objects may lie beside it."""
    unlinked = {module for unit in culprits for module in unit.modules - unit.linked_modules}
    objects = []
    for unit in scene.nearby if unlinked else ():
        if unit.modules & unlinked and not unit.binary.linked:
            objects.append(unit)
            unlinked -= unit.modules
    if unlinked or not objects:
        return None
    dlink = unused_name(scene, "dlink", ".o")
    fix = relink("", _device_link(scene, objects, dlink))
    libraries = ", ".join(files_of(scene, (unit for unit in culprits if unit.binary.linked)))
    return Fix(f"Link {libraries} again, with {dlink} among its objects.", fix.commands)


def _device_link(scene: Scene, units: Sequence[Unit], output: str) -> list[str]:
    lto = ["-dlto"] if any(kind == "lto" for unit in units for kind, _ in unit.images) else []
    files = [file for file in files_of(scene, units) if Path(file).name != "libcudadevrt.a"]
    own = [unit for unit in units if unit.path.name != "libcudadevrt.a"]
    options = [*arch_words(scene, own), *lto, "-Xcompiler", "-fPIC"]
    return [*nvcc_of(scene), *options, "-dlink", *files, "-o", output]


def _units(item: Input) -> list[Unit]:
    return units_of(readable([item.path]))


def _is_link(unit: Unit) -> bool:
    return bool(unit.linked_modules) and not unit.modules
