"""The loop of a low-rank spectral convolution: transform, project, scale each axis, project, transform back.

The gradient goes through the same stages, with the projections swapped and the factors conjugated.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from litepde.models.cpu.product import (
    PRODUCT_SCRATCH,
    Matrix,
    absent,
    compiled,
    dense,
    inlined,
    part,
    product,
    row_of,
    tile_of,
    transposed,
)
from litepde.models.cpu.threads import argument, number, own_row, run, share, threads_for, wait_for_all
from litepde.models.fourier import Basis

# Columns of a transform, and rows of a projection, that a thread takes at a time.
_STRIP = 128
_TILE = 96

# Where the loop finds its arguments. Each axis then has four: both its matrices, its factors and their sums.
_SCRATCH, _SPACE, _VALUES, _RESULT, _DOWN, _UP, _COEFFICIENTS, _RANKED = range(8)
_KEPT_COEFFICIENTS, _KEPT_RANKED, _FOR_DOWN, _FOR_UP, _AXES = range(8, 13)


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
    sums = [gradient.new_zeros(threads, weight.numel()) for weight in weights]
    transposes = up.T.contiguous(), down.T.contiguous()
    for_values, _, _ = _start(bases, threads, gradient, *transposes, factors, (coefficients, ranked), sums)
    return [for_values, *[total.sum(0).view_as(weight) for total, weight in zip(sums, weights, strict=True)]]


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
    run(_convolve, threads, tensors, numbers=[len(bases), batch])
    return result, coefficients, ranked


def _convolve(call: int) -> None:
    axes, scratch, space = number(call, 0), own_row(argument(call, _SCRATCH)), argument(call, _SPACE)
    values, result = argument(call, _VALUES), argument(call, _RESULT)
    coefficients, kept = argument(call, _COEFFICIENTS), argument(call, _KEPT_COEFFICIENTS)
    ranked, kept_ranked, modes = argument(call, _RANKED), argument(call, _KEPT_RANKED), coefficients.rows

    # Axis by axis, the data is a stack of matrices whose rows run along that axis.
    source, count, columns = values.address, values.rows, values.columns
    for axis in range(axes - 1, -1, -1):
        analysis = argument(call, _AXES + 4 * axis)
        target = space.address + axis % 2 * space.row_step if axis else coefficients.address
        count //= analysis.columns
        _multiply_stack(target, analysis, source, count, columns, scratch)
        source, columns = target, columns * analysis.rows

    last = tile_of(kept_ranked, axes * modes, modes)
    for_up = _own_sums(argument(call, _FOR_UP), ranked.columns, coefficients.columns)
    _project(tile_of(ranked, 0, modes), coefficients, argument(call, _DOWN), last, for_up, scratch)
    for stage in range(axes):
        axis = axes - 1 - stage if kept.address else stage
        step = 1
        for later in range(axis + 1, axes):
            step *= argument(call, _AXES + 4 * later).rows
        count = argument(call, _AXES + 4 * axis).rows
        # The last axis's matrix has two rows for each wavenumber.
        count, step = (count // 2, 1) if axis == axes - 1 else (count, step // 2)
        factors = argument(call, _AXES + 4 * axis + 2)
        factors = dense(factors.address, factors.rows // 2, ranked.columns)
        for_factors = _own_sums(argument(call, _AXES + 4 * axis + 3), factors.rows, factors.columns)
        before, after = tile_of(ranked, stage * modes, modes), tile_of(ranked, (stage + 1) * modes, modes)
        _scale(after, before, factors, count, step, tile_of(kept_ranked, axis * modes, modes), for_factors)
    up = argument(call, _UP)
    for_down = _own_sums(argument(call, _FOR_DOWN), up.columns, up.rows)
    _project(dense(space.address, modes, up.columns), tile_of(ranked, axes * modes, modes), up, kept, for_down, scratch)

    source, count = space.address, number(call, 1)
    columns = modes * up.columns // count
    for axis in range(axes):
        synthesis = argument(call, _AXES + 4 * axis + 1)
        target = result.address if axis == axes - 1 else space.address + (axis + 1) % 2 * space.row_step
        columns //= synthesis.columns
        _multiply_stack(target, synthesis, source, count, columns, scratch)
        source, count = target, count * synthesis.rows


@inlined
def _own_sums(sums: Matrix, rows: int, columns: int) -> Matrix:
    return dense(own_row(sums), rows, columns)


@compiled
def _multiply_stack(result: int, matrix: Matrix, stack: int, count: int, columns: int, scratch: int) -> None:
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
        product(target, matrix, source, absent(), absent(), absent(), scratch)
    wait_for_all()


@compiled
def _project(result: Matrix, values: Matrix, weight: Matrix, kept: Matrix, sums: Matrix, scratch: int) -> None:
    """Set result = values @ weight. If the values are gradients, also add keptᵀ @ values to the sums."""
    first, last = share(values.rows)
    for row in range(first, last, _TILE):
        rows = min(_TILE, last - row)
        tile, kept_tile = tile_of(values, row, rows), tile_of(kept, row, rows)
        product(tile_of(result, row, rows), tile, weight, absent(), absent(), kept_tile.address, scratch)
        if kept.address:
            product(sums, transposed(kept_tile), tile, sums.address, absent(), absent(), scratch)
    wait_for_all()


@compiled
def _scale(result: Matrix, values: Matrix, factors: Matrix, count: int, step: int, kept: Matrix, sums: Matrix) -> None:
    """Scale along an axis whose `count` wavenumbers lie `step` rows apart, or pull gradients back through that."""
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
            _add_product(target, factor, row_of(values, partner), kept.address != 0)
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
