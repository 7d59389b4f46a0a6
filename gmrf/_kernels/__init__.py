"""What every compiled kernel stands on: numba, threads, vector tiles and BLAS."""

from gmrf._kernels._atomic import atomic_increment, atomic_load, compare_and_swap
from gmrf._kernels._blas_limits import serial_blas
from gmrf._kernels._block import BLOCK, Block, block, corner, element, square_at
from gmrf._kernels._dense import (
    ADD,
    BLAS_SIZE,
    OVERWRITE,
    PLAIN,
    TRANSPOSED,
    divide,
    factor_panel,
    multiply,
)
from gmrf._kernels._interrupts import interruptible
from gmrf._kernels._jit import bare_kernel, helper, inlined, kernel, linked
from gmrf._kernels._lanes import PerColumn, lanes, load, store
from gmrf._kernels._options import Function
from gmrf._kernels._prefetch import emit_prefetch, prefetch, prefetch_rows
from gmrf._kernels._simd import LANES, Vectors, emitted
from gmrf._kernels._threads import (
    address_of,
    aligned,
    parallel,
    thread_count,
    threads_for,
    together,
)
