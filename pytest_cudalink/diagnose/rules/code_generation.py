"""Objects that were compiled in a way that this link cannot use."""

import os
from collections.abc import Sequence

from pytest_cudalink.diagnose.files import Unit
from pytest_cudalink.diagnose.finding import Fix
from pytest_cudalink.diagnose.repairs import add_flags, nvcc_of, recompile
from pytest_cudalink.diagnose.rules.wording import labels, listed, who_needs
from pytest_cudalink.diagnose.scene import Scene, Verdict
from pytest_cudalink.diagnose.symptoms import Symptom

_USE_PIC = recompile("-Xcompiler", "-fPIC", host_flags=["-fPIC"])
_NO_HOST_LTO = recompile("-Xcompiler", "-fno-lto")
_USE_DEVICE_LTO = add_flags("-dlto")


def missing_pic(symptom: Symptom, scene: Scene) -> Verdict:
    named = {os.path.basename(file) for file in symptom.files}
    units = [
        unit
        for unit in scene.units
        if os.path.basename(scene.label(unit)) in named and not unit.binary.linked
    ]
    which = labels(scene, units) or listed(symptom.files) or "An object"
    evidence = f"{which} is not position-independent code."
    if any(unit.linked_modules for unit in units):
        advice = f"Give -Xcompiler -fPIC to `{nvcc_of(scene)[0]} -dlink` too."
        return Verdict("missing-pic", evidence, units, advice=advice)
    return Verdict("missing-pic", evidence, units, _USE_PIC)


def host_lto(symptom: Symptom, scene: Scene) -> Verdict:
    units = _host_lto_units(scene)
    evidence = f"{labels(scene, units)}: CUDA code compiled with -flto." if units else ""
    return Verdict("host-lto", f"{evidence}\n{symptom.line}".strip(), units, _NO_HOST_LTO)


def hidden_by_host_lto(symptom: Symptom, scene: Scene) -> Verdict | None:
    """nvlink finds no device code in an object that holds only the host compiler's IR."""
    units = [unit for unit in _host_lto_units(scene) if not unit.images]
    if not units:
        return None
    evidence = (
        f"{who_needs(symptom, scene)}. {labels(scene, units)} was compiled with -flto, which leaves"
        " nvlink no device code to read."
    )
    return Verdict("host-lto", evidence, units, _NO_HOST_LTO)


def device_lto_mismatch(symptom: Symptom, scene: Scene) -> Verdict:
    units = [u for u in scene.own_units if {kind for kind, _ in u.images} & {"lto"}]
    evidence = f"{labels(scene, units)} holds LTO code.\n" if units else ""
    return Verdict("device-lto-mismatch", evidence + symptom.line, units, _link_with_lto)


def _link_with_lto(scene: Scene, units: Sequence[Unit]) -> Fix | None:
    lacks_it = scene.command and not scene.command.has("-dlto", "--dlink-time-opt")
    return _USE_DEVICE_LTO(scene, units) if lacks_it else None


def _host_lto_units(scene: Scene) -> list[Unit]:
    """nvcc embeds the fatbinary by top-level assembly, which GCC keeps in a section of its own."""
    return [
        unit
        for unit in scene.own_units
        if any(name.startswith(".gnu.lto_.asm") for name in unit.binary.sections)
    ]
