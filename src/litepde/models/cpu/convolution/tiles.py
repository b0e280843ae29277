"""Moving 16 channels between a grid, or the weights, and Winograd's 36 points.

A grid is cut into tiles of 4×4 cells, numbered through rows and then samples. A *panel* holds 16 channels of
a run of tiles as (36 points, tile, 16 channels), its points lying `plane` floats apart. Every transform
goes down the columns into `spare`, which has room for `SPARE` floats, and then along the rows.
"""

from typing import Any, NamedTuple

from litepde.models.cpu.compiling import compiled, inlined
from litepde.models.cpu.convolution.formulas import (
    gather_four,
    gather_three,
    spread_cells,
    spread_four,
    spread_three,
)
from litepde.models.cpu.gelu import gelu_and_slope
from litepde.models.cpu.lanes import (
    LANES,
    Address,
    add_to_column,
    load,
    load_columns,
    prefetch,
    repeat,
    store,
)

ROW = 6 * LANES
_CELLS_AHEAD = 8
_FILTERS = 9 * LANES

SPARE = 6 * ROW + LANES * _FILTERS


class Grid(NamedTuple):
    height: int
    width: int
    wraps_down: int
    wraps_across: int


class Run(NamedTuple):
    """The tiles that a panel holds."""

    first: int
    length: int
    plane: int


@inlined
def _load_cell(address: Address, channels: int) -> Any:
    """Load 16 channels of a cell, and send for those of a later tile. Processors do not guess this pattern."""
    prefetch(address + _CELLS_AHEAD * channels)
    return load(address)


@inlined
def _load_six(address: Address, stride: int) -> Any:
    a, b, c = load(address), load(address + stride), load(address + 2 * stride)
    return a, b, c, load(address + 3 * stride), load(address + 4 * stride), load(address + 5 * stride)


@inlined
def _store_six(address: Address, stride: int, values: Any) -> None:
    for index in range(6):
        store(address + index * stride, values[index])


@inlined
def _locate(grid: Grid, tile: int) -> tuple[int, int, int]:
    """Return the cells before a tile's sample, and the tile's top row and left column."""
    down, across = (grid.height + 3) // 4, (grid.width + 3) // 4
    strip = tile // across
    sample = strip // down
    return sample * grid.height * grid.width, 4 * (strip - sample * down), 4 * (tile - strip * across)


@inlined
def _neighbour(index: int, length: int, wraps: int) -> int:
    """Return the row or column that stands at `index`, or -1 where there are zeros."""
    if index == -1 and wraps:
        return length - 1
    if index == length and wraps:
        return 0
    return index if index < length else -1


@compiled
def read_cells(
    source: Address, channels: int, grid: Grid, activate: int, run: Run, panel: Address, spare: Address
) -> None:
    """Fill a panel from the 6×6 cells around each tile, after GELU if asked."""
    for tile in range(run.length):
        before, top, left = _locate(grid, run.first + tile)
        known = 2 if tile > 0 and left > 0 else 0
        for index in range(6 * known):  # The last tile's last two columns are this one's first.
            store(spare + index * LANES, load(spare + 4 * ROW + index * LANES))
        for j in range(known, 6):
            x = _neighbour(left + j - 1, grid.width, grid.wraps_across)
            for i in range(6):
                y = _neighbour(top + i - 1, grid.height, grid.wraps_down)
                cell = source + (before + y * grid.width + x) * channels
                store(spare + j * ROW + i * LANES, _load_cell(cell, channels) if min(x, y) >= 0 else repeat(0.0))
        if activate:
            for index in range(6 * known, 36):
                store(spare + index * LANES, gelu_and_slope(load(spare + index * LANES))[0])
        for j in range(known, 6):
            _store_six(spare + j * ROW, LANES, spread_cells(*_load_six(spare + j * ROW, LANES)))
        for i in range(6):
            points = spread_cells(*_load_six(spare + i * LANES, ROW))
            _store_six(panel + 6 * i * run.plane + tile * LANES, run.plane, points)


