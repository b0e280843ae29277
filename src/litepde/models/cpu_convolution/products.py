"""Small matrix products whose sums stay in registers."""

from typing import NamedTuple

import torch

from litepde.models.cpu_convolution.lanes import LANES, Address, inlined, load, load_repeated, repeat, store

# Eight independent sums keep a processor's multipliers busy. A row is one register with AVX-512; with AVX2
# it is two of only sixteen.
_ROWS = 8 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 6


class Layout(NamedTuple):
    """The strides of a product's left side, whose columns come in `groups` of `length`."""

    row: int
    column: int
    length: int
    groups: int
    group: int


@inlined
def _multiply_rows(rows: int, total: Address, left: Address, layout: Layout, right: Address, add: bool) -> None:
    """Do 4, 6 or 8 rows of `multiply`. `rows` is a constant, so its tests cost nothing."""
    a = b = c = d = e = f = g = h = repeat(0.0)
    if add:
        a, b, c, d = load(total), load(total + LANES), load(total + 2 * LANES), load(total + 3 * LANES)
        if rows > 4:
            e, f = load(total + 4 * LANES), load(total + 5 * LANES)
        if rows > 6:
            g, h = load(total + 6 * LANES), load(total + 7 * LANES)
    for group in range(layout.groups):
        for column in range(layout.length):
            start = left + group * layout.group + column * layout.column
            factor = load(right + (group * layout.length + column) * LANES)
            a = a + load_repeated(start) * factor
            b = b + load_repeated(start + layout.row) * factor
            c = c + load_repeated(start + 2 * layout.row) * factor
            d = d + load_repeated(start + 3 * layout.row) * factor
            if rows > 4:
                e = e + load_repeated(start + 4 * layout.row) * factor
                f = f + load_repeated(start + 5 * layout.row) * factor
            if rows > 6:
                g = g + load_repeated(start + 6 * layout.row) * factor
                h = h + load_repeated(start + 7 * layout.row) * factor
    sums = (a, b, c, d, e, f, g, h)
    for row in range(rows):
        store(total + row * LANES, sums[row])


@inlined
def multiply(rows: int, total: Address, left: Address, layout: Layout, right: Address, add: bool) -> None:
    """Set or add to `total` the product of `left` and `right`.

    `total` and `right` are contiguous with 16 columns, and `rows` is a multiple of 4.
    """
    row = 0
    while row < rows:
        if rows - row == _ROWS or rows - row >= _ROWS + 4:
            _multiply_rows(_ROWS, total + row * LANES, left + row * layout.row, layout, right, add)
            row += _ROWS
        else:
            _multiply_rows(4, total + row * LANES, left + row * layout.row, layout, right, add)
            row += 4
