"""SciPy's ``dgemm``, callable from kernels.

It is linked by name, because a ctypes pointer would keep a kernel out of the cache.
"""

import sys
from typing import Any

import scipy
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from gmrf._kernels._block import BLOCK
from gmrf._kernels._simd import emit_call

binding.add_symbol("gmrf_dgemm", get_cython_function_address("scipy.linalg.cython_blas", "dgemm"))

# SciPy's BLAS may have integers of 32 or 64 bits. They go by address, so on a little-endian
# machine 64 bits serve for both.
_BUILD = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]
_INTEGER = (
    types.int64 if sys.byteorder == "little" or _BUILD.get("cython blas ilp64") else types.int32
)


@intrinsic
def dgemm(
    typing: Any, m: Any, n: Any, k: Any, alpha: Any, A: Any, B: Any, flip: Any, beta: Any, C: Any
) -> Any:
    """C ← αAB + βC, or αABᵀ + βC if ``flip``, for an m × n block C."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        m, n, k, alpha, A, B, flip, beta, C = args

        def reference(value: Any) -> Any:  # Fortran takes everything by address
            return cgutils.alloca_once_value(builder, value)

        def matrix(value: Any) -> list[Any]:
            stride = context.cast(builder, builder.extract_value(value, 1), types.intp, _INTEGER)
            return [builder.extract_value(value, 0), reference(stride)]

        plain, transposed = (ir.IntType(8)(ord(letter)) for letter in "NT")
        scalars = [plain, builder.select(flip, transposed, plain), m, n, k, alpha]
        values = [*map(reference, scalars), *matrix(A), *matrix(B), reference(beta), *matrix(C)]
        emit_call(builder, "gmrf_dgemm", ir.VoidType(), values)

    size, real = _INTEGER, types.float64
    return types.none(size, size, size, real, BLOCK, BLOCK, types.boolean, real, BLOCK), emit
