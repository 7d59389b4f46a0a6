"""Write loops in vector registers, as portable LLVM code that numba compiles for the machine."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from gmrf._kernels._block import element

LANES = 8 if "+avx512f" in (config.CPU_FEATURES or binding.get_host_cpu_features().flatten()) else 4

_INDEX = cgutils.intp_t
_ZERO = _INDEX(0)
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_FUSED = ("contract",)


def emitted(*kinds: Any) -> Callable[[Callable[..., None]], Any]:
    """Turn ``write(vectors, *values)`` into what kernels call with arguments of these types."""

    def decorate(write: Callable[..., None]) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            write(Vectors(builder), *args)

        def typed(typing: Any, *arguments: Any) -> Any:
            return types.none(*kinds), emit

        # numba matches arguments to parameters by name.
        typed.__signature__ = inspect.signature(write)  # type: ignore[attr-defined]
        return intrinsic(typed)

    return decorate


def emit_call(builder: Any, name: str, result: Any, values: list[Any]) -> Any:
    """Of one of LLVM's own functions, or one that is linked by name."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


class Vectors:
    """Emits operations on the LANES rows from A[i, j]. ``rows``, if given, masks those past it."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def spread(self, scalar: Any) -> Any:
        empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
        first = self.builder.insert_element(empty, scalar, cgutils.int32_t(0))
        return self.builder.shuffle_vector(
            first, empty, ir.VectorType(cgutils.int32_t, LANES)(None)
        )

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.builder.fadd(self.builder.fmul(a, b, flags=_FUSED), c, flags=_FUSED)

    def entry(self, A: Any, i: Any, j: Any = _ZERO) -> Any:
        """A[i, j] in every lane."""
        return self.spread(self.builder.load(element(self.builder, A, i, j)))

    def get(self, A: Any, i: Any = _ZERO, j: Any = _ZERO, rows: Any = None) -> Any:
        address = self.builder.bitcast(element(self.builder, A, i, j), _VECTOR.as_pointer())
        if rows is None:
            return self.builder.load(address, align=8)
        values = [address, cgutils.int32_t(8), self._mask(rows), _VECTOR(None)]
        return emit_call(self.builder, f"llvm.masked.load.v{LANES}f64.p0", _VECTOR, values)

    def put(self, value: Any, A: Any, i: Any = _ZERO, j: Any = _ZERO, rows: Any = None) -> None:
        address = self.builder.bitcast(element(self.builder, A, i, j), _VECTOR.as_pointer())
        if rows is None:
            self.builder.store(value, address, align=8)
            return
        # Some processors are slow at masked stores even when no lane is masked.
        with self.builder.if_else(self.builder.icmp_signed(">=", rows, _INDEX(LANES))) as branches:
            with branches[0]:
                self.builder.store(value, address, align=8)
            with branches[1]:
                values = [value, address, cgutils.int32_t(8), self._mask(rows)]
                emit_call(self.builder, f"llvm.masked.store.v{LANES}f64.p0", ir.VoidType(), values)

    def zeros(self, tops: list[Any]) -> list[Any]:
        """A running sum for each vector of a strip."""
        return [cgutils.alloca_once_value(self.builder, _VECTOR(None)) for _ in tops]

    def accumulate(self, sums: list[Any], parts: list[Any], weight: Any) -> None:
        for total, part in zip(sums, parts, strict=True):
            self.builder.store(self.multiply_add(part, weight, self.builder.load(total)), total)

    @contextmanager
    def loop(self, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
        """It is kept rolled: unrolling a few turns would slow both it and the compiler."""
        module = self.builder.module
        with cgutils.for_range_slice(self.builder, start, stop, _INDEX(step)) as (index, _):
            yield index
            latch = self.builder.block
        option = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
        options = ir.values.MDValue(module, [], name=str(len(module.metadata)))
        options.operands = (options, option)  # LLVM knows them by this reference to themselves
        latch.terminator.set_metadata("llvm.loop", options)

    def strips(self, rows: Any) -> Iterator[list[Any]]:
        """Loops that cover the rows by four vectors at a time, then two, then one."""
        builder, start = self.builder, _ZERO
        for height in (4, 2, 1):
            stop = builder.and_(rows, _INDEX(-height * LANES))
            with self.loop(start, stop, height * LANES) as top:
                yield [builder.add(top, _INDEX(v * LANES)) for v in range(height)]
            start = stop

    def _mask(self, rows: Any) -> Any:
        lanes = ir.VectorType(_INDEX, LANES)([_INDEX(lane) for lane in range(LANES)])
        return self.builder.icmp_signed("<", lanes, self.spread(rows))
