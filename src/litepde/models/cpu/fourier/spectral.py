"""The loop of a low-rank spectral convolution: transform, project, scale each axis, project, transform back.

The gradient goes through the same stages, with the projections swapped and the factors conjugated.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from litepde.models.cpu.compiling import compiled, inlined
from litepde.models.cpu.fourier.arguments import (
    argument,
    clear_sums,
    combine_sums,
    launch,
    number,
    own_row,
    threads_for,
)
from litepde.models.cpu.fourier.matrix import Matrix, dense, part, row_of, tile_of, transposed
from litepde.models.cpu.fourier.product import PRODUCT_SCRATCH, product
from litepde.models.cpu.lanes import Address, at
from litepde.models.cpu.threads import share, wait_for_all
from litepde.models.fourier import Basis

# Columns of a transform, and rows of a projection, that a thread takes at a time.
_STRIP = 128
_TILE = 96

# Where the loop finds its arguments. From `_AXES` on, each axis has four.
_SCRATCH, _SPACE, _VALUES, _RESULT, _DOWN, _UP, _COEFFICIENTS, _RANKED = range(8)
_KEPT_COEFFICIENTS, _KEPT_RANKED, _FOR_DOWN, _FOR_UP, _AXES = range(8, 13)
_ANALYSIS, _SYNTHESIS, _FACTORS, _FOR_FACTORS = range(4)


def forward(
    bases: Sequence[Basis], values: Tensor, down: Tensor, up: Tensor, *factors: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the result, the coefficients, and their projection before and after each axis's scaling."""
    return _start(bases, _threads(values, down), values, down, up, factors)


def backward(
    bases: Sequence[Basis],
    gradient: Tensor,
    coefficients: Tensor,
    ranked: Tensor,
    down: Tensor,
    up: Tensor,
    *factors: Tensor,
) -> list[Tensor]:
    """Return the gradients for `forward`'s tensors."""
    threads = _threads(gradient, down)
    weights = (down, up, *factors)
    sums = [gradient.new_empty(threads, weight.numel()) for weight in weights]
    transposes = up.T.contiguous(), down.T.contiguous()
    for_values, _, _ = _start(bases, threads, gradient, *transposes, factors, (coefficients, ranked), sums)
    return [for_values, *[total[0].view_as(weight) for total, weight in zip(sums, weights, strict=True)]]


def _threads(values: Tensor, down: Tensor) -> int:
    return threads_for(values.numel() * down.shape[1])


