"""The compiled loops: transform a run of tiles, multiply at each of the 36 points, and transform back.

Weights are transformed a block at a time, just before use. The transformed weights of a whole layer would
be four times as large as the layer, slower to fetch than to recompute, and out of date after every update.
"""

from typing import Any, NamedTuple

from numba.np.unsafe.ndarray import to_fixed_tuple

from litepde.models.cpu.block import BLOCK_ROWS, Layout, multiply_block
from litepde.models.cpu.compiling import inlined, spliced
from litepde.models.cpu.convolution.tiles import (
    SPARE,
    Grid,
    Run,
    Target,
    add_to_taps,
    read_cells,
    read_gradient,
    read_taps,
    write_cells,
)
from litepde.models.cpu.lanes import LANES, Address, at, prefetch
from litepde.models.cpu.threads import integers, portion, share

# Input channels whose weights are transformed together. The extra row, like that of a panel, keeps the
# 36 planes from competing for the same cache sets.
_DEPTH = 64
_WEIGHT_PLANE = (_DEPTH + 1) * LANES


class Job(NamedTuple):
    """One pass over a layer, as integers. An address of 0 means none.

    Grids are (sample, row, column, channel). Workers form a table: each takes one of `tile_parts` and one
    of `channel_parts`. Each has a thread of its own, unless OpenMP grants too few.
    """

    in_channels: int
    out_channels: int
    height: int
    width: int
    wraps_down: int
    wraps_across: int
    activate: int
    tiles: int
    run_length: int
    """Tiles in a panel, a multiple of 4."""
    tile_parts: int
    channel_parts: int
    scratch_size: int
    transposed: int = 0
    """Whether to apply the convolution's adjoint."""
    split: int = 0
    """The layer's input is two grids, as if concatenated: this many channels, and then the rest."""
    input: int = 0
    input_rest: int = 0
    output: int = 0
    """The layer's output, or in the backward passes its gradient."""
    gradient: int = 0
    """The gradient of the input, split as that is."""
    gradient_rest: int = 0
    weight: int = 0
    bias: int = 0
    residual: int = 0
    scratch: int = 0


def scratch_size(channels: int, run_length: int) -> int:
    """Return the floats that a worker needs to hold a run of `channels` channels, and its working panels."""
    return SPARE + 36 * _WEIGHT_PLANE + 36 * (run_length + 1) * (channels + LANES)


_JOB_LENGTH = len(Job._fields)


@inlined
def _unpack(call: Any) -> tuple[Job, Grid, int, int]:
    """Return the job, its grid, and the start and the end of this thread's workers."""
    job = Job(*to_fixed_tuple(integers(call, _JOB_LENGTH), _JOB_LENGTH))  # pyright: ignore[reportCallIssue]
    first, last = share(job.tile_parts * job.channel_parts)
    return job, Grid(job.height, job.width, job.wraps_down, job.wraps_across), first, last


@inlined
def _in_input(job: Job, first: int, rest: int, channel: int) -> tuple[Address, int]:
    """Return the address of a channel of the input or its gradient, and the channels of its grid."""
    if channel < job.split:
        return at(first) + channel, job.split
    return at(rest) + (channel - job.split), job.in_channels - job.split


@inlined
def _read_side(job: Job, channel: int) -> tuple[Address, int]:
    if job.transposed:
        return at(job.output) + channel, job.out_channels
    return _in_input(job, job.input, job.input_rest, channel)


@inlined
def _written_side(job: Job, channel: int) -> Target:
    null = at(0)
    if job.transposed:
        address, channels = _in_input(job, job.gradient, job.gradient_rest, channel)
        activated = _in_input(job, job.input, job.input_rest, channel)[0] if job.activate else null
        return Target(address, channels, null, null, activated)
    bias = at(job.bias) + channel if job.bias else null
    residual = at(job.residual) + channel if job.residual else null
    return Target(at(job.output) + channel, job.out_channels, bias, residual, null)


