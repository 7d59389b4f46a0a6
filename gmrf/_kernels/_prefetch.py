"""Ask for memory early, where the processor cannot guess what comes next. No address can fault."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gmrf._kernels._jit import helper
from gmrf._kernels._simd import emit_call
from gmrf._types import Ints

_AHEAD = 8  # rows, which take about as long as memory does


def emit_prefetch(builder: Any, address: Any) -> None:
    values = [builder.bitcast(address, cgutils.voidptr_t)]
    values += map(cgutils.int32_t, (0, 3, 1))  # to read, into every cache, as data
    emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), values)


@intrinsic
def prefetch(typing: Any, array: Any, i: Any) -> Any:
    """``array[i]``, of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        emit_prefetch(builder, builder.gep(data, [args[1]]))

    return types.none(array, types.intp), emit


@helper
def prefetch_rows(indptr: Ints, indices: Ints, rows: Ints, now: int, count: int) -> None:
    """Of a sparse matrix, for a loop that has reached ``rows[now]``, of ``count`` so far."""
    if now + 2 * _AHEAD < count:
        prefetch(indptr, rows[now + 2 * _AHEAD])
        prefetch(indices, indptr[rows[now + _AHEAD]])
