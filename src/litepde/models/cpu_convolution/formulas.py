"""The arithmetic of the kernels: Winograd's one-dimensional transforms, and GELU.

Four outputs of a three-tap filter take 6 products instead of 12 (Lavin and Gray, arXiv 1509.09308):

    outputs = gather_four(spread_cells(six cells) * spread_three(three taps))
    gradient of the taps = gather_three(spread_cells(six cells) * spread_four(gradient of the outputs))

`spread_three` and `spread_four` evaluate a polynomial at 0, ±NEAR, ±FAR and infinity, and the two `gather`
functions are their transposes. Applied along both axes, 36 products replace 144.
"""

from typing import Any

from litepde.models.cpu_convolution.lanes import if_less, inlined, repeat

# Points closer together than the usual ±1 and ±2 lose fewer digits. The formulas need their product to be 1.
NEAR, FAR = 0.5**0.5, 2**0.5
_NEAR2, _FAR2, _NEAR3, _FAR3 = NEAR**2, FAR**2, NEAR**3, FAR**3
_SUM2 = _NEAR2 + _FAR2
_NEAR_SCALE, _FAR_SCALE = 0.5 / (_NEAR2**2 - 1), 0.5 / (_FAR2**2 - 1)

# For x ≥ 0, the normal distribution's upper tail is polynomial(x)⁻¹⁶ to within 1.5e-7 (Abramowitz and
# Stegun, 26.2.19). The factor takes in their ½.
_TAIL = tuple(
    2 ** (1 / 16) * coefficient
    for coefficient in (1, 0.049867347, 0.0211410061, 0.0032776263, 0.0000380036, 0.0000488906, 0.000005383)
)


@inlined
def spread_cells(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    near_even, near_odd = _NEAR_SCALE * (e - _FAR2 * c), (_NEAR_SCALE * NEAR) * (d - _FAR2 * b)
    far_even, far_odd = _FAR_SCALE * (e - _NEAR2 * c), (_FAR_SCALE * FAR) * (d - _NEAR2 * b)
    first, last = a - _SUM2 * c + e, b - _SUM2 * d + f
    return first, near_even + near_odd, near_even - near_odd, far_even + far_odd, far_even - far_odd, last


@inlined
def spread_three(a: Any, b: Any, c: Any) -> Any:
    near, far = a + _NEAR2 * c, a + _FAR2 * c
    return a, near + NEAR * b, near - NEAR * b, far + FAR * b, far - FAR * b, c


@inlined
def spread_four(a: Any, b: Any, c: Any, d: Any) -> Any:
    near_even, near_odd = a + _NEAR2 * c, NEAR * (b + _NEAR2 * d)
    far_even, far_odd = a + _FAR2 * c, FAR * (b + _FAR2 * d)
    return a, near_even + near_odd, near_even - near_odd, far_even + far_odd, far_even - far_odd, d


@inlined
def gather_three(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    near, far = b + c, d + e
    return a + near + far, NEAR * (b - c) + FAR * (d - e), f + _NEAR2 * near + _FAR2 * far


@inlined
def gather_four(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    first, second, third = gather_three(a, b, c, d, e, repeat(0.0))
    return first, second, third, f + _NEAR3 * (b - c) + _FAR3 * (d - e)


@inlined
def _tail(x: Any) -> Any:
    """Return |x|, and there the normal distribution's upper tail and density."""
    size = if_less(x, -1.0 * x, -1.0 * x, x)
    # Beyond this the tail is nothing, and the powers below would leave the range of float32.
    size = if_less(repeat(10.0), size, repeat(10.0), size)
    value, slope = _TAIL[6] * size + _TAIL[5], repeat(_TAIL[6])
    for power in range(4, -1, -1):
        value, slope = value * size + _TAIL[power], slope * size + value
    tail = inverse = 1.0 / value
    for _ in range(4):
        tail = tail * tail
    return size, tail, 16.0 * slope * inverse * tail


@inlined
def gelu(x: Any) -> Any:
    size, tail, _ = _tail(x)
    return if_less(x, repeat(0.0), repeat(0.0), x) - size * tail


@inlined
def gelu_slope(x: Any) -> Any:
    size, tail, density = _tail(x)
    on_the_left = tail - size * density
    return if_less(x, repeat(0.0), on_the_left, 1.0 - on_the_left)
