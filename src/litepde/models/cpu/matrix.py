"""Matrices as the compiled loops see them, and the decorators that compile those loops."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.numpy_support import carray

# Fused multiply-adds are the only liberty taken, so NaN and infinity pass through as they do in torch.
OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}
# Only compiled code calls these functions, so wrappers for Python would be compiled for nothing.
_INTERNAL: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
compiled: Any = numba.njit(**_INTERNAL)
inlined: Any = numba.njit(forceinline=True, **_INTERNAL)
written_for_llvm: Any = intrinsic

FLOAT = 4
"""Bytes in a number."""


class Matrix(NamedTuple):
    """Float32 numbers in memory that someone else owns. Steps are in bytes. Address zero means absent."""

    address: int
    rows: int
    columns: int
    row_step: int
    column_step: int


@inlined
def dense(address: int, rows: int, columns: int) -> Matrix:
    """Return the matrix whose rows follow each other from an address."""
    return Matrix(address, rows, columns, columns * FLOAT, zero() + FLOAT)


@inlined
def part(matrix: Matrix, row: int, rows: int, column: int, columns: int) -> Matrix:
    """Return a rectangle of a matrix. That of an absent matrix is absent."""
    address = matrix.address and matrix.address + row * matrix.row_step + column * matrix.column_step
    return Matrix(address, rows, columns, matrix.row_step, matrix.column_step)


@inlined
def tile_of(matrix: Matrix, row: int, rows: int) -> Matrix:
    """Return some whole rows."""
    return part(matrix, row, rows, 0, matrix.columns)


@inlined
def transposed(matrix: Matrix) -> Matrix:
    """Return the transpose, without copying."""
    return Matrix(matrix.address, matrix.columns, matrix.rows, matrix.column_step, matrix.row_step)


@inlined
def zero() -> Any:
    """Return 0. Given a literal, Numba would compile another copy of a function just for that value."""
    return np.int64(0)


@inlined
def row_of(matrix: Matrix, row: int) -> Any:
    """Return a contiguous row as an array."""
    return numbers(matrix.address + row * matrix.row_step, matrix.columns)


@inlined
def numbers(address: int, count: int) -> Any:
    """Return an array of the numbers at an address."""
    return carray(pointer(address), count, np.float32)


@written_for_llvm
def pointer(_: Any, address: Any) -> Any:
    """Turn an integer into a pointer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), generate
