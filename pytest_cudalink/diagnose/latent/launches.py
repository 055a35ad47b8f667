"""A kernel that one file launches and another registers, each with its own CUDA runtime."""

from collections.abc import Iterator

from pytest_cudalink.diagnose.latent.hazard import at_launch, runtime_of
from pytest_cudalink.diagnose.rules.wording import quoted
from pytest_cudalink.diagnose.scene import Judged, Scene, Verdict

_STUB = "__device_stub_"  # nvcc names a kernel's launch stub with this and the kernel's raw name


def launches_across_runtimes(scene: Scene) -> Iterator[Judged]:
    with_code = [unit for unit in scene.own_units if unit.images]
    for library in with_code:
        stubs = " ".join(name for name in library.holds if _STUB in name)
        for user in with_code if stubs else ():
            runtimes = {runtime_of(user, scene), runtime_of(library, scene)} - {None}
            imported = sorted(user.needs.keys() & library.defines.keys())
            for name in imported if len(runtimes) > 1 else ():
                if _STUB + name in stubs and library.has_kernel(name):
                    evidence = (
                        f"{scene.label(user)} launches {quoted(name)} of {scene.label(library)},"
                        " but the two files do not share a CUDA runtime."
                    )
                    yield at_launch(Verdict("runtime-not-shared", evidence, [user, library]), name)
