"""Symbol names: demangling, and the patterns that users write."""

import fnmatch
import re
from collections.abc import Callable
from functools import lru_cache

import pycxxfilt

# Each relocatable module needs the first from a device link, which needs the second from it.
REGISTER_PREFIX = "__cudaRegisterLinkedBinary_"
FATBIN_PREFIX = "__fatbinwrap_"


def demangle(name: str) -> str:
    """The C++ spelling of a name, or the name itself where it has none."""
    if not name.startswith(("_Z", "?")):  # the demangler would read a plain `i` as `int`
        return name
    try:
        return pycxxfilt.demangle(name) or name
    except ValueError:
        return name


@lru_cache(maxsize=1024)
def matcher(pattern: str) -> Callable[[str], bool]:
    """A test of raw names: an exact C++ signature if `pattern` has a `(`, else a glob."""
    if "(" in pattern:
        signature = pattern.replace(" ", "")
        return lambda name: demangle(name).replace(" ", "") == signature
    glob = re.compile(fnmatch.translate(pattern)).match
    return lambda name: bool(glob(name) or glob(demangle(name)))
