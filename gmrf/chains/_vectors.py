"""Loops over padded columns, in vector registers.

The compiler's own vector loops only pay from a few dozen rows, which most states do not have.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gmrf.linalg._block import BLOCK, element
from gmrf.linalg._simd import LANES, _Vectors

_INDEX = cgutils.intp_t


def _scaling(onto: bool) -> Any:
    @intrinsic
    def scaled(typing: Any, rows: Any, alpha: Any, x: Any, y: Any) -> Any:
        """y ← αx, plus y if ``onto``, on a multiple of LANES rows."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            rows, alpha, x, y = args
            vectors = _Vectors(builder)
            with cgutils.for_range_slice(builder, _INDEX(0), rows, _INDEX(LANES)) as (top, _):
                source, target = (element(builder, column, top, _INDEX(0)) for column in (x, y))
                a, b = vectors.spread(alpha), vectors.load(source)
                c = vectors.multiply_add(a, b, vectors.load(target)) if onto else builder.fmul(a, b)
                vectors.store(c, target)

        return types.none(types.intp, types.float64, BLOCK, BLOCK), emit

    return scaled


add_scaled = _scaling(onto=True)
set_scaled = _scaling(onto=False)


@intrinsic
def copy_lanes(typing: Any, x: Any, out: Any) -> Any:
    """out ← x, on LANES rows."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = _Vectors(builder)
        source, target = (element(builder, column, _INDEX(0), _INDEX(0)) for column in args)
        vectors.store(vectors.load(source), target)

    return types.none(BLOCK, BLOCK), emit


@intrinsic
def transpose_tile(typing: Any, A: Any, out: Any) -> Any:
    """out ← Aᵀ, on LANES rows and columns."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors, half = _Vectors(builder), LANES // 2
        sources, targets = (
            [element(builder, tile, _INDEX(0), _INDEX(j)) for j in range(LANES)] for tile in args
        )
        lanes = ir.VectorType(cgutils.int32_t, LANES)
        zips = [lanes([top + n // 2 + n % 2 * LANES for n in range(LANES)]) for top in (0, half)]
        columns = [vectors.load(source) for source in sources]
        for _ in range(half.bit_length()):  # log₂ LANES perfect shuffles
            pairs = zip(columns[:half], columns[half:], strict=True)
            columns = [builder.shuffle_vector(a, b, order) for a, b in pairs for order in zips]
        for column, target in zip(columns, targets, strict=True):
            vectors.store(column, target)

    return types.none(BLOCK, BLOCK), emit
