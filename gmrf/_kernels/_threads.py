"""Run kernels side by side.

Jobs taken from a queue only slow down by the share of the machine that they lost.
"""

import ctypes
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import copy_context
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from gmrf._config import configured_threads
from gmrf._kernels._blas_limits import blas_limits, worker_guard
from gmrf._kernels._interrupts import despite_interrupts, start_thread
from gmrf._memory import cgroup_folders
from gmrf._types import Floats

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_WORKERS = 256
_NO_BYTES = ctypes.c_char * 0  # which any array has room for


def thread_count() -> int:
    """From ``gmrf.config``, or else the least of affinity, quota, OMP_NUM_THREADS and BLAS's."""
    if configured := configured_threads():
        return configured
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1, *_cpu_quotas(), *blas_limits()]
    variable = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if variable.isdecimal() and int(variable):
        limits.append(int(variable))
    return min(limits)


@cache
def _cpu_quotas() -> list[int]:
    """In CPUs, rounded up, for each control group around this process that has one."""
    quotas = []
    for folder in cgroup_folders("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # the other version's files, or "max"
                text = " ".join((folder / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0 and period > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas


def threads_for(flops: float) -> int:
    """``thread_count()``, or one for a job that would end before another thread woke."""
    return thread_count() if flops > 8e6 else 1


class _Pool:
    """As many workers as have ever been wanted at once."""

    def __init__(self) -> None:
        self.requests: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.wanted: dict[object, int] = {}  # by each running ``together``
        self._size = 0

    def grow(self) -> bool:
        """Whether there is any worker."""
        wanted = min(sum(list(self.wanted.values())), _MOST_WORKERS)
        while self._size < wanted and start_thread(self._serve):
            self._size += 1
        return self._size > 0

    def _serve(self) -> None:
        while True:
            self.requests.get()()


_pool = _Pool()

if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=partial(_Pool.__init__, _pool))


def parallel(job: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """``[job(item) for item in items]``, on this thread and ``threads − 1`` others.

    An error or Ctrl-C drops the items that have not started and waits for the rest, so each should
    be short. No wait is proof against repeated interrupts: the job must hold a reference to all
    memory that it touches, and not merely its address.
    """
    queue = deque(enumerate(items))
    if threads == 1 or len(queue) <= 1:
        return [job(item) for _, item in queue]
    results: list[Any] = [None] * len(queue)

    def drain() -> None:
        while queue:
            try:
                position, item = queue.popleft()
            except IndexError:  # another thread took the last one
                return
            results[position] = job(item)

    together(drain, queue.clear, min(threads, len(queue)))
    return results


def together(work: Callable[[], None], stop: Callable[[], None], threads: int) -> None:
    """Call ``work`` on this thread, and on as many of ``threads − 1`` others as start in time.

    Once one of them fails or this one returns, ``stop`` must make them all return soon. It may be
    called many times. See `parallel` for what ``work`` must hold.
    """
    if threads == 1:
        return work()
    errors: list[BaseException] = []
    # Reentrant, because from Python 3.14 an interrupt on entering `with` can leave a lock held.
    locks = [threading.RLock() for _ in range(threads - 1)]
    guard, call = worker_guard(), object()

    def assist(working: Any) -> None:
        if not working.acquire(blocking=False):  # the caller is leaving
            return
        try:
            if call in _pool.wanted:
                with guard():
                    work()
        except BaseException as error:
            errors.append(error)
            stop()
        finally:
            working.release()

    def wait() -> None:
        stop()
        _pool.wanted.pop(call, None)
        for working in locks:
            with working:
                pass

    try:
        _pool.wanted[call] = len(locks)
        if _pool.grow():
            for working in locks:
                _pool.requests.put(partial(copy_context().run, assist, working))
        work()
        wait()
    except BaseException:
        despite_interrupts(wait)
        raise
    if errors:
        del errors[1:]
        raise errors.pop()


def address_of(space: Any) -> int:
    """Of a writable, contiguous array. NumPy's own ways take four times as long."""
    return ctypes.addressof(_NO_BYTES.from_buffer(space))


def aligned(size: int) -> Floats:
    """Floats that start on a cache line, so that threads on separate columns share none."""
    space = np.empty(size + 8)
    skip = -address_of(space) % 64 // 8
    return space[skip : skip + size]
