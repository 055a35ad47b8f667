"""Making a managed directory appear or vanish whole, one process at a time."""

import contextlib
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from pytest_cudalink.errors import MachineFault
from pytest_cudalink.toolchain.install.source import Say


def place(final: Path, fill: Callable[[Path], None], say: Say) -> None:
    """Have `fill` make the directory out of sight, unless another process has made it."""
    with _workshop(final, say) as workshop:
        if not final.exists():
            fill(workshop / final.name)
            (workshop / final.name).rename(final)


def remove(final: Path, say: Say) -> None:
    with _workshop(final, say) as workshop, contextlib.suppress(FileNotFoundError):
        final.rename(workshop / final.name)


@contextlib.contextmanager
def _workshop(final: Path, say: Say) -> Iterator[Path]:
    """An empty directory beside `final`, held under its lock."""
    workshop = final.with_name(f".{final.name}.partial")
    lock = FileLock(final.with_name(f".{final.name}.lock"))
    try:
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            say(f"waiting for another process that is changing {final}")
            held = lock.acquire()
        with held:
            shutil.rmtree(workshop, ignore_errors=True)  # left by a process that was killed
            workshop.mkdir()
            try:
                yield workshop
            finally:
                shutil.rmtree(workshop, ignore_errors=True)
    except OSError as error:
        raise MachineFault(
            f"cannot change {final}: {error.strerror}. CUDALINK_HOME names another place."
        ) from None
