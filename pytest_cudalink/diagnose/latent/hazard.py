"""What a rule of `cudalink check` gives back."""

from pytest_cudalink.diagnose.scene import Judged, Verdict
from pytest_cudalink.diagnose.symptoms import Symptom


def at_launch(verdict: Verdict, symbol: str = "") -> Judged:
    return Symptom("latent", "run", "", symbol), verdict
