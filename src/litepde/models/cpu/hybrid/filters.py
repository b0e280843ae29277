"""The hybrid network's spectral mixing along one axis."""

from litepde.models.cpu.compiling import compiled
from litepde.models.cpu.hybrid.call import Call
from litepde.models.cpu.hybrid.product import multiply
from litepde.models.cpu.lanes import LANES, Address, at, entry, load, store
from litepde.models.cpu.threads import share, thread_number, wait_for_all


@compiled
def filter_axis(c: Call, block: int, axis: int, values: Address, backward: int) -> None:
    """Filter every line of `values` in place, or take a gradient back through that. All threads call it."""
    size, inner, rows = entry(c.shapes, 4 * axis), entry(c.shapes, 4 * axis + 1), entry(c.shapes, 4 * axis + 2)
    rank, basis = c.rank, at(c.bases) + entry(c.shapes, 4 * axis + 3)
    offset = (block * c.axes + axis) * 2 * c.modes * rank
    factors, sums = at(c.factors) + offset, at(c.for_factors) + (thread_number() * c.weights + offset)
    work = at(c.scratch) + thread_number() * c.room
    coefficients = at(c.coefficients) + (block % c.slots * c.axes + axis) * c.per_axis
    low, high = share(c.batch * c.patches // size)
    for number in range(low, high):
        line = values + (number // inner * size * inner + number % inner) * rank, inner * rank
        kept = coefficients + number * rows * rank
        multiply((work if backward else kept, rank), (basis, size, 1), line, (rows, size, rank), 0)
        for mode in range(0, rows * rank, 2 * rank):
            for re in range(mode, mode + rank, LANES):
                im = re + rank
                a, b, p, q = load(kept + re), load(kept + im), load(factors + re), load(factors + im)
                if backward:
                    g, h = load(work + re), load(work + im)
                    store(sums + re, load(sums + re) + g * a + h * b)
                    store(sums + im, load(sums + im) + h * a - g * b)
                    store(work + re, g * p + h * q)
                    store(work + im, h * p - g * q)
                else:
                    store(work + re, a * p - b * q)
                    store(work + im, a * q + b * p)
        multiply(line, (basis, 1, size), (work, rank), (size, rows, rank), 0)
    wait_for_all()
