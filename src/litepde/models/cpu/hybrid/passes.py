"""The hybrid network's forward and backward loops. `Hybrid.plain` says what they compute."""

from typing import Any

from numba.np.numpy_support import carray

from litepde.models.cpu.compiling import inlined, spliced
from litepde.models.cpu.hybrid.call import CALL, SPARE, TILE, Call
from litepde.models.cpu.hybrid.filters import filter_axis
from litepde.models.cpu.hybrid.product import multiply
from litepde.models.cpu.hybrid.rows import add, bound, clear, gather, pair, read_cells, scatter, unbound, unpair
from litepde.models.cpu.lanes import LANES, Address, at, entry, load_one, store_one
from litepde.models.cpu.threads import share, thread_count, thread_number, wait_for_all


@inlined
def _scratch(c: Call) -> tuple[Address, Address]:
    """Return this thread's two spaces for a tile's rows."""
    first = at(c.scratch) + thread_number() * c.room
    return first, first + c.room // 2


@inlined
def _kept(c: Call, block: int) -> tuple[Address, Address, Address, int]:
    """Return a block's bounded state, its scales, its spectral channels and its table of neighbours."""
    first = block % c.slots * c.batch * c.patches
    table = c.neighbours + block % 2 * c.patches * c.taps * 8
    return at(c.bounded) + first * c.width, at(c.scales) + first, at(c.mixed) + first * c.rank, table


@spliced
def _block(c: Call, block: int, low: int, high: int) -> None:
    width, hidden, rank, inputs = c.width, c.hidden, c.rank, c.taps * c.width + c.rank
    (rows, spare), (bounded, scales, mixed, table) = _scratch(c), _kept(c, block)
    down = at(c.down) + block * width * rank, rank
    expand = at(c.expand) + block * (inputs + 1) * 2 * hidden, 2 * hidden
    shrink = at(c.shrink) + block * hidden * width, width
    bound(c, bounded, scales, low, high)
    multiply((mixed + low * rank, rank), (bounded + low * width, width, 1), down, (high - low, width, rank), 0)
    wait_for_all()
    for axis in range(c.axes if rank else 0):
        filter_axis(c, block, axis, mixed, 0)
    for first in range(low, high, TILE):
        count = min(TILE, high - first)
        totals = at(c.totals) + (block * c.batch * c.patches + first) * 2 * hidden if c.totals else spare
        gather(c, rows, bounded, table, c.taps, mixed, rank, (first, first + count))
        multiply((totals, 2 * hidden), (rows, inputs + SPARE, 1), expand, (count, inputs + 1, 2 * hidden), 0)
        pair(rows, totals, count, hidden)
        multiply((at(c.state) + first * width, width), (rows, hidden, 1), shrink, (count, hidden, width), 1)


def forward(call: Any) -> None:
    c = carray(call, 1, CALL)[0]
    width, writes, state, values, rows = c.width, c.writes, at(c.state), at(c.values), _scratch(c)[0]
    low, high = share(c.batch * c.patches)
    inputs = c.reads + c.marked
    for first in range(low, high, TILE):
        count = min(TILE, high - first)
        read_cells(c, rows, first, count)
        multiply((state + first * width, width), (rows, inputs, 1), (at(c.stem), width), (count, inputs, width), 0)
    for block in range(c.depth):
        _block(c, block, low, high)
    wait_for_all()
    inputs, head = c.crossed * width, (at(c.head), writes)
    for first in range(low, high, TILE):
        count = min(TILE, high - first)
        gather(c, rows, state, c.cross, c.crossed, state, 0, (first, first + count))
        multiply((values + first * writes, writes), (rows, inputs + SPARE, 1), head, (count, inputs + 1, writes), 0)
    wait_for_all()
    wanted, places = c.wanted, c.places
    low, high = share(c.batch * wanted)
    for first in range(low - low % wanted, high, wanted):
        own, cells = values + first // wanted * c.patches * writes, at(c.y) + first
        for cell in range(max(0, low - first), min(wanted, high - first)):
            store_one(cells + cell, load_one(own + entry(places, cell)))


@spliced
def _head_backward(c: Call, low: int, high: int) -> None:
    width, writes, wanted, places, values = c.width, c.writes, c.wanted, c.places, at(c.values)
    clear(values + low * writes, (high - low) * writes)
    for first in range(low - low % c.patches, high, c.patches):
        cells = at(c.y) + first // c.patches * wanted
        for cell in range(wanted):
            place = first * writes + entry(places, cell)
            if low * writes <= place < high * writes:
                store_one(values + place, load_one(cells + cell))
    inputs, rows, last = c.crossed * width, _scratch(c)[0], at(c.last)
    for_head = at(c.for_head) + thread_number() * c.weights, writes
    for first in range(low, high, TILE):
        count, tile = min(TILE, high - first), values + first * writes
        for_rows = at(c.for_rows) + first * inputs, inputs
        gather(c, rows, last, c.cross, c.crossed, last, 0, (first, first + count))
        multiply(for_head, (rows, 1, inputs + SPARE), (tile, writes), (inputs + 1, count, writes), 1)
        multiply(for_rows, (tile, writes, 1), (at(c.head_transposed), inputs), (count, writes, inputs), 0)
    wait_for_all()
    scatter(c, at(c.state), c.cross, c.crossed, low, high)
    wait_for_all()


