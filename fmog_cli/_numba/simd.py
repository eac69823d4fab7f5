"""`Lanes`: one number for each row of a block, which a kernel treats as a single value.

In a kernel it is an LLVM vector, which lives in the processor's widest registers. Arithmetic is lane by
lane, and a float stands for itself in every lane. Loops over arrays would do the same sums, but through
memory, and with checks for overlap and length that cost as much as a short loop does.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from fmog_cli._numba.jit import has_wide_vectors
from fmog_cli.arrays import Matrix, Vector

WIDTH = 64 if has_wide_vectors() else 32  # more lanes share each node's overhead, but must fit the registers

Lanes: TypeAlias = Vector  # (WIDTH,) to a type checker

_extending: Any = extending  # numba's own annotations do not cover these uses
_cgutils: Any = cgutils


class _LanesType(types.Type):
    """numba's name for it."""


_LANES = _LanesType("Lanes")
_FLOATS, _BITS, _INTEGERS = (
    ir.VectorType(lane, WIDTH) for lane in (ir.DoubleType(), ir.IntType(64), ir.IntType(32))
)
_ALIGN = 1.5 * 2**52  # adding it leaves a whole number in the low bits of a float

_extending.register_model(_LanesType)(
    lambda manager, kind: _extending.models.PrimitiveModel(manager, kind, _FLOATS)
)


def aligned_zeros(*shape: int, allocate: Callable[[int], Vector] = np.zeros) -> Matrix:
    """An array (*shape, WIDTH) that starts on a cache line, so that no load straddles two."""
    buffer = allocate(math.prod(shape) * WIDTH + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start - 8].reshape(*shape, WIDTH)


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _FLOATS:
        return value
    first = builder.insert_element(_FLOATS(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any, flags: tuple[str, ...] = ()) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = _cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, arguments, fastmath=flags)


def _primitive(emit: Callable[..., Any], result: Any = _LANES) -> Any:
    """A function of lanes for kernels, from `emit(builder, *vectors)`, which writes its instructions."""

    def handle() -> None:
        """Stands for the primitive in a kernel's source, and is never run."""

    _define(handle, emit, result)
    return handle


def _define(function: Any, emit: Callable[..., Any], result: Any = _LANES) -> None:
    def result_of(*kinds: Any) -> Any:
        return result if _LANES in kinds and set(kinds) <= {_LANES, types.float64} else None

    def lower(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return emit(builder, *(_spread(builder, value) for value in values))

    _extending.type_callable(function)(
        lambda _: lambda x, y=None: result_of(x) if y is None else result_of(x, y)
    )
    for kinds in (_LANES,), (_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES):
        _extending.lower_builtin(function, *kinds)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    """A product may fuse with a sum, but nothing is reordered."""
    return lambda builder, x, y: getattr(builder, instruction)(x, y, flags=["contract"])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), _arithmetic(_instruction))


def _ldexp(builder: Any, x: Any, n: Any) -> Any:
    whole = builder.bitcast(builder.fadd(n, _FLOATS(_ALIGN), flags=["contract"]), _BITS)
    return builder.bitcast(builder.add(builder.bitcast(x, _BITS), builder.shl(whole, _BITS(52))), _FLOATS)


def _exponent(builder: Any, x: Any) -> Any:
    biased = builder.trunc(builder.lshr(builder.bitcast(x, _BITS), _BITS(52)), _INTEGERS)
    return builder.sitofp(builder.sub(biased, _INTEGERS(1023)), _FLOATS)


def _across(builder: Any, x: Any) -> Any:
    double = ir.DoubleType()
    return _call(builder, f"vector.reduce.fadd.v{WIDTH}f64", double, double(-0.0), x, flags=("reassoc",))


# The larger or the smaller of x and y, and y where x is NaN.
larger: Callable[[Lanes, Lanes | float], Lanes] = _primitive(
    lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y)
)
smaller: Callable[[Lanes, Lanes | float], Lanes] = _primitive(
    lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y)
)
# y, but 0 where x is NaN.
where_known: Callable[[Lanes, Lanes], Lanes] = _primitive(
    lambda builder, x, y: builder.select(builder.fcmp_ordered("ord", x, x), y, _FLOATS(None))
)
# 1 where x < y, and otherwise 0.
is_below: Callable[[Lanes, Lanes | float], Lanes] = _primitive(
    lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), _FLOATS(1.0), _FLOATS(None))
)
sqrt: Callable[[Lanes], Lanes] = _primitive(
    lambda builder, x: _call(builder, f"sqrt.v{WIDTH}f64", _FLOATS, x)
)
rint: Callable[[Lanes], Lanes] = _primitive(
    lambda builder, x: _call(builder, f"rint.v{WIDTH}f64", _FLOATS, x)
)
ldexp: Callable[[Lanes, Lanes], Lanes] = _primitive(_ldexp)  # x 2^n for a whole n, with no check of range
exponent: Callable[[Lanes], Lanes] = _primitive(_exponent)  # floor(log2 x)
across: Callable[[Lanes], float] = _primitive(_across, types.float64)  # the sum of the lanes


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, values[0]).data
    line = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(start, _FLOATS.as_pointer()), [line])


def _load(_: Any, array: Any, line: Any) -> Any:
    return _LANES(array, line), lambda *call: call[1].load(_address(*call), align=8)


def _store(_: Any, array: Any, line: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(_spread(builder, values[2]), _address(context, builder, signature, values), align=8)

    return types.none(array, line, value), lower


def _prefetch(_: Any, array: Any, line: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = builder.bitcast(_address(context, builder, signature, values), _cgutils.voidptr_t)
        hints = [ir.IntType(32)(hint) for hint in (0, 3, 1)]  # to be read, into the nearest cache, as data
        for offset in range(0, 8 * WIDTH, 64):
            _call(builder, "prefetch.p0", ir.VoidType(), builder.gep(start, [ir.IntType(64)(offset)]), *hints)

    return types.none(array, line), lower


def _full(_: Any, value: Any) -> Any:
    return _LANES(types.float64), lambda _context, builder, _signature, values: _spread(builder, values[0])


load: Callable[[Matrix, int], Lanes] = _extending.intrinsic(_load)  # array[line], of `aligned_zeros`
store: Callable[[Matrix, int, Lanes | float], None] = _extending.intrinsic(_store)  # array[line] = value
prefetch: Callable[[Matrix, int], None] = _extending.intrinsic(_prefetch)  # harmless beyond the array
full: Callable[[float], Lanes] = _extending.intrinsic(_full)
