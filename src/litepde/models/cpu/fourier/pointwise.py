"""The loops of `pointwise.pointwise`, each below the function that allocates its results and starts it."""

from collections.abc import Sequence
from typing import Any

import torch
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
from litepde.models.cpu.fourier.matrix import Matrix, dense, numbers, row_of, tile_of, transposed, zero
from litepde.models.cpu.fourier.product import PRODUCT_SCRATCH, product
from litepde.models.cpu.gelu import gelu_and_slope
from litepde.models.cpu.lanes import Address, at
from litepde.models.cpu.threads import share

# Points that go through all the layers together.
_TILE = 192


def forward(
    values: Tensor,
    start: Tensor | None,
    gate: Tensor | None,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    *,
    activate_last: bool,
    keep: bool,
) -> tuple[Tensor, list[Tensor | None]]:
    """Return the result and, with `keep`, what goes into each GELU. The first of those overwrites `start`."""
    points, widths = values.shape[0], [weight.shape[0] for weight in weights]
    result = values.new_empty(points, widths[-1])
    totals: list[Tensor | None] = [None] * len(weights)
    if keep:
        totals[0] = start
        for layer in range(0 if start is None else 1, len(weights) if activate_last else len(weights) - 1):
            totals[layer] = values.new_empty(points, widths[layer])
    size = sum(weight.numel() for weight in weights)
    threads = threads_for(points * size)
    tensors = [_scratch(values, threads, 2 * _TILE * max(widths) + size), values, start, gate, result]
    for layer_tensors in zip(weights, biases, totals, strict=True):
        tensors += layer_tensors
    launch(_forward, threads, tensors, numbers=[len(weights), max(widths), activate_last])
    return result, totals


def _forward(call: Any) -> None:
    layers, widest, activate_last = number(call, 0), number(call, 1), number(call, 2)
    scratch, values = own_row(argument(call, 0)), argument(call, 1)
    start, gate, result = argument(call, 2), argument(call, 3), argument(call, 4)
    total_space = scratch + PRODUCT_SCRATCH
    hidden_space = total_space + _TILE * widest
    weight_space = hidden_space + _TILE * widest

    address = weight_space
    for layer in range(layers):
        address = _copy_transposed(address, argument(call, 5 + 3 * layer))

    first, last = share(values.rows)
    for row in range(first, last, _TILE):
        rows = min(_TILE, last - row)
        hidden, address = tile_of(values, row, rows), weight_space
        for layer in range(layers):
            bias, kept = argument(call, 6 + 3 * layer), argument(call, 7 + 3 * layer)
            is_last = layer == layers - 1
            if is_last and not activate_last:
                kept = result
            total = tile_of(kept, row, rows) if kept.address else dense(total_space, rows, bias.columns)
            weight = dense(address, hidden.columns, bias.columns)
            address += weight.rows * weight.row_step
            addend = tile_of(start, row, rows).address if layer == 0 else at(0)
            upcoming = tile_of(result, row, rows) if is_last else tile_of(values, row + rows, rows)
            product(total, hidden, weight, addend, bias.address, upcoming.address, scratch)
            if is_last and gate.address:
                _add_products(total, tile_of(values, row, rows), _repeated(gate.address, rows, gate.columns))
            if activate_last or not is_last:
                hidden = tile_of(result, row, rows) if is_last else dense(hidden_space, rows, bias.columns)
                _activate(hidden, total)


def backward(
    gradient: Tensor,
    values: Tensor,
    gate: Tensor | None,
    weights: Sequence[Tensor],
    totals: Sequence[Tensor | None],
    *,
    needs_values: bool,
    needs_start: bool,
) -> list[Tensor | None]:
    """Return the gradients for the values, the start, the gate, each weight and each bias."""
    points, widths = values.shape[0], [weight.shape[0] for weight in weights]
    for_values = torch.empty_like(values) if needs_values else None
    for_start = values.new_empty(points, widths[0]) if needs_start else None
    # Each thread sums the gradients of the gate, then of each weight and its bias, over its own points.
    sizes = [values.shape[1], *[size for weight in weights for size in (weight.numel(), weight.shape[0])]]
    threads = threads_for(points * sum(sizes))
    sums = values.new_empty(threads, sum(sizes))
    scratch = _scratch(values, threads, 4 * _TILE * max(widths))
    tensors = [scratch, gradient, values, gate, for_values, for_start, sums]
    for layer_tensors in zip(weights, totals, strict=True):
        tensors += layer_tensors
    launch(_backward, threads, tensors, numbers=[len(weights), max(widths)])
    for_gate, *others = sums[0].split_with_sizes(sizes)
    for_weights = [flat.view_as(weight) for flat, weight in zip(others[::2], weights, strict=True)]
    return [for_values, for_start, None if gate is None else for_gate, *for_weights, *others[1::2]]


