"""A library that the linker had passed by when the need for it arose."""

import re
from collections.abc import Sequence

from pytest_cudalink.diagnose.command_line import CommandLine
from pytest_cudalink.diagnose.files import Unit
from pytest_cudalink.diagnose.finding import Fix
from pytest_cudalink.diagnose.repairs import edited, for_linker, relink
from pytest_cudalink.diagnose.rules.runtimes import CUDART_NAME
from pytest_cudalink.diagnose.rules.wording import who_needs
from pytest_cudalink.diagnose.scene import Scene, Verdict
from pytest_cudalink.diagnose.symptoms import Symptom

_POSITIONAL_OPTIONS = ("-Bstatic", "--whole-archive", "--start-group", "-(", "--push-state")


def link_order(symptom: Symptom, scene: Scene) -> Verdict | None:
    if not scene.command or scene.command.driver == "nvcc":  # nvcc groups its inputs
        return None
    for definer in scene.definers(symptom.subject):
        is_library = definer.binary.member or definer.binary.linked
        if is_library and _position(scene, definer) < _last_need(scene, [symptom.subject]):
            evidence = (
                f"{who_needs(symptom, scene)}. {scene.label(definer)} defines it, but comes"
                " earlier on the line."
            )
            return Verdict("link-order", evidence, [definer], _reorder)
    return None


def runtime_named_too_early(symptom: Symptom, scene: Scene) -> Verdict | None:
    """The same for a line whose files are not in sight, as in another machine's log."""
    if scene.complete or not CUDART_NAME.fullmatch(symptom.subject):
        return None
    runtimes = [i.span.start for i in scene.inputs if re.search(r"(-l|lib)cudart", i.name)]
    for item in scene.inputs:
        needs_it = any(file.startswith(item.name) for file in symptom.files)
        if needs_it and runtimes and max(runtimes) < item.span.start:
            evidence = f"{who_needs(symptom, scene)}, but cudart comes earlier on the line."
            return Verdict("link-order", evidence)
    return None


def _position(scene: Scene, unit: Unit) -> int:
    return max((item.span.start for item in scene.inputs_of(unit)), default=0)


def _last_need(scene: Scene, names: Sequence[str]) -> int:
    """The index of the last input that needs one of `names`. A source may need anything."""
    assert scene.command
    needers = {u.path: u for u in scene.units if not u.needs.keys().isdisjoint(names)}
    sources = (o.span.start for o in scene.command.options if o.value in scene.command.sources)
    return max([0, *sources, *(_position(scene, unit) for unit in needers.values())])


def _reorder(scene: Scene, definers: Sequence[Unit]) -> Fix | None:
    """Move the libraries behind their users. Where that would strand another, group them all."""
    line = scene.command
    assert line
    early = sorted(
        {item for unit in definers for item in scene.inputs_of(unit)}, key=lambda i: i.span.start
    )
    moved = [u for u in scene.units if u.path in {unit.path for unit in definers}]
    target = _last_need(scene, [name for unit in moved for name in unit.defines])
    needed = {name for unit in moved for name in unit.needs}
    stranded = any(
        unit.binary.member and not needed.isdisjoint(unit.defines)
        for unit in scene.units
        if early[0].span.start <= _position(scene, unit) <= target and unit not in moved
    )
    if stranded or len(early) > 1 or line.has(*_POSITIONAL_OPTIONS):
        return _group(line)
    after = max(o.span.stop for o in line.options if o.span.start == target)
    words = line.argv[early[0].span.start : early[0].span.stop]
    command = edited(line, drop=[early[0].span], insert=[(after, words)])
    return relink(f"Move {early[0].name} after {line.argv[after - 1]}.", command)


def _group(line: CommandLine) -> Fix:
    operands = [o.span for o in line.options if o.name in ("", "-l", "--library")]
    old = [o.span for o in line.options if o.name in ("--start-group", "--end-group", "-(", "-)")]
    brackets = [
        (operands[0].start, for_linker(line, "--start-group")),
        (operands[-1].stop, for_linker(line, "--end-group")),
    ]
    text = "Have the linker search the libraries as a group."
    return relink(text, edited(line, drop=old, insert=brackets))
