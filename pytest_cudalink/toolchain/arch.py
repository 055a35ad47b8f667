"""GPU architectures, in the spellings that people use."""

import re
from typing import NamedTuple, Self

from pytest_cudalink.errors import CudalinkError

_SPELLING = re.compile(r"(?:sm_?|compute_)?(\d{1,2})\.?(\d)([af]?)")


class Arch(NamedTuple):
    """A compute capability, such as 90, and its `a` (this chip) or `f` (this family) suffix."""

    number: int
    suffix: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _SPELLING.fullmatch(text.strip().lower())
        if not found:
            raise CudalinkError(f"`{text}` is not an architecture; write sm_80, 80, 8.0 or sm_90a")
        return cls(int(found[1] + found[2]), found[3])

    def __str__(self) -> str:
        return f"sm_{self.number}{self.suffix}"

    @property
    def virtual(self) -> str:
        return f"compute_{self.number}{self.suffix}"

    def runs_on(self, gpu: "Arch", *, ptx: bool) -> bool:
        """Whether SASS for this architecture, or with `ptx` its PTX, can run on `gpu`."""
        if self.suffix == "a":
            return self.number == gpu.number
        same_family = self.number // 10 == gpu.number // 10
        return self.number <= gpu.number and (same_family or (ptx and not self.suffix))
