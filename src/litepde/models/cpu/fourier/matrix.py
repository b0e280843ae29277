"""Matrices as the compiled loops see them."""

from typing import Any, NamedTuple

import numpy as np
from numba.np.numpy_support import carray

from litepde.models.cpu.compiling import inlined
from litepde.models.cpu.lanes import Address, untyped


class Matrix(NamedTuple):
    """Float32 numbers in memory that someone else owns. A null address means absent."""

    address: Address
    rows: int
    columns: int
    row_step: int
    column_step: int


@inlined
def dense(address: Address, rows: int, columns: int) -> Matrix:
    """Return the matrix whose rows follow each other from an address."""
    return Matrix(address, rows, columns, columns, zero() + 1)


@inlined
def offset(address: Address, count: int) -> Address:
    """Return the address `count` numbers on. Null stays null."""
    return address + count if address else address


@inlined
def part(matrix: Matrix, row: int, rows: int, column: int, columns: int) -> Matrix:
    """Return a rectangle of a matrix. That of an absent matrix is absent."""
    address = offset(matrix.address, row * matrix.row_step + column * matrix.column_step)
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
def numbers(address: Address, count: int) -> Any:
    """Return an array of the numbers at an address."""
    return carray(untyped(address), count, np.float32)