@spliced
def _block_backward(c: Call, block: int, low: int, high: int) -> None:
    width, hidden, rank, local, own = c.width, c.hidden, c.rank, c.taps * c.width, thread_number() * c.weights
    (rows, for_totals), (bounded, scales, mixed, table) = _scratch(c), _kept(c, block)
    inputs, both, for_mixed = local + rank, 2 * hidden, at(c.for_mixed)
    shrink = at(c.shrink_transposed) + block * width * hidden, hidden
    expand = at(c.expand_transposed) + block * both * inputs
    for_shrink = at(c.for_shrink) + (own + block * hidden * width), width
    for_expand = at(c.for_expand) + (own + block * (inputs + 1) * both), both
    for first in range(low, high, TILE):
        count, gradient, tile = min(TILE, high - first), at(c.state) + first * width, (for_totals, both, 1)
        multiply((rows, hidden), (gradient, width, 1), shrink, (count, width, hidden), 0)
        unpair(rows, for_totals, at(c.totals) + (block * c.batch * c.patches + first) * both, count, hidden)
        multiply(for_shrink, (rows, 1, hidden), (gradient, width), (hidden, count, width), 1)
        gather(c, rows, bounded, table, c.taps, mixed, rank, (first, first + count))
        multiply(for_expand, (rows, 1, inputs + SPARE), (for_totals, both), (inputs + 1, count, both), 1)
        multiply((at(c.for_rows) + first * local, local), tile, (expand, inputs), (count, both, local), 0)
        multiply((for_mixed + first * rank, rank), tile, (expand + local, inputs), (count, both, rank), 0)
    wait_for_all()
    scatter(c, at(c.for_bounded), table, c.taps, low, high)
    if rank:
        for axis in range(c.axes - 1, -1, -1):
            filter_axis(c, block, axis, for_mixed, 1)
        down, mine, count = at(c.down_transposed) + block * rank * width, for_mixed + low * rank, high - low
        for_down = at(c.for_down) + (own + block * width * rank), rank
        multiply((at(c.for_bounded) + low * width, width), (mine, rank, 1), (down, width), (count, rank, width), 1)
        multiply(for_down, (bounded + low * width, 1, width), (mine, rank), (width, count, rank), 1)
    unbound(c, bounded, scales, low, high)
    wait_for_all()


@spliced
def _stem_backward(c: Call, low: int, high: int) -> None:
    width, reads, inputs, rows, for_rows = c.width, c.reads, c.reads + c.marked, _scratch(c)[0], at(c.for_rows)
    step, for_stem = -(-reads // LANES) * LANES, (at(c.for_stem) + thread_number() * c.weights, width)
    for first in range(low, high, TILE):
        count, gradient = min(TILE, high - first), at(c.state) + first * width
        read_cells(c, rows, first, count)
        multiply(for_stem, (rows, 1, inputs), (gradient, width), (inputs, count, width), 1)
        if c.for_x:
            stem = at(c.stem_transposed), step
            multiply((for_rows + first * step, step), (gradient, width, 1), stem, (count, width, step), 0)
    wait_for_all()
    low, high = share(c.batch if c.for_x else 0)
    for i in range(low * c.patches, high * c.patches):
        cells, table = at(c.for_x) + i // c.patches * c.given, c.sources + i % c.patches * reads * 8
        for k in range(reads):
            cell = cells + entry(table, k)
            store_one(cell, load_one(cell) + load_one(for_rows + (i * step + k)))


def backward(call: Any) -> None:
    """Leave the gradients of the weights, summed over all threads, in the first thread's place."""
    c = carray(call, 1, CALL)[0]
    low, high = share(c.batch * c.patches)
    sums = at(c.for_stem)
    clear(sums + thread_number() * c.weights, c.weights)
    _head_backward(c, low, high)
    for block in range(c.depth - 1, -1, -1):
        _block_backward(c, block, low, high)
    _stem_backward(c, low, high)
    low, high = share(c.weights // LANES)
    for other in range(1, thread_count()):
        add(sums + low * LANES, sums + (other * c.weights + low * LANES), (high - low) * LANES)
