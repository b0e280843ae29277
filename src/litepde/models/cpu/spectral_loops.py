"""The loops of a spectral convolution, each below the function that allocates its results and starts it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from litepde.models.cpu.product import PRODUCT_SCRATCH, absent, dense, inlined, part, product, row_of
from litepde.models.cpu.threads import argument, number, own_row, run, share, threads_for

# Columns of a stacked product that a thread takes at a time.
_STRIP = 32


def left_multiply(matrix: Tensor, stack: Tensor) -> Tensor:
    """Return matrix @ stack, for a stack of matrices."""
    count, _, columns = stack.shape
    result = stack.new_empty(count, matrix.shape[0], columns)
    threads = threads_for(matrix.shape[0] * stack.numel())
    run(
        _left_multiply,
        threads,
        [stack.new_empty(threads, PRODUCT_SCRATCH), matrix, stack.contiguous(), result],
    )
    return result


def _left_multiply(call: int) -> None:
    scratch, matrix = own_row(argument(call, 0)), argument(call, 1)
    stack, result = argument(call, 2), argument(call, 3)
    strips = -(-stack.columns // _STRIP)
    first, last = share(stack.rows // matrix.columns * strips)
    for item in range(first, last):
        index, column = item // strips, item % strips * _STRIP
        columns = min(_STRIP, stack.columns - column)
        source = part(stack, index * matrix.columns, matrix.columns, column, columns)
        target = part(result, index * matrix.rows, matrix.rows, column, columns)
        product(target, matrix, source, absent(), absent(), absent(), scratch)


def scale_forward(values: Tensor, factors: Tensor, step: int) -> Tensor:
    """Return what `spectral.scale_axis` does."""
    result = torch.empty_like(values)
    run(_scale, _threads(values), [values, factors, result, None, None], numbers=[step, len(factors)])
    return result


def scale_backward(gradient: Tensor, values: Tensor, factors: Tensor, step: int) -> tuple[Tensor, Tensor]:
    """Return the gradients for the values and the factors."""
    threads = _threads(values)
    for_values, sums = torch.empty_like(values), values.new_zeros(threads, factors.numel())
    run(_scale, threads, [values, factors, for_values, gradient, sums], numbers=[step, len(factors)])
    return for_values, sums.sum(0).view_as(factors)


def _scale(call: int) -> None:
    values, factors, result = argument(call, 0), argument(call, 1), argument(call, 2)
    gradient, sums = argument(call, 3), argument(call, 4)
    step, terms = number(call, 0), number(call, 1)
    factors = dense(factors.address, factors.rows // 2, values.columns)
    for_factors = dense(own_row(sums), factors.rows, factors.columns)
    count = factors.rows // terms
    first, last = share(values.rows)
    for row in range(first, last):
        target = row_of(result, row)
        for column in range(len(target)):
            target[column] = 0
        mode = row // step % count
        for term in range(terms):
            # The second term comes from the opposite wavenumber.
            other = count - 1 - mode if term else mode
            partner = row + (other - mode) * step
            if gradient.address:
                _add_product(target, row_of(factors, term * count + other), row_of(gradient, partner), -1)
                _add_product(
                    row_of(for_factors, term * count + mode),
                    row_of(values, partner),
                    row_of(gradient, row),
                    -1,
                )
            else:
                _add_product(target, row_of(factors, term * count + mode), row_of(values, partner), 1)


def _threads(values: Tensor) -> int:
    # Each number takes as long here as several multiply-adds of a matrix product.
    return threads_for(8 * values.numel())


@inlined
def _add_product(result: Any, first: Any, second: Any, sign: int) -> None:
    """Add first · second, where rows hold real parts and then imaginary parts. Sign -1 conjugates `first`."""
    half = len(result) // 2
    for real in range(half):
        imaginary = np.uint64(real + half)
        a, b = first[real], np.float32(sign) * first[imaginary]
        c, d = second[real], second[imaginary]
        result[real] += a * c - b * d
        result[imaginary] += a * d + b * c