@compiled
def read_gradient(source: Address, channels: int, grid: Grid, run: Run, panel: Address, spare: Address) -> None:
    """Fill a panel from the gradient of each tile's 4×4 outputs."""
    for tile in range(run.length):
        before, top, left = _locate(grid, run.first + tile)
        for i in range(4):
            for j in range(4):
                inside = top + i < grid.height and left + j < grid.width
                cell = source + (before + (top + i) * grid.width + left + j) * channels
                store(spare + j * ROW + i * LANES, _load_cell(cell, channels) if inside else repeat(0.0))
        for j in range(4):
            _store_six(spare + j * ROW, LANES, spread_four(*_load_six(spare + j * ROW, LANES)[:4]))
        for i in range(6):
            points = spread_four(*_load_six(spare + i * LANES, ROW)[:4])
            _store_six(panel + 6 * i * run.plane + tile * LANES, run.plane, points)


class Target(NamedTuple):
    """Where outputs go, and what happens to them on the way. A null address leaves its step out."""

    address: Address
    channels: int
    bias: Address
    residual: Address
    activated: Address
    """Outputs are multiplied by GELU's slope at these values."""


@compiled
def write_cells(target: Target, grid: Grid, run: Run, panel: Address, spare: Address) -> None:
    """Turn a panel of products into each tile's 4×4 outputs."""
    channels = target.channels
    bias = load(target.bias) if target.bias else repeat(0.0)
    for tile in range(run.length):
        before, top, left = _locate(grid, run.first + tile)
        for j in range(6):
            values = gather_four(*_load_six(panel + j * run.plane + tile * LANES, 6 * run.plane))
            for i in range(4):
                store(spare + j * ROW + i * LANES, values[i])
        for i in range(min(4, grid.height - top)):
            values = gather_four(*_load_six(spare + i * LANES, ROW))
            for j in range(4):
                if left + j < grid.width:
                    offset = (before + (top + i) * grid.width + left + j) * channels
                    value = values[j] + bias
                    if target.residual:
                        value = value + _load_cell(target.residual + offset, channels)
                    if target.activated:
                        value = value * gelu_and_slope(_load_cell(target.activated + offset, channels))[1]
                    prefetch(target.address + offset + _CELLS_AHEAD * channels)
                    store(target.address + offset, value)


@inlined
def read_taps(source: Address, stride: int, transposed: int, panel: Address, plane: int, spare: Address) -> None:
    """Fill 16 rows of a panel from the filters that join 16 input to 16 output channels.

    Output channels lie `stride` apart, and become the lanes. If `transposed`, input channels do, and the
    filters turn by 180°.
    """
    # Rows a multiple of 4 kB apart would keep evicting each other from the cache, so each is read just once.
    block = spare + 6 * ROW
    for row in range(LANES):
        for offset in range(0, _FILTERS, LANES):
            store(block + row * _FILTERS + offset, load(source + row * stride + offset))
    row_step, lane_step = (_FILTERS, 9) if transposed else (9, _FILTERS)
    for row in range(LANES):
        first = block + row * row_step
        taps = load_columns(first, lane_step) + load_columns(first + 4, lane_step)
        nine = taps + load_columns(first + 5, lane_step)[3:]
        if transposed:
            nine = nine[::-1]
        for j in range(3):
            _store_six(spare + j * ROW, LANES, spread_three(nine[j], nine[3 + j], nine[6 + j]))
        for i in range(6):
            points = spread_three(*_load_six(spare + i * LANES, ROW)[:3])
            _store_six(panel + 6 * i * plane + row * LANES, plane, points)


@inlined
def add_to_taps(target: Address, panel: Address, plane: int, spare: Address) -> None:
    """Turn 36 points into the gradient of 16 consecutive filters, and add it to them."""
    for j in range(6):
        values = gather_three(*_load_six(panel + j * plane, 6 * plane))
        for i in range(3):
            store(spare + j * ROW + i * LANES, values[i])
    for i in range(3):
        values = gather_three(*_load_six(spare + i * LANES, ROW))
        for j in range(3):
            add_to_column(target + 3 * i + j, 9, values[j])
