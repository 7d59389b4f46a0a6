"""How kernels are compiled: once, into a cache on disk, releasing the GIL when they run."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import numba
from numba.core import caching, event

from gmrf.linalg._unsigned import UnsignedCompiler

Function = Callable[..., Any]

# Sums may be reordered and fused, but NaN and inf keep their meaning.
_OPTIONS = {"fastmath": {"contract", "reassoc"}, "error_model": "numpy", "no_cfunc_wrapper": True}
# No reference counts, so no allocation; and no wrap-around, so no variable index below zero.
_BARE = {**_OPTIONS, "_nrt": False, "pipeline_class": UnsignedCompiler}


def kernel(function: Function) -> Any:
    """Compile a function that Python calls. It trusts its arguments."""
    return _cached(numba.njit(nogil=True, **_OPTIONS)(function))


def bare_kernel(function: Function) -> Any:
    """A kernel that neither allocates nor indexes by a negative variable."""
    return _cached(numba.njit(nogil=True, **_BARE)(function))


def helper(function: Function) -> Any:
    """A bare kernel that only other kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_BARE)(function)


def _cached(compiled: Any) -> Any:
    with contextlib.suppress(RuntimeError):  # with no writable folder, each process compiles
        compiled._cache = _Cache(compiled.py_func)
    return compiled


class _Cache(caching.FunctionCache):
    """numba's cache, which also notices edits to helpers in other files, and bounds checking."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        files = sorted(_helper_files(self._py_func.__globals__, set()))
        stamps = [(stat.st_mtime, stat.st_size) for stat in map(os.stat, files)]
        return (*super()._index_key(signature, codegen), *stamps, numba.config.BOUNDSCHECK)


def _helper_files(namespace: dict[str, Any], found: set[str]) -> set[str]:
    for value in list(namespace.values()):
        source = getattr(value, "__wrapped__", None) if callable(value) else None
        scope = getattr(source, "__globals__", {})
        if scope.get("__name__", "").startswith("gmrf.") and scope["__file__"] not in found:
            found.add(scope["__file__"])
            _helper_files(scope, found)
    return found


class _CompileNotice(event.Listener):
    """Says why the first call waits, once a process."""

    _first = threading.Lock()

    def on_start(self, started: Any) -> None:
        ours = (started.data["dispatcher"].py_func.__module__ or "").startswith("gmrf.")
        if ours and self._first.acquire(blocking=False) and sys.stderr is not None:
            print(
                "gmrf: compiling kernels for this machine; later runs reuse them.", file=sys.stderr
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
