"""The innermost steps of a matrix product, written as LLVM instructions so that the sums stay in registers."""

from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from litepde.models.cpu.compiling import HAS_WIDE_REGISTERS
from litepde.models.cpu.lanes import ADDRESS, LANES, VECTOR, emit_load, emit_repeat, emit_row, emit_store, instruction

# Eight independent sums keep a processor's multipliers busy. A row is one register with AVX-512; with AVX2
# it is two of only sixteen.
BLOCK_ROWS = 8 if HAS_WIDE_REGISTERS else 6


class Layout(NamedTuple):
    """The strides of a product's left side, whose columns come in `groups` of `length`."""

    row: int
    column: int
    length: int
    groups: int
    group: int


@instruction(types.void, types.intp, ADDRESS, types.intp, ADDRESS, types.Any, ADDRESS, ADDRESS, ADDRESS)
def multiply_block(
    builder: Any, rows: Any, target: Any, step: Any, left: Any, layout: Any, right: Any, addend: Any, bias: Any
) -> None:
    """Set target = left @ right + addend + bias, for up to `BLOCK_ROWS` rows of 16 columns.

    The rows of `target` and `addend` lie `step` apart, and `right` is contiguous. `addend` and `bias` may be null.
    """
    layout = Layout(*cgutils.unpack_tuple(builder, layout))
    for count in range(1, BLOCK_ROWS + 1):
        with builder.if_then(builder.icmp_signed("==", rows, rows.type(count))):
            sums = [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in range(count)]
            _add_products(builder, sums, left, layout, right)
            for address, stride in ((addend, step), (bias, step.type(0))):
                with builder.if_then(cgutils.is_not_null(builder, address)):
                    for row, total in enumerate(sums):
                        _add(builder, total, emit_load(builder, emit_row(builder, address, stride, row)))
            for row, total in enumerate(sums):
                emit_store(builder, emit_row(builder, target, step, row), builder.load(total))


def _add_products(builder: Any, sums: list[Any], left: Any, layout: Layout, right: Any) -> None:
    with cgutils.for_range(builder, layout.groups) as group, cgutils.for_range(builder, layout.length) as column:
        offset = builder.add(builder.mul(group.index, layout.group), builder.mul(column.index, layout.column))
        depth = builder.add(builder.mul(group.index, layout.length), column.index)
        start, factor = builder.gep(left, [offset]), emit_load(builder, emit_row(builder, right, depth, LANES))
        for row, total in enumerate(sums):
            number = emit_repeat(builder, builder.load(emit_row(builder, start, layout.row, row)))
            _add(builder, total, builder.fmul(number, factor, flags=["contract"]))


def _add(builder: Any, total: Any, term: Any) -> None:
    builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
