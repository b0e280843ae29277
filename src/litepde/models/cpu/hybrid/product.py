"""A matrix product for one thread, on operands small enough to stay in its cache."""

from typing import Any

from numba import types
from numba.core import cgutils

from litepde.models.cpu.block import BLOCK_ROWS
from litepde.models.cpu.compiling import HAS_WIDE_REGISTERS, compiled
from litepde.models.cpu.lanes import (
    ADDRESS,
    LANES,
    VECTOR,
    Address,
    emit_load,
    emit_repeat,
    emit_row,
    emit_store,
    instruction,
)

_VECTORS = 2 if HAS_WIDE_REGISTERS else 1


def _block(rows: int, vectors: int) -> Any:
    @instruction(types.void, *[ADDRESS, types.intp] * 3, types.intp, types.intp, types.boolean)
    def block(builder: Any, *operands: Any) -> None:
        target, step, right, down, left, row, column, depth, add = operands
        lanes = step.type(LANES)
        places = [(i, j) for i in range(rows) for j in range(vectors)]
        targets = {(i, j): emit_row(builder, emit_row(builder, target, step, i), lanes, j) for i, j in places}
        sums = {place: cgutils.alloca_once_value(builder, VECTOR(None)) for place in places}
        with builder.if_then(add):
            for place in places:
                builder.store(emit_load(builder, targets[place]), sums[place])
        with cgutils.for_range(builder, depth) as loop:
            start = builder.gep(left, [builder.mul(loop.index, column)])
            line = builder.gep(right, [builder.mul(loop.index, down)])
            factors = [emit_load(builder, emit_row(builder, line, lanes, j)) for j in range(vectors)]
            for i in range(rows):
                number = emit_repeat(builder, builder.load(emit_row(builder, start, row, i)))
                for j, factor in enumerate(factors):
                    term = builder.fmul(number, factor, flags=["contract"])
                    builder.store(builder.fadd(builder.load(sums[i, j]), term, flags=["contract"]), sums[i, j])
        for place in places:
            emit_store(builder, targets[place], builder.load(sums[place]))

    return block


_wide, _narrow, _wide_row, _narrow_row = (_block(rows, n) for rows in (BLOCK_ROWS, 1) for n in (_VECTORS, 1))


@compiled
def multiply(
    target: tuple[Address, int],
    left: tuple[Address, int, int],
    right: tuple[Address, int],
    shape: tuple[int, int, int],
    add: int,
) -> None:
    """Set `target` to left @ right, or add that to it.

    Each matrix is its address and the stride of its rows, and for `left` that of its columns too. `shape` is
    (rows, depth, columns), with the columns a multiple of 16.
    """
    (rows, depth, columns), i = shape, 0
    while i < rows:
        whole, j = i + BLOCK_ROWS <= rows, 0
        while j < columns:
            wide = j + _VECTORS * LANES <= columns
            out, a, b = target[0] + (i * target[1] + j), left[0] + i * left[1], right[0] + j
            if whole and wide:
                _wide(out, target[1], b, right[1], a, left[1], left[2], depth, add)
            elif whole:
                _narrow(out, target[1], b, right[1], a, left[1], left[2], depth, add)
            elif wide:
                _wide_row(out, target[1], b, right[1], a, left[1], left[2], depth, add)
            else:
                _narrow_row(out, target[1], b, right[1], a, left[1], left[2], depth, add)
            j += _VECTORS * LANES if wide else LANES
        i += BLOCK_ROWS if whole else 1
