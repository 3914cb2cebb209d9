"""A number type for kernels: 16 float32 values that every operator treats lane by lane.

The compiler vectorises a loop over lanes only if its sums stay in memory; these stay in registers. A plain
number counts for all lanes. A comparison gives 1 or 0 in each lane, so `*` means "and". The same bytes can
hold 8 float64 values, which take only arithmetic, `lane` and `total`.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model
from numba.np.arrayobj import populate_array

from megdask.numerics.cache_lines import aligned_zeros
from megdask.numerics.jit import inline, part

WIDTH = 16
Lanes = Any
"""One value per lane; with an index or two, an array of those."""

ROWS = 8 if "+avx512f" in (getattr(config, "CPU_FEATURES", None) or get_host_cpu_features()) else 4
"""How many sums of lanes can stay in this processor's registers."""

_BYTES = 4 * WIDTH
_VECTOR, _INTEGERS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)
_ZEROS = ir.Constant(_VECTOR, None)
_FUSED = ("contract",)  # a product and a sum may become one instruction


class _LanesType(types.Type):
    def __init__(self, dtype: Any, vector: Any) -> None:
        self.dtype, self.vector = dtype, vector
        super().__init__(f"Lanes({dtype})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, lanes_type.vector)


_LANES = _LanesType(types.float32, _VECTOR)
_DOUBLE_LANES = _LanesType(types.float64, ir.VectorType(ir.DoubleType(), WIDTH // 2))


def _lanewise(generate: Callable[..., Any], result: Callable[[Any], Any] = lambda lanes: lanes) -> Any:
    """A function for kernels, from `generate(builder, *vectors)`. `result` gives its type from theirs."""

    def typed(*given: Any) -> Any:
        lanes = _DOUBLE_LANES if _DOUBLE_LANES in given else _LANES

        def codegen(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            def vector(value: Any, kind: Any) -> Any:
                return (
                    value
                    if kind == lanes
                    else _in_all(builder, context.cast(builder, value, kind, lanes.dtype), lanes)
                )

            return generate(builder, *map(vector, arguments, given))

        return result(lanes)(*given), codegen

    by_arity = {
        2: lambda _, a: typed(a),
        3: lambda _, a, b: typed(a, b),
        4: lambda _, a, b, c: typed(a, b, c),
    }
    return intrinsic(by_arity[generate.__code__.co_argcount])


def _in_all(builder: Any, number: Any, lanes: _LanesType) -> Any:
    first = builder.insert_element(ir.Constant(lanes.vector, None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _indices([0] * lanes.vector.count))


def _indices(values: Sequence[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(values)), list(values))


def _total(builder: Any, vector: Any) -> Any:
    while half := vector.type.count // 2:
        halves = range(half), range(half, 2 * half)
        vector = builder.fadd(*(builder.shuffle_vector(vector, vector, _indices(each)) for each in halves))
    return builder.extract_element(vector, ir.IntType(32)(0))


def _call(builder: Any, name: str, vector: Any) -> Any:
    signature = ir.FunctionType(_VECTOR, [_VECTOR])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, [vector])


def _is_set(builder: Any, vector: Any) -> Any:
    return builder.fcmp_ordered("!=", vector, _ZEROS)


def _any_set(builder: Any, vector: Any) -> Any:
    bits = builder.bitcast(_is_set(builder, vector), ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", bits, ir.IntType(WIDTH)(0))


def _power_of_two(builder: Any, exponent: Any) -> Any:
    biased = builder.add(builder.fptosi(exponent, _INTEGERS), ir.Constant(_INTEGERS, 127))
    return builder.bitcast(builder.shl(biased, ir.Constant(_INTEGERS, 23)), _VECTOR)


def _octaves(builder: Any, above: Any, below: Any) -> Any:
    """log2(above / below), rounded, from the bits: those of a positive float rise with its logarithm."""
    difference = builder.sub(builder.bitcast(above, _INTEGERS), builder.bitcast(below, _INTEGERS))
    rounded = builder.add(difference, ir.Constant(_INTEGERS, 1 << 22))
    return builder.sitofp(builder.ashr(rounded, ir.Constant(_INTEGERS, 23)), _VECTOR)


full = _lanewise(lambda _, number: number)
sqrt = _lanewise(lambda builder, x: _call(builder, "sqrt", x))
absolute = _lanewise(lambda builder, x: _call(builder, "fabs", x))
where = _lanewise(lambda builder, mask, yes, no: builder.select(_is_set(builder, mask), yes, no))
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
any_lane = _lanewise(_any_set, lambda _: types.boolean)
total = _lanewise(_total, lambda lanes: lanes.dtype)
_floor = _lanewise(lambda builder, x: _call(builder, "floor", x))
_rounded_log2 = _lanewise(_octaves)
_two_to_the = _lanewise(_power_of_two)


def _define(generate: Callable[..., Any], *operators: Any) -> None:
    function = _lanewise(generate)

    for each in operators:
        overload(each)(
            lambda a, b: (lambda a, b: function(a, b)) if _LanesType in map(type, (a, b)) else None
        )


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(symbol, a, b), _VECTOR)


_define(lambda builder, a, b: builder.fadd(a, b, flags=_FUSED), operator.add, operator.iadd)
_define(lambda builder, a, b: builder.fsub(a, b, flags=_FUSED), operator.sub, operator.isub)
_define(lambda builder, a, b: builder.fmul(a, b, flags=_FUSED), operator.mul, operator.imul)
_define(lambda builder, a, b: builder.fdiv(a, b), operator.truediv, operator.itruediv)
_define(_comparison("<"), operator.lt)
_define(_comparison("<="), operator.le)
_define(_comparison(">"), operator.gt)
_define(_comparison(">="), operator.ge)
_define(_comparison("=="), operator.eq)
_define(_comparison("!="), operator.ne)


def _view(_: Any, values: Any) -> Any:
    """A view of a contiguous (..., lane) array, without the last axis."""
    assert values.layout == "C"
    lanes = {types.float32: _LANES, types.float64: _DOUBLE_LANES}[values.dtype]
    view_type = types.Array(lanes, values.ndim - 1, "C", aligned=False)

    def codegen(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        source = context.make_array(values)(context, builder, arguments[0])
        view = context.make_array(view_type)(context, builder)
        shape, strides = (cgutils.unpack_tuple(builder, each)[:-1] for each in (source.shape, source.strides))
        data = builder.bitcast(source.data, view.data.type)
        populate_array(view, data, shape, strides, _BYTES, source.meminfo)
        context.nrt.incref(builder, view_type, view._getvalue())
        return view._getvalue()

    return view_type(values), codegen


def _count(_: Any, values: Any) -> Any:
    """How many of an array's values the lanes hold. The compiler sees a constant."""
    count = 8 * _BYTES // values.dtype.bitwidth
    return types.intp(values), lambda context, *_: context.get_constant(types.intp, count)


def _pick(_: Any, lanes: Any, index: Any) -> Any:
    return lanes.dtype(lanes, index), lambda _, builder, __, arguments: builder.extract_element(*arguments)


def _no_unrolling(_: Any) -> Any:
    """Called in a loop, this keeps it as written. Unrolled, one with many pointers runs out of registers."""

    def codegen(_: Any, builder: Any, *__: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True).attributes.add(
            "convergent"
        )

    return types.void(), codegen


no_unrolling: Any = intrinsic(_no_unrolling)
as_lanes: Any = intrinsic(_view)
lane_count: Any = intrinsic(_count)
lane: Any = intrinsic(_pick)


@part
def aligned(rows: int, columns: int) -> np.ndarray:
    """float32 zeros (row, column, WIDTH)."""
    return aligned_zeros(rows, columns * WIDTH, np.float32).reshape(rows, columns, WIDTH)


@part
def zeros(rows: int, columns: int) -> Lanes:
    return as_lanes(aligned(rows, columns))


@inline
def exp(x: Lanes) -> Lanes:
    """As 2^n times a polynomial, for x within 40 of 0."""
    x = minimum(maximum(x, -40), 40) * np.log2(np.e)
    n = _floor(x + 0.5)
    r = (x - n) * np.log(2)
    return _two_to_the(n) * (
        1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    )


@inline
def log_ratio(above: Lanes, below: Lanes) -> Lanes:
    """log(above / below) as a power of 2 and a series."""
    power = _rounded_log2(above, below)
    near = below * _two_to_the(power)
    s = (above - near) / (above + near)
    square = s * s
    return power * np.log(2) + s * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


def batched(values: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """(..., lane) -> (..., batch, WIDTH). The last lane fills up the last batch."""
    lanes = values.shape[-1]
    padded: np.ndarray = np.empty((*values.shape[:-1], lanes + -lanes % WIDTH), dtype)
    padded[..., :lanes], padded[..., lanes:] = values, values[..., -1:]
    return padded.reshape(*values.shape[:-1], -1, WIDTH)


def unbatched(values: np.ndarray, lanes: int) -> np.ndarray:
    return values.reshape(*values.shape[:-2], -1)[..., :lanes]
