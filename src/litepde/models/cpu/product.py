"""A matrix product for one thread, and for matrices that fit in its cache."""

from litepde.models.cpu.block import (
    BLOCK_COLUMNS,
    BLOCK_ROW_BYTES,
    BLOCK_ROWS,
    copy_row,
    multiply_block,
    prefetch_row,
)
from litepde.models.cpu.matrix import FLOAT, Matrix, compiled, dense, inlined, numbers, part, zero

# The right matrix is worked through in panels of one block's width and this many rows: half of an L1 cache.
_DEPTH = 2**14 // BLOCK_ROW_BYTES
PRODUCT_SCRATCH = (_DEPTH + BLOCK_ROWS) * BLOCK_COLUMNS
"""Numbers of scratch space that `product` needs."""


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
    blocks = -(-result.rows // BLOCK_ROWS)
    # Rows are shared out evenly, because a last block of one or two would leave the multipliers idle.
    least, longer = divmod(result.rows, blocks)
    spare = scratch + _DEPTH * BLOCK_ROW_BYTES
    for first in range(0, left.columns, _DEPTH):
        depth = min(_DEPTH, left.columns - first)
        for column in range(0, result.columns, BLOCK_COLUMNS):
            columns = min(BLOCK_COLUMNS, result.columns - column)
            _gather(scratch, part(right, first, depth, column, columns))
            row, shift = 0, bias and bias + column * FLOAT
            for block in range(blocks):
                rows = least + (block < longer)
                source, target = part(left, row, rows, first, depth), part(result, row, rows, column, columns)
                added = addend and addend + target.address - result.address
                if upcoming:
                    for _ in range(rows):
                        prefetch_row(upcoming)
                        upcoming += BLOCK_ROW_BYTES
                if columns == BLOCK_COLUMNS:
                    multiply_block(target, source, scratch, added, shift)
                else:
                    _narrow_block(target, source, scratch, added, shift, spare)
                row += rows
        addend, bias, upcoming = result.address, 0, 0


@inlined
def _gather(panel: int, source: Matrix) -> None:
    """Copy a block's worth of columns side by side: at a power-of-two step they would evict each other."""
    for row in range(source.rows):
        target, address = panel + row * BLOCK_ROW_BYTES, source.address + row * source.row_step
        if source.columns == BLOCK_COLUMNS:
            copy_row(target, address)
            prefetch_row(address + BLOCK_ROW_BYTES)
        else:
            for column in range(BLOCK_COLUMNS):
                present = column < source.columns
                numbers(target, BLOCK_COLUMNS)[column] = numbers(address, source.columns)[column] if present else 0


@inlined
def _narrow_block(target: Matrix, source: Matrix, panel: int, addend: int, bias: int, spare: int) -> None:
    """Do a whole block in spare space, and keep the columns that exist."""
    multiply_block(dense(spare, target.rows, BLOCK_COLUMNS), source, panel, zero(), zero())
    for row in range(target.rows):
        for column in range(target.columns):
            total = numbers(spare + (row * BLOCK_COLUMNS + column) * FLOAT, 1)[0]
            offset = row * target.row_step + column * FLOAT
            if addend:
                total += numbers(addend + offset, 1)[0]
            if bias:
                total += numbers(bias + column * FLOAT, 1)[0]
            numbers(target.address + offset, 1)[0] = total
