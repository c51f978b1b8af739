"""launch.py COMMAND...: reports when the command started and exited, and its peak memory.

Linux starts a child's peak at its parent's size, so the parent has to be as small as this one.
Times are on the monotonic clock, which all processes share.
"""

import os
import sys
import time


def main(*command: str) -> None:
    started = time.monotonic()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    exited = time.monotonic()
    if code := os.waitstatus_to_exitcode(status):
        ending = f"exited with status {code}" if code > 0 else f"was killed by signal {-code}"
        sys.exit(f"({os.path.basename(command[0])} {ending})")
    print("\nprobe started", started)
    print("probe exited", exited)
    print("probe peak_bytes", usage.ru_maxrss * 1024)


if __name__ == "__main__":
    main(*sys.argv[1:])
