"""Tunes glibc's allocator in armnnc's own processes. A program that calls the Python API keeps its settings.

Freed memory is kept for the next sample, which about halves the system time of verifying a large model.
"""

import ctypes
import platform
import sys

_IS_GLIBC = sys.platform == "linux" and platform.libc_ver()[0] == "glibc"
# mallopt's parameters.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
KEPT_BYTES = 512 << 20
# The most that glibc takes. Larger blocks still go back when they are freed.
_KEPT_BLOCK_BYTES = 32 << 20


def keep_freed_memory() -> None:
    """Each sample needs the memory that the last one freed, and fresh pages are slow, above all in a VM."""
    # Alone, the second setting would give every tensor a mapping of its own.
    if _IS_GLIBC and ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, _KEPT_BLOCK_BYTES):
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, KEPT_BYTES)
        # The source's tensors arrive in a thread. In an arena of its own, no other thread could use their memory again.
        ctypes.CDLL(None).mallopt(_ARENA_MAX, 1)


def release_freed_memory() -> None:
    if _IS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
