"""What the tests of full disks, Ctrl-C and exhausted memory share. Children import it too."""

import ctypes
import resource
from contextlib import contextmanager
from pathlib import Path

MIB = 1 << 20
FOREVER = 2**62


def snapshot():
    """Everything in the current folder, hidden or not."""
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def set_limit(kind, value):
    resource.setrlimit(kind, (value, resource.getrlimit(kind)[1]))


@contextmanager
def limited(kind, value):
    before = resource.getrlimit(kind)[0]
    set_limit(kind, value)
    try:
        yield
    finally:
        set_limit(kind, before)


def spare_memory(size):
    """Lets the process take only so much more address space."""
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    return limited(resource.RLIMIT_AS, pages * resource.getpagesize() + size)


def obey_permissions():
    """Gives up every capability for good, so that even root cannot write to a read-only folder."""
    libc = ctypes.CDLL(None)
    version_3, no_new_privileges = 0x20080522, 38
    assert libc.capset((ctypes.c_uint32 * 2)(version_3, 0), (ctypes.c_uint32 * 6)()) == 0
    assert libc.prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0


def make_threads_costly():
    """The next program's threads each take a stack of 1 GiB, which `spare_memory` can deny them."""
    set_limit(resource.RLIMIT_STACK, 1024 * MIB)
