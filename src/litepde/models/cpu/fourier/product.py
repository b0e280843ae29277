"""A matrix product for one thread, and for matrices that fit in its cache."""

from litepde.models.cpu.block import BLOCK_ROWS, Layout, multiply_block
from litepde.models.cpu.compiling import compiled, inlined
from litepde.models.cpu.fourier.matrix import Matrix, numbers, offset, part
from litepde.models.cpu.lanes import LANES, Address, at, load, prefetch, store

# The right matrix is worked through in panels of one block's width and this many rows: half of an L1 cache.
_DEPTH = 2**12 // LANES
PRODUCT_SCRATCH = (_DEPTH + BLOCK_ROWS) * LANES
"""Numbers of scratch space that `product` needs."""


@compiled
def product(
    result: Matrix, left: Matrix, right: Matrix, addend: Address, bias: Address, upcoming: Address, scratch: Address
) -> None:
    """Set result = left @ right + addend + bias.

    Args:
        result: Its rows must be contiguous.
        left: Any layout.
        right: Its rows must be contiguous.
        addend: Null, or the address of a matrix laid out like `result`. It may be `result` itself.
        bias: Null, or the address of a row.
        upcoming: Null, or the address of memory as large as `result` to bring into cache meanwhile.
        scratch: The address of `PRODUCT_SCRATCH` numbers.
    """
    blocks = -(-result.rows // BLOCK_ROWS)
    # Rows are shared out evenly, because a last block of one or two would leave the multipliers idle.
    least, longer = divmod(result.rows, blocks)
    spare = scratch + _DEPTH * LANES
    for first in range(0, left.columns, _DEPTH):
        depth = min(_DEPTH, left.columns - first)
        for column in range(0, result.columns, LANES):
            columns = min(LANES, result.columns - column)
            _gather(scratch, part(right, first, depth, column, columns))
            row, shift = 0, offset(bias, column)
            for block in range(blocks):
                rows = least + (block < longer)
                source, target = part(left, row, rows, first, depth), part(result, row, rows, column, columns)
                added, step = offset(addend, row * result.row_step + column), result.row_step
                for index in range(rows):
                    prefetch(target.address + index * step)
                    prefetch((added if added else target.address) + index * step)
                    if upcoming:
                        prefetch(upcoming)
                        upcoming += LANES
                layout = Layout(source.row_step, source.column_step, depth, 1, 0)
                if columns == LANES:
                    multiply_block(rows, target.address, step, source.address, layout, scratch, added, shift)
                else:
                    multiply_block(rows, spare, LANES, source.address, layout, scratch, at(0), at(0))
                    _keep_columns(target, spare, added, shift)
                row += rows
        addend, bias, upcoming = result.address, at(0), at(0)


@inlined
def _gather(panel: Address, source: Matrix) -> None:
    """Copy a block's worth of columns side by side: at a power-of-two step they would evict each other."""
    for row in range(source.rows):
        target, address = panel + row * LANES, source.address + row * source.row_step
        if source.columns == LANES:
            store(target, load(address))
            prefetch(address + LANES)
        else:
            for column in range(LANES):
                present = column < source.columns
                numbers(target, LANES)[column] = numbers(address, source.columns)[column] if present else 0


@inlined
def _keep_columns(target: Matrix, block: Address, addend: Address, bias: Address) -> None:
    """Finish a block that is wider than its target."""
    for row in range(target.rows):
        for column in range(target.columns):
            total, place = numbers(block + row * LANES + column, 1)[0], row * target.row_step + column
            if addend:
                total += numbers(addend + place, 1)[0]
            if bias:
                total += numbers(bias + column, 1)[0]
            numbers(target.address + place, 1)[0] = total
