"""Refuse work that cannot fit in memory, before allocating it."""

from functools import cache
from pathlib import Path

import psutil

# Asking the system costs more than a job this small.
_ALWAYS_FITS = 2**26
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(size: float, what: str, advice: str = "") -> None:
    """Raise ``MemoryError`` unless ``size`` more bytes are free."""
    if size > _ALWAYS_FITS and size > (free := free_memory()):
        raise MemoryError(
            f"{what} needs about {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. "
            f"{advice}".strip()
        )


def free_memory() -> float:
    """Bytes that this process can still take, under the machine's limit and its own."""
    process = psutil.Process()
    used = process.memory_info()
    free = min(psutil.virtual_memory().available, _container_limit() - used.rss)
    if hasattr(psutil, "RLIMIT_AS"):
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            free = min(free, limit - used.vms)
    return max(free, 0)


@cache
def _container_limit() -> float:
    for path in map(Path, _CONTAINER_LIMITS):
        if path.exists() and (text := path.read_text().strip()).isdigit():
            return int(text)
    return float("inf")
