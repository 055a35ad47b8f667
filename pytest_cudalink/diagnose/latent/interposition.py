"""Names that two files define, where one file's code ends up bound to the other's definition."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

from pytest_cudalink.binary.device import kernel_code
from pytest_cudalink.binary.names import REGISTER_PREFIX
from pytest_cudalink.diagnose.files import Unit
from pytest_cudalink.diagnose.latent.hazard import at_launch
from pytest_cudalink.diagnose.rules.wording import quoted
from pytest_cudalink.diagnose.scene import Judged, Scene, Verdict

_COMPARED_KERNELS = 20
_LINK_STUB_STATIC = re.compile(rf"_ZZ\d+({REGISTER_PREFIX}\w+)E3__p")


def device_links_of_two_files(scene: Scene) -> Iterator[Judged]:
    for first, second in _pairs(scene):
        for name in _exported_by_both(first, second):
            module = name.removeprefix(REGISTER_PREFIX)
            if module == name:
                continue
            waits_for_it = (
                module not in second.modules and second.linked_modules - first.linked_modules
            )
            if name in second.bound_by_loader or waits_for_it:
                evidence = (
                    f"{scene.label(first)} and {scene.label(second)} each have a device link that"
                    f" exports `{name}`. The loader binds both to the first, so the second is never"
                    " registered."
                )
                yield at_launch(Verdict("duplicate-device-link", evidence, [first, second]), name)


def forced_device_links(scene: Scene) -> Iterator[Judged]:
    """`--allow-multiple-definition` drops the second function, but not its static variable."""
    for unit in scene.own_units:
        names = [s.name for s in unit.binary.symbols if s.defined and REGISTER_PREFIX in s.name]
        statics = Counter(
            found[1] for name in names if (found := _LINK_STUB_STATIC.fullmatch(name))
        )
        for name in statics - Counter(names) if unit.linked_modules else ():
            if name in unit.holds:
                evidence = (
                    f"{scene.label(unit)} holds two device links that define `{name}`. The linker"
                    " kept the first, so the second is never registered."
                )
                yield at_launch(Verdict("duplicate-device-link", evidence, [unit]), name)


def colliding_device_links(scene: Scene, units: Sequence[Unit]) -> Iterator[Judged]:
    """Among objects and archives: two links that overlap, where each is needed for the rest."""
    links = [unit for unit in units if unit.linked_modules]
    for first, second in combinations(links, 2):
        both_linked = all(
            not one.binary.member or one.linked_modules - other.linked_modules
            for one, other in ((first, second), (second, first))
        )
        for name in _exported_by_both(first, second) if both_linked else ():
            if name.startswith(REGISTER_PREFIX):
                evidence = f"{scene.label(first)} and {scene.label(second)} both define `{name}`."
                yield at_launch(Verdict("duplicate-device-link", evidence, [first, second]), name)


def interposed_kernels(scene: Scene) -> Iterator[Judged]:
    for first, second in _pairs(scene):
        taken = [
            name
            for name in _exported_by_both(first, second)
            if name in second.bound_by_loader and _may_be_kernel(second, name)
        ]
        kernels = [name for name in taken if second.has_kernel(name) and first.has_kernel(name)]
        for index, name in enumerate(kernels):
            if not all("__cudaRegisterFatBinary" in unit.needs for unit in (first, second)):
                harm = "they do not share a CUDA runtime"
            elif index < _COMPARED_KERNELS and _code_differs(first, second, name):
                harm = "their code differs"
            else:
                continue
            evidence = (
                f"{scene.label(first)} and {scene.label(second)} both export the kernel"
                f" {quoted(name)}. The loader binds both to the first, and {harm}."
            )
            yield at_launch(Verdict("interposed-kernel", evidence, [first, second]), name)


def _pairs(scene: Scene) -> Iterator[tuple[Unit, Unit]]:
    """Files with device code, the one that the loader searches earlier first."""
    return combinations((unit for unit in scene.units if unit.images), 2)


def _exported_by_both(first: Unit, second: Unit) -> list[str]:
    return sorted(first.defines.keys() & second.defines.keys())


def _may_be_kernel(unit: Unit, name: str) -> bool:
    """A quick test that spares unpacking device code for `_init` and the C++ library's names."""
    return unit.defines[name].kind == "function" and not re.match(
        r"_ZN?K?S[ta]|_init$|_fini$", name
    )


def _code_differs(first: Unit, second: Unit, name: str) -> bool:
    one, other = kernel_code(first.binary, name), kernel_code(second.binary, name)
    return any(one[arch] != other[arch] for arch in one.keys() & other.keys())
