"""Asking for memory before it is needed, where the processor would not foresee that."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from megdask.numerics.jit import inline

_LINE_BYTES = 64
_FOR_WRITING, _KEEP, _DATA = 1, 3, 1  # the arguments of llvm.prefetch


def _line(_: Any, address: Any) -> Any:
    def codegen(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        word = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        builder.call(function, [pointer, word(_FOR_WRITING), word(_KEEP), word(_DATA)])

    return types.void(types.intp), codegen


_prefetch_line: Any = intrinsic(_line)


@inline
def prefetch(rows: np.ndarray, row: int) -> None:
    """Start to load a contiguous row of a matrix. Asking for one past the end does no harm."""
    start = np.intp(rows.ctypes.data) + row * rows.strides[0]
    for offset in range(0, rows.shape[1] * rows.itemsize, _LINE_BYTES):
        _prefetch_line(start + offset)
