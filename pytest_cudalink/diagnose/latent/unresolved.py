"""The complaints that the loader would make, judged by the same rules as real ones."""

import dataclasses
import re
from collections.abc import Iterator

from pytest_cudalink.binary.names import FATBIN_PREFIX, REGISTER_PREFIX
from pytest_cudalink.diagnose.conclusions import judge
from pytest_cudalink.diagnose.rules.runtimes import CUDART_NAME, DRIVER_NAME
from pytest_cudalink.diagnose.scene import Judged, Scene
from pytest_cudalink.diagnose.symptoms import Symptom

_NVIDIA_LIBRARY = re.compile(r"lib(cu|nv|nccl|npp)")
_LEFT_TO_THE_PROGRAM = ("undefined-symbol", "missing-instantiation", "unknown")


def missing_libraries(scene: Scene, names: list[str]) -> list[Judged]:
    symptoms = [Symptom("no-library", "load", "", name) for name in names]
    return judge(dataclasses.replace(scene, symptoms=symptoms))


def unresolved_symbols(scene: Scene) -> Iterator[Judged]:
    assert scene.process
    missing = list(scene.process.missing)
    if not all(map(_NVIDIA_LIBRARY.match, missing)):
        return  # a library that is not here may define anything
    symptoms = []
    for unit in scene.units:
        names = set(unit.needs).difference(*(other.defines for other in scene.units))
        symptoms += [
            Symptom("undefined", "load", "", name, (scene.label(unit),))
            for name in sorted(names)
            if not (name.startswith(("Py", "_Py")) or _may_be_in(missing, name))
        ]
    symptoms.sort(key=lambda symptom: "cu" not in symptom.subject)  # only so many are judged
    has_program = scene.files[0].binary.kind == "executable"
    for symptom, verdict in judge(dataclasses.replace(scene, symptoms=symptoms)):
        if has_program or verdict.cause not in _LEFT_TO_THE_PROGRAM:
            yield symptom, verdict


def _may_be_in(missing: list[str], name: str) -> bool:
    if name.startswith((REGISTER_PREFIX, FATBIN_PREFIX)):
        return False
    if CUDART_NAME.fullmatch(name):
        return any(library.startswith("libcudart") for library in missing)
    if DRIVER_NAME.fullmatch(name):
        return any(library.startswith("libcuda.") for library in missing)
    return any(not library.startswith(("libcuda.", "libcudart")) for library in missing)
