"""The arithmetic of the kernels: Winograd's one-dimensional transforms.

Four outputs of a three-tap filter take 6 products instead of 12 (Lavin and Gray, arXiv 1509.09308):

    outputs = gather_four(spread_cells(six cells) * spread_three(three taps))
    gradient of the taps = gather_three(spread_cells(six cells) * spread_four(gradient of the outputs))

`spread_three` and `spread_four` evaluate a polynomial at 0, ±NEAR, ±FAR and infinity, and the two `gather`
functions are their transposes. Applied along both axes, 36 products replace 144.
"""

from typing import Any

from litepde.models.cpu.compiling import inlined
from litepde.models.cpu.lanes import repeat

# Points closer together than the usual ±1 and ±2 lose fewer digits. The formulas need their product to be 1.
NEAR, FAR = 0.5**0.5, 2**0.5
_NEAR2, _FAR2, _NEAR3, _FAR3 = NEAR**2, FAR**2, NEAR**3, FAR**3
_SUM2 = _NEAR2 + _FAR2
_NEAR_SCALE, _FAR_SCALE = 0.5 / (_NEAR2**2 - 1), 0.5 / (_FAR2**2 - 1)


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
