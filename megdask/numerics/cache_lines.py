"""Help for the processor's cache: arrays that start a line, and asking for lines before they are needed."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from megdask.numerics.jit import inline, kernel

LINE_BYTES = 64


@kernel
def aligned_empty(rows: int, columns: int, dtype: Any) -> np.ndarray:
    """It starts a cache line, since a vector that straddles two costs two loads."""
    room = np.empty(rows * columns + LINE_BYTES, dtype)
    start = -np.int64(room.ctypes.data) % LINE_BYTES // room.itemsize
    return room[start : start + rows * columns].reshape(rows, columns)


@kernel
def aligned_zeros(rows: int, columns: int, dtype: Any) -> np.ndarray:
    zeros = aligned_empty(rows, columns, dtype)
    zeros.fill(0)
    return zeros


def _hint(writing: bool, locality: int) -> Any:
    """llvm.prefetch of an address. A locality of 3 is the first cache, and 2 the second."""

    def codegen(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        word = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        pointer, data = builder.inttoptr(arguments[0], cgutils.voidptr_t), word(1)
        builder.call(function, [pointer, word(int(writing)), word(locality), data])

    return intrinsic(lambda _, address: (types.void(types.intp), codegen))


_for_writing, _for_reading = _hint(True, 3), _hint(False, 2)


@inline
def prefetch_row(rows: np.ndarray, row: int) -> None:
    """Start to load a contiguous row that will be written. Asking for one past the end does no harm."""
    start = np.intp(rows.ctypes.data) + row * rows.strides[0]
    for offset in range(0, rows.shape[1] * rows.itemsize, LINE_BYTES):
        _for_writing(start + offset)


@kernel
def prefetch_block(x: np.ndarray, rows: range, start: int, stop: int) -> None:
    """Start to load `x[rows, start:stop]`, which will be read. It too may reach past the end."""
    for row in rows:
        address = np.intp(x.ctypes.data) + row * x.strides[0]
        for offset in range(x.itemsize * start, x.itemsize * stop, LINE_BYTES):
            _for_reading(address + offset)
