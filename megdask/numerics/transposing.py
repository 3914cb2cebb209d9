"""Transposing in registers, which the compiler does not do by itself."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from megdask.numerics.jit import part

_TILE = 16


def _transposed(builder: Any, rows: list) -> list:
    """Interleaving each row of the upper half with one of the lower, log2(rows) times, transposes a tile."""
    half, indices = _TILE // 2, ir.VectorType(ir.IntType(32), _TILE)
    interleaved = np.arange(2 * _TILE).reshape(2, _TILE).T.reshape(2, _TILE).tolist()
    for _ in range(half.bit_length()):
        rows = [
            builder.shuffle_vector(upper, lower, ir.Constant(indices, picked))
            for upper, lower in zip(rows[:half], rows[half:], strict=True)
            for picked in interleaved
        ]
    return rows


def _tile(_: Any, source: Any, target: Any, top: Any, left: Any) -> Any:
    """Copy the tile at (top, left) of `source` to (left, top) of `target`. Rows must be contiguous."""
    assert source.dtype == target.dtype

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(context.get_data_type(source.dtype), _TILE)

        def rows_of(which: int, row: Any, column: Any) -> list:
            array_type = signature.args[which]
            array = context.make_array(array_type)(context, builder, arguments[which])
            corners = ([builder.add(row, row.type(below)), column] for below in range(_TILE))
            firsts = (cgutils.get_item_pointer(context, builder, array_type, array, at) for at in corners)
            return [builder.bitcast(first, vector.as_pointer()) for first in firsts]

        top, left = arguments[2:]
        rows = [builder.load(pointer, align=1) for pointer in rows_of(0, top, left)]
        for column, pointer in zip(_transposed(builder, rows), rows_of(1, left, top), strict=True):
            builder.store(column, pointer, align=1)

    return types.void(source, target, types.intp, types.intp), codegen


_copy_tile: Any = intrinsic(_tile)


@part
def transposed(values: np.ndarray) -> np.ndarray:
    """`values.T.copy()`"""
    result = np.empty(values.shape[::-1], values.dtype)
    transpose_into(values, result)
    return result


@part
def transpose_into(values: np.ndarray, target: np.ndarray) -> None:
    """Fill the first rows and columns of a contiguous `target`. The last tiles overlap those before them."""
    rows, columns = values.shape
    if min(rows, columns) < _TILE or values.strides[1] != values.itemsize:
        for column in range(columns):
            for row in range(rows):
                target[column, row] = values[row, column]
        return
    for top in range(0, rows, _TILE):
        for left in range(0, columns, _TILE):
            _copy_tile(values, target, min(top, rows - _TILE), min(left, columns - _TILE))
