"""What the rules of `cudalink check` share."""

from pytest_cudalink.diagnose.files import Unit
from pytest_cudalink.diagnose.rules.runtimes import CUDART_NAME
from pytest_cudalink.diagnose.scene import Judged, Scene, Verdict
from pytest_cudalink.diagnose.symptoms import Symptom


def at_launch(verdict: Verdict, symbol: str = "") -> Judged:
    return Symptom("latent", "run", "", symbol), verdict


def runtime_of(unit: Unit, scene: Scene) -> Unit | None:
    """The file whose cudart this one calls: itself if it has its own, None if none is loaded."""
    imported = next(filter(CUDART_NAME.fullmatch, unit.needs), None)
    return next(iter(scene.definers(imported)), None) if imported else unit
