"""GELU and its slope, with no exponential and no division.

The normal distribution's tail Q(a) = 1 - Φ(a) is taken as the 16th power of a polynomial, and
GELU(x) = max(x, 0) - |x| Q(|x|). Values and slopes are within 1e-6 of the exact ones.
"""

from typing import Any

import numpy as np

from litepde.models.cpu.compiling import inlined
from litepde.models.cpu.lanes import if_less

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


@inlined
def gelu_and_slope(x: Any) -> tuple[Any, Any]:
    """Take a float or lanes. A result that goes unused costs nothing."""
    zero, one = np.float32(0), np.float32(1)
    size = if_less(_LIMIT, abs(x), _LIMIT, abs(x))
    tail = _polynomial(_TAIL_ROOT, size)
    for _ in range(4):
        tail = tail * tail
    slope = tail * _polynomial(_SLOPE_OVER_TAIL, size)
    return if_less(zero, x, x, zero) - size * tail, if_less(zero, x, one - slope, slope)


@inlined
def _polynomial(coefficients: Any, x: Any) -> Any:
    """Evaluate degree seven in independent parts (Estrin's scheme), which a CPU overlaps."""
    a, b, c, d, e, f, g, h = coefficients
    square = x * x
    return ((a * x + b) * square + (c * x + d)) * (square * square) + ((e * x + f) * square + (g * x + h))
