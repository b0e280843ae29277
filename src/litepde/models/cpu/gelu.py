"""GELU and its slope, with no exponential and no division.

The normal distribution's tail Q(a) = 1 - Φ(a) is taken as the 16th power of a polynomial, and
GELU(x) = max(x, 0) - |x| Q(|x|). Values and slopes are within 1e-6 of the exact ones.
"""

from typing import Any

import numpy as np

from litepde.models.cpu.matrix import Matrix, compiled, inlined, numbers

# Minimax fits on 0 ≤ a ≤ 6.5, highest power first. Beyond that, Q is below 1e-10.
_LIMIT = np.float32(6.5)
_TAIL_ROOT, _SLOPE_OVER_TAIL = (
    tuple(np.float32(coefficient) for coefficient in coefficients)
    for coefficients in (
        (
            5.932815e-7,
            -7.9208085e-6,
            -5.2067467e-6,
            5.91665e-4,
            -1.265565e-3,
            -0.017853232,
            -0.047754414,
            0.9576033,
        ),
        (
            2.0794427e-5,
            -5.4135096e-5,
            -1.992582e-3,
            0.021270076,
            -0.11012143,
            -0.63634944,
            -0.7979078,
            1.0000006,
        ),
    )
)


@compiled
def activate(result: Matrix, total: Matrix) -> None:
    """Set result = GELU(total). Both are dense, and apart in memory."""
    count = total.rows * total.columns
    results, totals = numbers(result.address, count), numbers(total.address, count)
    for index in range(count):
        results[index] = _gelu(totals[index])[0]


@compiled
def pull_back(for_total: Matrix, result: Matrix, gradient: Matrix, total: Matrix) -> None:
    """Set for_total = gradient · GELU'(total), and result = GELU(total), which comes almost free."""
    count = total.rows * total.columns
    for_totals, results = numbers(for_total.address, count), numbers(result.address, count)
    gradients, totals = numbers(gradient.address, count), numbers(total.address, count)
    for index in range(count):
        value, slope = _gelu(totals[index])
        for_totals[index], results[index] = gradients[index] * slope, value


@inlined
def _gelu(x: Any) -> tuple[Any, Any]:
    zero, one = np.float32(0), np.float32(1)
    size = _LIMIT if abs(x) > _LIMIT else abs(x)
    tail = _polynomial(_TAIL_ROOT, size)
    for _ in range(4):
        tail *= tail
    slope = tail * _polynomial(_SLOPE_OVER_TAIL, size)
    return (x if x > zero else zero) - size * tail, one - slope if x > zero else slope


@inlined
def _polynomial(coefficients: Any, x: Any) -> Any:
    """Evaluate degree seven in independent parts (Estrin's scheme), which a CPU overlaps."""
    a, b, c, d, e, f, g, h = coefficients
    square = x * x
    return ((a * x + b) * square + (c * x + d)) * (square * square) + ((e * x + f) * square + (g * x + h))
