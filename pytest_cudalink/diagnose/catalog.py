"""What is true of each cause in general. Findings and `docs/causes.md` both quote it."""

from importlib.resources import files

import msgspec

from pytest_cudalink.diagnose.finding import Cause


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    messages: list[str]
    why: str
    fix: str
    cmake: str = ""


CATALOG = msgspec.toml.decode(
    files("pytest_cudalink.diagnose").joinpath("catalog.toml").read_bytes(), type=dict[Cause, Entry]
)
