"""A matrix product for one thread and for matrices that fit in its cache."""

from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import binding, ir
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic

# Fused multiply-adds are the only liberty taken, so NaN and infinity pass through as they do in torch.
OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "no_cpython_wrapper": True}
compiled: Any = numba.njit(no_cfunc_wrapper=True, **OPTIONS)
inlined: Any = numba.njit(no_cfunc_wrapper=True, forceinline=True, **OPTIONS)

FLOAT = 4
"""Bytes in a number."""
_LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
# A block of six rows by two vectors has twelve sums, which leaves four of AVX2's registers for the operands.
_BLOCK_ROWS = 6
_BLOCK_COLUMNS = 2 * _LANES
_DEPTH = 256
PRODUCT_SCRATCH = (_DEPTH + _BLOCK_ROWS) * _BLOCK_COLUMNS
"""Numbers of scratch space that `product` needs."""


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
    return Matrix(address, rows, columns, columns * FLOAT, np.int64(FLOAT))  # pyright: ignore[reportArgumentType]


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
def absent() -> int:
    """Return address zero. A literal would make Numba compile a second copy of the function that gets it."""
    return np.int64(0)  # pyright: ignore[reportReturnType]


@inlined
def row_of(matrix: Matrix, row: int) -> Any:
    """Return a contiguous row as an array."""
    return numbers(matrix.address + row * matrix.row_step, matrix.columns)


@inlined
def numbers(address: int, count: int) -> Any:
    """Return an array of the numbers at an address."""
    return carray(pointer(address), count, np.float32)


@intrinsic
def pointer(_: Any, address: Any) -> Any:
    """Turn an integer into a pointer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), generate


@compiled
def product(result: Matrix, left: Matrix, right: Matrix, addend: int, bias: int, upcoming: int, scratch: int) -> None:
    """Set result = left @ right + addend + bias.

    Args:
        result: Its rows must be contiguous.
        left: Any layout.
        right: Its rows must be contiguous.
        addend: Zero, or the address of a matrix laid out like `result`. It may be `result` itself.
        bias: Zero, or the address of a row.
        upcoming: Zero, or the address of memory as large as `result` to bring into cache meanwhile.
        scratch: The address of `PRODUCT_SCRATCH` numbers.
    """
    blocks = -(-result.rows // _BLOCK_ROWS)
    # Rows are shared out evenly, because a last block of one or two would leave the multipliers idle.
    least, longer = divmod(result.rows, blocks)
    spare = scratch + _DEPTH * _BLOCK_COLUMNS * FLOAT
    for first in range(0, left.columns, _DEPTH):
        depth = min(_DEPTH, left.columns - first)
        for column in range(0, result.columns, _BLOCK_COLUMNS):
            columns = min(_BLOCK_COLUMNS, result.columns - column)
            _gather(scratch, part(right, first, depth, column, columns))
            row, shift = 0, bias and bias + column * FLOAT
            for block in range(blocks):
                rows = least + (block < longer)
                source, target = part(left, row, rows, first, depth), part(result, row, rows, column, columns)
                added = addend and addend + target.address - result.address
                if upcoming:
                    for _ in range(rows):
                        _prefetch_row(upcoming)
                        upcoming += _BLOCK_COLUMNS * FLOAT
                if columns == _BLOCK_COLUMNS:
                    _block(target, source, scratch, added, shift)
                else:
                    _narrow_block(target, source, scratch, added, shift, spare)
                row += rows
        addend, bias, upcoming = result.address, 0, 0


@inlined
def _gather(panel: int, source: Matrix) -> None:
    """Copy a block's worth of columns side by side: at a power-of-two step they would evict each other."""
    for row in range(source.rows):
        target, address = panel + row * _BLOCK_COLUMNS * FLOAT, source.address + row * source.row_step
        if source.columns == _BLOCK_COLUMNS:
            _copy_row(target, address)
            _prefetch_row(address + _BLOCK_COLUMNS * FLOAT)
        else:
            for column in range(_BLOCK_COLUMNS):
                present = column < source.columns
                numbers(target, _BLOCK_COLUMNS)[column] = numbers(address, source.columns)[column] if present else 0


