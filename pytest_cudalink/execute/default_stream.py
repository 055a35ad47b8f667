"""Proving that a program uses only the default stream.

CUDA starts about three times as fast with one work queue as with its usual eight. That changes how
streams overlap, so it is only for programs that can have no second stream and cannot tell.
"""

import re
from functools import lru_cache

from pytest_cudalink.binary.tables import DeviceSymbols, HostSymbols

ONE_QUEUE = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}

_CUDA_CALL = re.compile(r"_*cu(da|[A-Z])")
_SAFE_CUDA_CALL = re.compile(
    r"__cuda(Register\w+|UnregisterFatBinary|InitModule|(Push|Pop)CallConfiguration|GetKernel)"
    r"|(__)?cudaLaunchKernel|cuda(Malloc(Managed|Host)?|Free(Host)?|Memset|DeviceSynchronize)"
    r"|cudaMemcpy(ToSymbol|FromSymbol)?|cuda(Get|PeekAt)LastError|cudaGetError(Name|String)"
    r"|cudaGet(SymbolAddress|Device|DeviceCount)"
)
# With these a program can read the variable, hand it on, load other code, or start a thread.
_ESCAPE = re.compile(
    r"(secure_)?getenv|_*environ|dlm?open|system|popen|v?fork|clone|exec[lv]p?e?|posix_spawnp?"
    r"|syscall|pthread_create|thrd_create|_ZNSt6thread.*|GOMP_.*|__kmpc_.*"
)
_DEVICE_RUNTIME = ("cuda*", "__cudaCDP*")
_ADDS_CODE = re.compile(r"(^|,)(-l|--library)|@|\.(o|a|so|obj|lib)\b|\{targets|\{env")


def may_add_code(link_flag: str) -> bool:
    return bool(_ADDS_CODE.search(link_flag))


@lru_cache(maxsize=4096)
def uses_it_alone(object_file: str) -> bool:
    """Judged from the undefined symbols of an object, whose path is unique to its content."""
    from pytest_cudalink.binary.reader import read_binary

    binary = read_binary(object_file)
    if any(section.startswith(".gnu.lto_") for section in binary.sections):
        return False  # its real symbols are out of sight
    for symbol in HostSymbols([binary]).undefined():
        unsafe = _CUDA_CALL.match(symbol.name) and not _SAFE_CUDA_CALL.fullmatch(symbol.name)
        if unsafe or _ESCAPE.fullmatch(symbol.name):
            return False
    device = DeviceSymbols([binary])
    return not (binary.awaiting_device_link and any(map(device.undefined, _DEVICE_RUNTIME)))
