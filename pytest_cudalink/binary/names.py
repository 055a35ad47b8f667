"""Symbol names: demangling, and the patterns that users write."""

import fnmatch
import re
from collections.abc import Callable
from functools import lru_cache

import pycxxfilt

# Each relocatable module needs the first from a device link, which needs the second from it.
REGISTER_PREFIX = "__cudaRegisterLinkedBinary_"
FATBIN_PREFIX = "__fatbinwrap_"

_MSVC_WORDS = re.compile(r"\b(class|struct|enum|union|public:|protected:|private:|static|virtual) ")


def demangle(name: str) -> str:
    """The C++ spelling of a name, or the name itself where it has none."""
    try:
        if name.startswith("_Z"):  # the demangler would read a plain `i` as `int`
            return pycxxfilt.itanium_demangle(name) or name
        return (name.startswith("?") and pycxxfilt.msvc_demangle(name)) or name
    except ValueError:
        return name


@lru_cache(maxsize=1024)
def matcher(pattern: str) -> Callable[[str], bool]:
    """A test of raw names: an exact C++ signature if `pattern` has a `(`, else a glob."""
    if "(" in pattern:
        signature = pattern.replace(" ", "")
        return lambda name: any(text.replace(" ", "") == signature for text in _spellings(name))
    glob = re.compile(fnmatch.translate(pattern)).match
    return lambda name: bool(glob(name)) or any(map(glob, _spellings(name)))


def _spellings(name: str) -> tuple[str, ...]:
    """Demangled; for MSVC's `int __cdecl f(void)` also `f()` and `int f()`, as on Linux."""
    text = demangle(name)
    if not (name.startswith("?") or "__cdecl" in text):
        return (text,)
    plain = _MSVC_WORDS.sub("", text).replace("(void)", "()")
    return (
        text,
        plain.replace("__cdecl ", ""),
        plain.partition("__cdecl ")[2].replace("__cdecl ", ""),
    )
