"""A script that calls an `int f(void)` of a shared library, and exits with its result."""

import ctypes
import sys

LOADER_EXIT_CODE = 127

if __name__ == "__main__":
    try:
        function = ctypes.CDLL(sys.argv[1])[sys.argv[2]]
    except (OSError, AttributeError) as error:
        print(f"error while loading shared libraries: {error}", file=sys.stderr)
        sys.exit(LOADER_EXIT_CODE)
    result = function()
    sys.exit(result if 0 <= result <= 255 else 255)  # 256 must not wrap round to success