def _start(
    bases: Sequence[Basis],
    threads: int,
    values: Tensor,
    down: Tensor,
    up: Tensor,
    factors: Sequence[Tensor],
    kept: Sequence[Tensor | None] = (None, None),
    sums: Sequence[Tensor | None] | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    shapes = [basis.analysis.shape for basis in bases]
    points, channels = values.shape[0], up.shape[1] // 2
    batch = points // math.prod(cells for _, cells in shapes)
    rows, largest = points, 0
    for count, cells in reversed(shapes):
        rows = rows // cells * count
        largest = max(largest, rows)
    space = values.new_empty(2, largest * max(channels, values.shape[1]))
    coefficients = values.new_empty(rows // 2, down.shape[0])
    ranked = values.new_empty(len(bases) + 1, rows // 2, down.shape[1])
    result = values.new_empty(points, channels)
    sums = sums or [None] * (len(bases) + 2)
    scratch = values.new_empty(threads, PRODUCT_SCRATCH)
    tensors = [scratch, space, values, result, down, up, coefficients, ranked, *kept, *sums[:2]]
    for basis, factor, total in zip(bases, factors, sums[2:], strict=True):
        tensors += (basis.analysis, basis.synthesis, factor, total)
    launch(_convolve, threads, tensors, numbers=[len(bases), batch])
    return result, coefficients, ranked


def _convolve(call: Any) -> None:
    axes, scratch = number(call, 0), own_row(argument(call, _SCRATCH))
    coefficients, ranked = argument(call, _COEFFICIENTS), argument(call, _RANKED)
    kept_coefficients, kept_ranked = argument(call, _KEPT_COEFFICIENTS), argument(call, _KEPT_RANKED)
    down, up, modes = argument(call, _DOWN), argument(call, _UP), coefficients.rows
    # Going backward, `down` is the transpose of the forward `up`, and the other way round.
    for_up = _own_sums(argument(call, _FOR_UP), down.columns, down.rows)
    for_down = _own_sums(argument(call, _FOR_DOWN), up.columns, up.rows)
    is_backward = bool(kept_ranked.address)

    _analyse(call, axes, scratch)
    _project(_stage(ranked, 0, modes), coefficients, down, _stage(kept_ranked, axes, modes), for_up, scratch)
    for stage in range(axes):
        axis = axes - 1 - stage if is_backward else stage
        before, after = _stage(ranked, stage, modes), _stage(ranked, stage + 1, modes)
        _scale(call, axis, after, before, _stage(kept_ranked, axis, modes))
    mixed = dense(argument(call, _SPACE).address, modes, up.columns)
    _project(mixed, _stage(ranked, axes, modes), up, kept_coefficients, for_down, scratch)
    _synthesise(call, axes, mixed, scratch)

    if is_backward:
        combine_sums(argument(call, _FOR_DOWN))
        combine_sums(argument(call, _FOR_UP))
        for axis in range(axes):
            combine_sums(_of_axis(call, axis, _FOR_FACTORS))


@inlined
def _analyse(call: Any, axes: int, scratch: Address) -> None:
    """For each axis, the data is a stack of matrices whose rows run along that axis."""
    values, space = argument(call, _VALUES), argument(call, _SPACE)
    source, count, columns = values.address, values.rows, values.columns
    for axis in range(axes - 1, -1, -1):
        analysis = _of_axis(call, axis, _ANALYSIS)
        target = space.address + axis % 2 * space.row_step if axis else argument(call, _COEFFICIENTS).address
        count //= analysis.columns
        _multiply_stack(target, analysis, source, count, columns, scratch)
        source, columns = target, columns * analysis.rows


@inlined
def _synthesise(call: Any, axes: int, mixed: Matrix, scratch: Address) -> None:
    """`mixed` lies in the first of the two rows of space, which the axes then take in turn."""
    result, space, batch = argument(call, _RESULT), argument(call, _SPACE), number(call, 1)
    source, count, columns = mixed.address, batch, mixed.rows * mixed.columns // batch
    for axis in range(axes):
        synthesis = _of_axis(call, axis, _SYNTHESIS)
        target = result.address if axis == axes - 1 else space.address + (axis + 1) % 2 * space.row_step
        columns //= synthesis.columns
        _multiply_stack(target, synthesis, source, count, columns, scratch)
        source, count = target, count * synthesis.rows


@inlined
def _of_axis(call: Any, axis: int, kind: int) -> Matrix:
    return argument(call, _AXES + 4 * axis + kind)


@inlined
def _stage(ranked: Matrix, stage: int, modes: int) -> Matrix:
    return tile_of(ranked, stage * modes, modes)


@inlined
def _own_sums(sums: Matrix, rows: int, columns: int) -> Matrix:
    clear_sums(sums)
    return dense(own_row(sums), rows, columns)


@compiled
def _multiply_stack(
    result: Address, matrix: Matrix, stack: Address, count: int, columns: int, scratch: Address
) -> None:
    """Set result = matrix @ stack, for `count` matrices at each address."""
    sources, targets = dense(stack, count * matrix.columns, columns), dense(result, count * matrix.rows, columns)
    # A single narrow matrix is cut finer, so that there is something to share.
    strip = _STRIP if count * columns >= 8 * _STRIP else _STRIP // 4
    strips = -(-columns // strip)
    first, last = share(count * strips)
    for item in range(first, last):
        index, column = item // strips, item % strips * strip
        source = part(sources, index * matrix.columns, matrix.columns, column, min(strip, columns - column))
        target = part(targets, index * matrix.rows, matrix.rows, column, source.columns)
        upcoming = tile_of(sources, (index + 1) * matrix.columns, matrix.columns).address if strips == 1 else at(0)
        product(target, matrix, source, at(0), at(0), upcoming, scratch)
    wait_for_all()


@compiled
def _project(result: Matrix, values: Matrix, weight: Matrix, kept: Matrix, sums: Matrix, scratch: Address) -> None:
    """Set result = values @ weight. If the values are gradients, also add keptᵀ @ values to the sums."""
    first, last = share(values.rows)
    for row in range(first, last, _TILE):
        rows = min(_TILE, last - row)
        tile, kept_tile = tile_of(values, row, rows), tile_of(kept, row, rows)
        product(tile_of(result, row, rows), tile, weight, at(0), at(0), kept_tile.address, scratch)
        if kept.address:
            product(sums, transposed(kept_tile), tile, sums.address, at(0), at(0), scratch)
    wait_for_all()


@compiled
def _scale(call: Any, axis: int, result: Matrix, values: Matrix, kept: Matrix) -> None:
    """Apply an axis's factors. If the values are gradients, `kept` is what the factors were applied to."""
    # The axis's `count` wavenumbers lie `step` rows apart. The last axis's matrix has two rows for each.
    count, step = _of_axis(call, number(call, 0) - 1, _ANALYSIS).rows // 2, 1
    for later in range(number(call, 0) - 2, axis - 1, -1):
        count, step = _of_axis(call, later, _ANALYSIS).rows, step * count
    factors = _of_axis(call, axis, _FACTORS)
    factors = dense(factors.address, factors.rows // 2, values.columns)
    sums = _own_sums(_of_axis(call, axis, _FOR_FACTORS), factors.rows, factors.columns)

    first, last = share(values.rows)
    for row in range(first, last):
        target = row_of(result, row)
        for column in range(len(target)):
            target[column] = 0
        mode = row // step % count
        for term in range(factors.rows // count):
            # The second term comes from the opposite wavenumber.
            other = count - 1 - mode if term else mode
            partner = row + (other - mode) * step
            factor = row_of(factors, term * count + (other if kept.address else mode))
            _add_product(target, factor, row_of(values, partner), bool(kept.address))
            if kept.address:
                _add_product(row_of(sums, term * count + mode), row_of(kept, partner), row_of(values, row), True)
    wait_for_all()


@inlined
def _add_product(result: Any, first: Any, second: Any, conjugate_first: bool) -> None:
    """Add first · second, where rows hold real parts and then imaginary parts."""
    half, sign = len(result) // 2, np.float32(-1 if conjugate_first else 1)
    for real in range(half):
        imaginary = np.uint64(real + half)
        a, b, c, d = first[real], sign * first[imaginary], second[real], second[imaginary]
        result[real] += a * c - b * d
        result[imaginary] += a * d + b * c
