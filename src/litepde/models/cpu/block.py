"""The innermost steps of a matrix product.

Numba cannot be told to keep sums in vector registers, so these are written as LLVM instructions.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from litepde.models.cpu.matrix import FLOAT, Matrix, written_for_llvm

_LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
_VECTOR = ir.VectorType(ir.FloatType(), _LANES)

# Six rows by two vectors are twelve sums, which leaves four of AVX2's registers for the operands.
BLOCK_ROWS = 6
BLOCK_COLUMNS = 2 * _LANES
BLOCK_ROW_BYTES = BLOCK_COLUMNS * FLOAT


@written_for_llvm
def copy_row(_: Any, target: Any, source: Any) -> Any:
    """Copy a block's width of numbers from one address to another."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, source = arguments
        _store_row(builder, target, _load_row(builder, source))

    return types.void(types.int64, types.int64), generate


@written_for_llvm
def prefetch_row(_: Any, address: Any) -> Any:
    """Ask for a block's width of numbers ahead of their use. The address need not be valid."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _prefetch(builder, arguments[0])

    return types.void(types.int64), generate


@written_for_llvm
def multiply_block(_: Any, target: Any, source: Any, panel: Any, addend: Any, bias: Any) -> Any:
    """Set target = source @ panel + addend + bias for one block. The last three are addresses."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, source = (Matrix(*cgutils.unpack_tuple(builder, matrix)) for matrix in arguments[:2])
        for rows in range(1, BLOCK_ROWS + 1):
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
    for address in (target.address, builder.select(cgutils.is_null(builder, addend), target.address, addend)):
        for row in range(rows):
            _prefetch(builder, at(address, row, target.row_step))
    with cgutils.for_range(builder, source.columns) as loop:
        right = _load_row(builder, at(panel, loop.index, cgutils.intp_t(BLOCK_ROW_BYTES)))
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
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for line in range(0, BLOCK_ROW_BYTES, 64):
        place = builder.inttoptr(builder.add(address, address.type(line)), cgutils.voidptr_t)
        builder.call(prefetch, [place, cgutils.int32_t(0), cgutils.int32_t(3), cgutils.int32_t(1)])
