"""Run kernels side by side, with BLAS held to one thread.

Threaded BLAS spins while it waits, and collapses when another process holds a core. Jobs taken
from a queue only slow down by the share of the machine that they lost.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded for threadpoolctl to find it)
from threadpoolctl import ThreadpoolController

from gmrf._config import configured_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Process:
    """What all threads of one process share."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(max_workers=256, thread_name_prefix="gmrf")
        self.lock = threading.RLock()
        self.holders = 0
        self.blas_limits: list[int] = []

    def restore_blas(self) -> None:
        for library, limit in zip(_blas_libraries(), self.blas_limits, strict=True):
            library.set_num_threads(limit)


_process = _Process()


def _start_afresh() -> None:
    """A forked child has none of its parent's threads."""
    global _process
    if _process.holders:
        _process.restore_blas()
    _process = _Process()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _blas_limits() -> list[int]:
    """The user's own limits, also while they are held at one."""
    with _process.lock:
        if _process.holders:
            return _process.blas_limits
        return [library.get_num_threads() or 1 for library in _blas_libraries()]


def thread_count() -> int:
    """From ``gmrf.config``, or else the least of affinity, OMP_NUM_THREADS and BLAS limits."""
    if configured := configured_threads():
        return configured
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1, *_blas_limits()]
    variable = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if variable.isdecimal() and int(variable):
        limits.append(int(variable))
    return min(limits)


def threads_for(flops: float) -> int:
    """``thread_count()``, or one for a job that would end before another thread woke."""
    return thread_count() if flops > 8e6 else 1


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The last holder to leave puts the user's limits back."""
    process = _process
    with process.lock:
        process.blas_limits = _blas_limits()
        process.holders += 1
    try:
        for library in _blas_libraries():
            library.set_num_threads(1)
        yield
    finally:
        with process.lock:
            process.holders -= 1
            if not process.holders:
                process.restore_blas()


def parallel(job: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """``[job(item) for item in items]``, on this thread and ``threads − 1`` others.

    An error or Ctrl-C drops the items that have not started, so each should be short.
    """
    queue = deque(enumerate(items))
    if threads == 1 or len(queue) <= 1:
        return [job(item) for _, item in queue]
    results: list[Any] = [None] * len(queue)

    def drain() -> None:
        try:
            while queue:
                try:
                    position, item = queue.popleft()
                except IndexError:  # another thread took the last one
                    return
                results[position] = job(item)
        finally:
            queue.clear()

    others = []
    try:
        for _ in range(min(threads, len(queue)) - 1):
            others.append(_process.pool.submit(drain))
    except RuntimeError:  # no thread can start, as at exit: this one does the work
        pass
    try:
        drain()
    finally:
        # Waiting even after an error keeps the caller's buffers alive while kernels use them.
        errors = [other.exception() for other in others if not other.cancel()]
    for error in filter(None, errors):
        raise error
    return results


def interruptible(job: Callable[[], Result]) -> Result:
    """Run a long job that owns its memory on another thread, so that Ctrl-C need not wait."""
    outcome: list[Any] = []

    def run() -> None:
        try:
            outcome.append(job())
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=run, name="gmrf", daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)
    if isinstance(outcome[0], Exception):
        raise outcome.pop()
    return outcome[0]