def _backward(call: Any) -> None:
    layers, tile_size = number(call, 0), _TILE * number(call, 1)
    scratch, gradient = own_row(argument(call, 0)), argument(call, 1)
    values, gate = argument(call, 2), argument(call, 3)
    for_values, for_start, sums = argument(call, 4), argument(call, 5), argument(call, 6)
    last_total = argument(call, 6 + 2 * layers)
    hidden_space = scratch + PRODUCT_SCRATCH
    # Layers take turns with two tiles for the gradient of their total.
    for_hidden_space, for_total_space = hidden_space + tile_size, hidden_space + 2 * tile_size

    clear_sums(sums)
    first, last = share(values.rows)
    for row in range(first, last, _TILE):
        rows = min(_TILE, last - row)
        for_total = tile_of(gradient, row, rows)
        if last_total.address:
            below = dense(for_total_space + layers % 2 * tile_size, rows, gradient.columns)
            _pull_back(below, dense(hidden_space, rows, gradient.columns), for_total, tile_of(last_total, row, rows))
            for_total = below
        inputs, for_inputs = tile_of(values, row, rows), tile_of(for_values, row, rows)
        if gate.address:
            _add_products(_repeated(own_row(sums), rows, gate.columns), for_total, inputs)
            if for_inputs.address:
                _set_products(for_inputs, for_total, _repeated(gate.address, rows, gate.columns))

        address = own_row(sums) + sums.row_step
        for layer in range(layers - 1, -1, -1):
            weight = argument(call, 7 + 2 * layer)
            address += -weight.rows * (weight.columns + 1)
            for_weight = dense(address, weight.rows, weight.columns)
            _add_rows(address + weight.rows * weight.row_step, for_total)
            hidden, below = inputs, tile_of(for_start, row, rows)
            if layer > 0:
                hidden = dense(hidden_space, rows, weight.columns)
                for_hidden = dense(for_hidden_space, rows, weight.columns)
                if layer > 1 or not below.address:
                    below = dense(for_total_space + layer % 2 * tile_size, rows, weight.columns)
                total = tile_of(argument(call, 6 + 2 * layer), row, rows)
                product(for_hidden, for_total, weight, at(0), at(0), total.address, scratch)
                _pull_back(below, hidden, for_hidden, total)
            elif for_inputs.address:
                upcoming = tile_of(last_total, row + rows, rows).address
                product(
                    for_inputs,
                    for_total,
                    weight,
                    for_inputs.address if gate.address else at(0),
                    at(0),
                    upcoming,
                    scratch,
                )
            upcoming = tile_of(
                values if layer == 0 else gradient if layer == 1 else for_values, row + rows, rows
            ).address
            product(for_weight, transposed(for_total), hidden, for_weight.address, at(0), upcoming, scratch)
            for_total = below
    combine_sums(sums)


def _scratch(like: Tensor, threads: int, size: int) -> Tensor:
    # Whole cache lines keep every thread's part aligned.
    return like.new_empty(threads, PRODUCT_SCRATCH + size + -size % 16)


@inlined
def _repeated(address: Address, rows: int, columns: int) -> Matrix:
    """Return the matrix in which every row is the one at an address."""
    return Matrix(address, rows, columns, zero(), zero() + 1)


@compiled
def _activate(result: Matrix, total: Matrix) -> None:
    """Set result = GELU(total). Both are dense, and apart in memory."""
    count = total.rows * total.columns
    results, totals = numbers(result.address, count), numbers(total.address, count)
    for index in range(count):
        results[index] = gelu_and_slope(totals[index])[0]


@compiled
def _pull_back(for_total: Matrix, result: Matrix, gradient: Matrix, total: Matrix) -> None:
    """Set for_total = gradient · GELU'(total), and result = GELU(total), which comes almost free."""
    count = total.rows * total.columns
    for_totals, results = numbers(for_total.address, count), numbers(result.address, count)
    gradients, totals = numbers(gradient.address, count), numbers(total.address, count)
    for index in range(count):
        value, slope = gelu_and_slope(totals[index])
        for_totals[index], results[index] = gradients[index] * slope, value


@compiled
def _copy_transposed(address: Address, matrix: Matrix) -> Address:
    """Write the transpose at an address, and return the address that follows it."""
    count = matrix.rows * matrix.columns
    target, source = numbers(address, count), numbers(matrix.address, count)
    for first in range(0, matrix.rows, 8):
        for column in range(matrix.columns):
            for row in range(first, min(first + 8, matrix.rows)):
                target[column * matrix.rows + row] = source[row * matrix.columns + column]
    return address + count


@compiled
def _add_products(result: Matrix, first: Matrix, second: Matrix) -> None:
    for row in range(result.rows):
        results, firsts, seconds = row_of(result, row), row_of(first, row), row_of(second, row)
        for column in range(result.columns):
            results[column] += firsts[column] * seconds[column]


@compiled
def _set_products(result: Matrix, first: Matrix, second: Matrix) -> None:
    for row in range(result.rows):
        results, firsts, seconds = row_of(result, row), row_of(first, row), row_of(second, row)
        for column in range(result.columns):
            results[column] = firsts[column] * seconds[column]


@compiled
def _add_rows(address: Address, matrix: Matrix) -> None:
    sums = numbers(address, matrix.columns)
    for row in range(matrix.rows):
        terms = row_of(matrix, row)
        for column in range(matrix.columns):
            sums[column] += terms[column]
