"""A script that asks the CUDA driver, so that the process that runs the tests never loads it.

`describe` prints the visible GPUs as JSON, then keeps the driver initialised until its input
closes, which shortens the start of every program meanwhile. `health` tries to use the first GPU.
"""

import ctypes
import json
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p, create_string_buffer

_COMPUTE_MODE, _MAJOR, _MINOR = 20, 75, 76
_HEALTH_BYTES = 64 * 2**20


def call(name: str, *args: object) -> None:
    if status := getattr(driver, name)(*args):
        text = c_char_p()
        driver.cuGetErrorName(status, byref(text))
        raise OSError(f"{name} gave {(text.value or b'error %d' % status).decode()}")


def number(name: str, *args: object) -> int:
    result = c_int()
    call(name, byref(result), *args)
    return result.value


def describe(device: int) -> dict[str, object]:
    name = create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), device)
    major, minor, mode = (
        number("cuDeviceGetAttribute", key, device) for key in (_MAJOR, _MINOR, _COMPUTE_MODE)
    )
    return {
        "name": name.value.decode(),
        "arch": f"sm_{major}{minor}",
        "driver": number("cuDriverGetVersion"),
        "exclusive": mode != 0,
    }


def use_first_gpu() -> None:
    context = c_void_p()
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuMemAlloc_v2", byref(c_void_p()), c_size_t(_HEALTH_BYTES))


if __name__ == "__main__":
    try:
        driver = ctypes.CDLL("libcuda.so.1")
        call("cuInit", 0)
        if sys.argv[1] == "health":
            use_first_gpu()
            sys.exit()
        gpus = [describe(device) for device in range(number("cuDeviceGetCount"))]
    except OSError as error:
        print(json.dumps({"absent": str(error)}))
        sys.exit(1)
    print(json.dumps({"gpus": gpus}), flush=True)
    if not any(gpu["exclusive"] for gpu in gpus):
        sys.stdin.read()
