"""A definition that is there, but that other files may not use."""

import re

from pytest_cudalink.diagnose.files import Unit
from pytest_cudalink.diagnose.repairs import recompile
from pytest_cudalink.diagnose.rules.wording import who_needs
from pytest_cudalink.diagnose.scene import Scene, Verdict
from pytest_cudalink.diagnose.spelling import identifier, is_template, qualified_name
from pytest_cudalink.diagnose.symptoms import Symptom

_SHARE_STUBS = recompile("-static-global-template-stub=false")
_USE_RDC = recompile("-dc")


def static_template_stub(symptom: Symptom, scene: Scene) -> Verdict | None:
    name = symptom.subject
    for unit in scene.own_units if is_template(name) and not scene.definers(name) else ():
        if not unit.relocatable and not unit.binary.linked and unit.has_kernel(name):
            evidence = (
                f"{who_needs(symptom, scene)}. {scene.label(unit)} instantiates that kernel, but"
                " its host stub is local to the file."
            )
            culprits = [unit, *scene.needers(name)]
            return Verdict("static-template-stub", evidence, culprits, _SHARE_STUBS)
    return None


def hidden_symbol(symptom: Symptom, scene: Scene) -> Verdict | None:
    name = symptom.subject
    needs = who_needs(symptom, scene)
    for unit in _private_holders(scene, name):
        how = "does not export it" if unit.binary.linked else "keeps it local"
        evidence = f"{needs}. {scene.label(unit)} defines it, but {how}."
        return Verdict("hidden-symbol", evidence, [unit])
    needers = scene.needers(name)
    for unit in scene.definers(name):
        if unit.binary.linked and any(needer.needs[name].hidden for needer in needers):
            evidence = (
                f"{needs} and declares it hidden, so the definition in {scene.label(unit)} cannot"
                " be used."
            )
            return Verdict("hidden-symbol", evidence, [*needers, unit])
        if unit.defines[name].hidden and any(needer.binary.linked for needer in needers):
            return Verdict(
                "hidden-symbol", f"{needs}, which is hidden in {scene.label(unit)}.", [unit]
            )
    if "is referenced by DSO" in symptom.line:
        return Verdict("hidden-symbol", symptom.line)
    return None


def file_local_definition(symptom: Symptom, scene: Scene) -> Verdict | None:
    """A `static` C++ definition, or the host side of a whole-program device variable."""
    name = symptom.subject
    word = identifier(name)
    marked = re.compile(rf"_Z(N\w*)?L{len(word)}{re.escape(word)}")
    for unit in scene.own_units:
        for local in filter(marked.match, unit.holds):
            if qualified_name(local) != qualified_name(name):
                continue
            start = f"{who_needs(symptom, scene)}. {scene.label(unit)} defines it, but"
            if not unit.relocatable and name in unit.device_holds:
                evidence = f"{start} without rdc a device variable is private to its file."
                return Verdict("missing-rdc", evidence, [unit], _USE_RDC)
            evidence = f"{start} with internal linkage (`static` or `const`)."
            return Verdict("hidden-symbol", evidence, [unit], advice="Declare it `extern`.")
    return None


def _private_holders(scene: Scene, name: str) -> list[Unit]:
    if scene.definers(name):
        return []
    return [
        unit
        for unit in scene.own_units
        if (name in unit.holds and not _is_runtime_copy(unit, name))
        or (unit.binary.linked and unit.has_kernel(name))  # a stripped library
    ]


def _is_runtime_copy(unit: Unit, name: str) -> bool:
    """A library's private static cudart is not there for others to use."""
    return name.startswith(("cuda", "__cuda")) and "__cudaRegisterFatBinary" in unit.holds
