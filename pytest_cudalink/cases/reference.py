"""The reference cases, which the wheel carries."""

import fnmatch
from pathlib import Path

from pytest_cudalink.cases.model import CASE_FILE
from pytest_cudalink.errors import CudalinkError, suggest


def reference_root() -> Path:
    package = Path(__file__).parents[1]
    packaged = package / "reference"
    return packaged if packaged.is_dir() else package.parent / "cases"  # an editable install


def reference_cases(pattern: str = "*") -> dict[str, Path]:
    """The directory of each `family/name` whose whole name, family or name matches the glob."""
    root = reference_root()
    directories = sorted(file.parent for file in root.rglob(CASE_FILE))
    named = {directory.relative_to(root).as_posix(): directory for directory in directories}
    matching = {
        name: directory
        for name, directory in named.items()
        if fnmatch.filter([name, *name.split("/")], pattern.rstrip("/"))
    }
    if not matching:
        known = {part for name in named for part in (name, *name.split("/"))}
        raise CudalinkError(f"no reference case matches `{pattern}`{suggest(pattern, known)}")
    return matching


def reference_case(name: str) -> Path:
    matching = reference_cases(name)
    if len(matching) > 1:
        raise CudalinkError(f"`{name}` names several reference cases: {', '.join(matching)}")
    return next(iter(matching.values()))