@inlined
def _prefetch_taps(job: Job, taps: Address, point: int) -> None:
    """Send for one 36th of the next block of weights, so that it arrives during this block's products."""
    for line in range(point * _DEPTH // 4, (point + 1) * _DEPTH // 4):
        row, place = divmod(line, 9) if job.transposed else divmod(line, 9 * _DEPTH // LANES)
        prefetch(taps + 9 * row * job.in_channels + place * LANES)


@inlined
def _multiply(rows: int, total: Address, left: Address, layout: Layout, right: Address, add: bool) -> None:
    """Set or add to `total` the product of `left` and `right`.

    `total` and `right` are contiguous with 16 columns, and `rows` is a multiple of 4.
    """
    row = 0
    while row < rows:
        target, source = total + row * LANES, left + row * layout.row
        addend = target if add else at(0)
        if rows - row == BLOCK_ROWS or rows - row >= BLOCK_ROWS + 4:
            multiply_block(BLOCK_ROWS, target, LANES, source, layout, right, addend, at(0))
            row += BLOCK_ROWS
        else:
            multiply_block(4, target, LANES, source, layout, right, addend, at(0))
            row += 4


def convolve(call: Any) -> None:
    """Do this thread's share of the output or, if transposed, of the input's gradient."""
    job, grid, first, last = _unpack(call)
    for worker in range(first, last):
        _convolve(job, grid, worker)


@spliced
def _convolve(job: Job, grid: Grid, worker: int) -> None:
    plane = (job.run_length + 1) * LANES
    spare = at(job.scratch) + worker * job.scratch_size
    weights = spare + SPARE
    products = weights + 36 * _WEIGHT_PLANE
    cells = products + 36 * plane
    read, read_stride, written, written_stride = job.in_channels, 9, job.out_channels, 9 * job.in_channels
    if job.transposed:
        read, read_stride, written, written_stride = written, written_stride, read, read_stride
    first_tile, last_tile = portion(job.tiles, worker // job.channel_parts, job.tile_parts)
    first_group, last_group = portion(written // LANES, worker % job.channel_parts, job.channel_parts)

    for first in range(first_tile, last_tile, job.run_length):
        run = Run(first, min(job.run_length, last_tile - first), plane)
        for group in range(read // LANES):
            source, channels = _read_side(job, group * LANES)
            activate = 0 if job.transposed else job.activate
            read_cells(source, channels, grid, activate, run, cells + group * 36 * plane, spare)
        for group in range(first_group, last_group):
            for start in range(0, read, _DEPTH):
                depth = min(_DEPTH, read - start)
                taps = at(job.weight) + group * LANES * written_stride + start * read_stride
                for channel in range(0, depth, LANES):
                    source, panel = taps + channel * read_stride, weights + channel * LANES
                    read_taps(source, 9 * job.in_channels, job.transposed, panel, _WEIGHT_PLANE, spare)
                layout = Layout(LANES, 1, LANES, depth // LANES, 36 * plane)
                for point in range(36):
                    _prefetch_taps(job, taps + _DEPTH * read_stride, point)
                    left = cells + (start // LANES * 36 + point) * plane
                    right = weights + point * _WEIGHT_PLANE
                    _multiply((run.length + 3) // 4 * 4, products + point * plane, left, layout, right, start > 0)
            write_cells(_written_side(job, group * LANES), grid, run, products, spare)


def weight_gradient(call: Any) -> None:
    """Add this thread's share of the weights' gradient to `weight`, which has a copy for each tile part."""
    job, grid, first, last = _unpack(call)
    for worker in range(first, last):
        _weight_gradient(job, grid, worker)


@spliced
def _weight_gradient(job: Job, grid: Grid, worker: int) -> None:
    plane, sum_plane = (job.run_length + 1) * LANES, (LANES + 1) * LANES
    spare = at(job.scratch) + worker * job.scratch_size
    sums = spare + SPARE
    cells = sums + 36 * _WEIGHT_PLANE
    gradients = cells + 36 * plane
    part = worker // job.channel_parts
    weight = at(job.weight) + part * 9 * job.in_channels * job.out_channels
    first_tile, last_tile = portion(job.tiles, part, job.tile_parts)
    first_group, last_group = portion(job.in_channels // LANES, worker % job.channel_parts, job.channel_parts)

    for first in range(first_tile, last_tile, job.run_length):
        run = Run(first, min(job.run_length, last_tile - first), plane)
        layout = Layout(1, LANES, run.length, 1, 0)
        for out_group in range(job.out_channels // LANES):
            panel = gradients + out_group * 36 * plane
            read_gradient(at(job.output) + out_group * LANES, job.out_channels, grid, run, panel, spare)
        for group in range(first_group, last_group):
            source, channels = _in_input(job, job.input, job.input_rest, group * LANES)
            read_cells(source, channels, grid, job.activate, run, cells, spare)
            for out_group in range(job.out_channels // LANES):
                taps = weight + 9 * LANES * (out_group * job.in_channels + group)
                for point in range(36):
                    for line in range(4 * point, 4 * point + 4):  # These sums' 144 cache lines.
                        prefetch(taps + line // 9 * 9 * job.in_channels + line % 9 * LANES)
                    left = gradients + (out_group * 36 + point) * plane
                    _multiply(LANES, sums + point * sum_plane, left, layout, cells + point * plane, False)
                for row in range(LANES):
                    add_to_taps(taps + 9 * row * job.in_channels, sums + row * LANES, sum_plane, spare)
