"""What the hybrid network does to each patch's row of channels, apart from matrix products."""

import numpy as np

from litepde.models.cpu.compiling import compiled, inlined
from litepde.models.cpu.hybrid.call import SPARE, Call
from litepde.models.cpu.lanes import LANES, Address, at, entry, load, load_one, repeat, store, store_one, total

_ZERO, _ONE = np.float32(0), np.float32(1)


@inlined
def _copy(target: Address, source: Address, count: int) -> None:
    for j in range(0, count, LANES):
        store(target + j, load(source + j))


@inlined
def add(target: Address, source: Address, count: int) -> None:
    for j in range(0, count, LANES):
        store(target + j, load(target + j) + load(source + j))


@compiled
def clear(target: Address, count: int) -> None:
    for j in range(0, count, LANES):
        store(target + j, repeat(_ZERO))


@inlined
def _mean_product(left: Address, right: Address, count: int) -> float:
    sums = repeat(_ZERO)
    for j in range(0, count, LANES):
        sums = sums + load(left + j) * load(right + j)
    return total(sums) / np.float32(count)


@compiled
def read_cells(c: Call, rows: Address, first: int, count: int) -> None:
    """Fill a row for each of some patches with its input cells and its marks."""
    reads, marked, sources = c.reads, c.marked, c.sources
    for i in range(count):
        sample, patch = divmod(first + i, c.patches)
        cells, marks, row = at(c.x) + sample * c.given, at(c.marks) + patch * marked, rows + i * (reads + marked)
        for k in range(reads):
            store_one(row + k, load_one(cells + entry(sources, patch * reads + k)))
        for k in range(marked):
            store_one(row + (reads + k), load_one(marks + k))


@compiled
def gather(
    c: Call, rows: Address, values: Address, table: int, taps: int, mixed: Address, rank: int, span: tuple
) -> None:
    """Fill a row for each patch of the span with its neighbours' values, its spectral channels and a one."""
    width, patches = c.width, c.patches
    for i in range(span[0], span[1]):
        patch, row = i % patches, rows + (i - span[0]) * (taps * width + rank + SPARE)
        for k in range(taps):
            _copy(row + k * width, values + (i - patch + entry(table, patch * taps + k)) * width, width)
        _copy(row + taps * width, mixed + i * rank, rank)
        store_one(row + (taps * width + rank), _ONE)


@compiled
def scatter(c: Call, target: Address, table: int, taps: int, low: int, high: int) -> None:
    """Undo `gather` for gradients. A thread adds only to its own patches, so none writes where another does."""
    width, patches, rows = c.width, c.patches, at(c.for_rows)
    clear(target + low * width, (high - low) * width)
    for first in range(low - low % patches, high, patches):
        for k in range(patches * taps):
            patch = first + entry(table, k)
            if low <= patch < high:
                add(target + patch * width, rows + (first * taps + k) * width, width)


@compiled
def bound(c: Call, bounded: Address, scales: Address, low: int, high: int) -> None:
    """Divide each patch's state by the root of one plus its mean square."""
    width = c.width
    for i in range(low, high):
        state = at(c.state) + i * width
        scale = _ONE / np.sqrt(_ONE + _mean_product(state, state, width))
        store_one(scales + i, scale)
        for j in range(0, width, LANES):
            store(bounded + (i * width + j), load(state + j) * scale)


@compiled
def unbound(c: Call, bounded: Address, scales: Address, low: int, high: int) -> None:
    """Add to the state's gradient what reaches it through `bound`."""
    width = c.width
    for i in range(low, high):
        row, gradient, state = bounded + i * width, at(c.for_bounded) + i * width, at(c.state) + i * width
        along, scale = _mean_product(row, gradient, width), load_one(scales + i)
        for j in range(0, width, LANES):
            store(state + j, load(state + j) + (load(gradient + j) - load(row + j) * along) * scale)


@compiled
def pair(products: Address, totals: Address, count: int, hidden: int) -> None:
    """Multiply the two halves of each row."""
    for i in range(count):
        for j in range(i * hidden, (i + 1) * hidden, LANES):
            first = totals + (i * hidden + j)
            store(products + j, load(first) * load(first + hidden))


@compiled
def unpair(products: Address, for_totals: Address, totals: Address, count: int, hidden: int) -> None:
    """Turn the products' gradient into that of the halves, and put the products themselves in its place."""
    for i in range(count):
        for j in range(i * hidden, (i + 1) * hidden, LANES):
            k = i * hidden + j
            first, second, gradient = load(totals + k), load(totals + (k + hidden)), load(products + j)
            store(for_totals + k, gradient * second)
            store(for_totals + (k + hidden), gradient * first)
            store(products + j, first * second)
