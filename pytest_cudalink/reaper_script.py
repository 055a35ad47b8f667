"""A script that outlives its parent just long enough to end the parent's process groups.

It reads "+GROUP" and "-GROUP" lines up to "0", or until the pipe closes, as it does however the
parent dies, SIGKILL included.
"""

import os
import sys

SIGKILL = 9  # importing `signal` would double the start-up time

if __name__ == "__main__":
    groups: set[int] = set()
    for line in sys.stdin.buffer:
        number = int(line)
        if number == 0:
            break
        if number > 0:
            groups.add(number)
        else:
            groups.discard(-number)
    for group in groups:
        try:
            os.killpg(group, SIGKILL)
        except OSError:
            continue
