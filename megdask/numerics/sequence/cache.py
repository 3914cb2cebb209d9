"""Help for the processor's cache, for kernels that walk a float32 array in short runs of its rows."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from megdask.numerics.jit import kernel

LINE = 64


@kernel
def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """Float32 zeros that start on a cache line. A vector load that straddles two lines costs two."""
    room = np.zeros(rows * columns + LINE // 4, np.float32)
    first = -np.intp(room.ctypes.data) % LINE // 4
    return room[first : first + rows * columns].reshape(rows, columns)


@kernel
def prefetch(x: np.ndarray, rows: range, start: int, stop: int) -> None:
    """Begin to load `x[rows, start:stop]`. This hint reads nothing, so it may reach past the end."""
    for row in rows:
        address = np.intp(x.ctypes.data) + row * x.strides[0]
        for offset in range(4 * start, 4 * stop, LINE):
            _hint(address + offset)  # type: ignore[call-arg]


@intrinsic
def _hint(_: Any, address: Any) -> tuple:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        flag, pointer = ir.IntType(32), cgutils.voidptr_t
        declared = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        hint = cgutils.get_or_insert_function(builder.module, declared, "llvm.prefetch.p0")
        read, second_level, data = flag(0), flag(2), flag(1)
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), read, second_level, data])

    return numba.void(numba.intp), emit