@inlined
def _narrow_block(target: Matrix, source: Matrix, panel: int, addend: int, bias: int, spare: int) -> None:
    """Do a whole block in spare space, and keep the columns that exist."""
    _block(dense(spare, target.rows, _BLOCK_COLUMNS), source, panel, 0, 0)
    for row in range(target.rows):
        for column in range(target.columns):
            total = numbers(spare + (row * _BLOCK_COLUMNS + column) * FLOAT, 1)[0]
            offset = row * target.row_step + column * FLOAT
            if addend:
                total += numbers(addend + offset, 1)[0]
            if bias:
                total += numbers(bias + column * FLOAT, 1)[0]
            numbers(target.address + offset, 1)[0] = total


# Numba cannot be told to keep sums in vector registers, so the two innermost steps are written for LLVM.
_VECTOR = ir.VectorType(ir.FloatType(), _LANES)


@intrinsic
def _copy_row(_: Any, target: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, source = arguments
        _store_row(builder, target, _load_row(builder, source))

    return types.void(types.int64, types.int64), generate


@intrinsic
def _prefetch_row(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _prefetch(builder, arguments[0])

    return types.void(types.int64), generate


@intrinsic
def _block(_: Any, target: Any, source: Any, panel: Any, addend: Any, bias: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, source = (Matrix(*cgutils.unpack_tuple(builder, matrix)) for matrix in arguments[:2])
        for rows in range(1, _BLOCK_ROWS + 1):
            with builder.if_then(builder.icmp_signed("==", target.rows, cgutils.intp_t(rows))):
                _write_block(builder, rows, target, source, *arguments[2:])

    return types.void(target, source, types.int64, types.int64, types.int64), generate


def _write_block(builder: Any, rows: int, target: Any, source: Any, panel: Any, addend: Any, bias: Any) -> None:
    def at(address: Any, index: Any, step: Any) -> Any:
        return builder.add(address, builder.mul(cgutils.intp_t(index) if isinstance(index, int) else index, step))

    def add(row: int, terms: list[Any]) -> None:
        for total, term in zip(sums[row], terms, strict=True):
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)

    zero = ir.Constant(_VECTOR, None)
    sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(2)] for _ in range(rows)]
    for row in range(rows):
        _prefetch(builder, at(target.address, row, target.row_step))
        _prefetch(
            builder,
            at(builder.select(cgutils.is_null(builder, addend), target.address, addend), row, target.row_step),
        )
    with cgutils.for_range(builder, source.columns) as loop:
        right = _load_row(builder, at(panel, loop.index, cgutils.intp_t(_BLOCK_COLUMNS * FLOAT)))
        for row in range(rows):
            address = at(at(source.address, row, source.row_step), loop.index, source.column_step)
            number = builder.load(builder.inttoptr(address, ir.FloatType().as_pointer()))
            left = builder.insert_element(zero, number, cgutils.int32_t(0))
            left = builder.shuffle_vector(left, zero, ir.Constant(ir.VectorType(cgutils.int32_t, _LANES), None))
            add(row, [builder.fmul(left, vector, flags=["contract"]) for vector in right])
    for address, step in ((addend, target.row_step), (bias, cgutils.intp_t(0))):
        with builder.if_then(cgutils.is_not_null(builder, address)):
            for row in range(rows):
                add(row, _load_row(builder, at(address, row, step)))
    for row in range(rows):
        _store_row(builder, at(target.address, row, target.row_step), [builder.load(total) for total in sums[row]])


def _vectors(builder: Any, address: Any) -> list[Any]:
    first = builder.inttoptr(address, _VECTOR.as_pointer())
    return [first, builder.gep(first, [cgutils.int32_t(1)])]


def _load_row(builder: Any, address: Any) -> list[Any]:
    return [builder.load(place, align=FLOAT) for place in _vectors(builder, address)]


def _store_row(builder: Any, address: Any, row: list[Any]) -> None:
    for place, vector in zip(_vectors(builder, address), row, strict=True):
        builder.store(vector, place, align=FLOAT)


def _prefetch(builder: Any, address: Any) -> None:
    """Ask for a block's row ahead of its use. The address need not be valid."""
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for line in range(0, _BLOCK_COLUMNS * FLOAT, 64):
        place = builder.inttoptr(builder.add(address, address.type(line)), cgutils.voidptr_t)
        builder.call(prefetch, [place, cgutils.int32_t(0), cgutils.int32_t(3), cgutils.int32_t(1)])
