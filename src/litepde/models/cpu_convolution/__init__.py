"""Fast float32 convolutions of 2D grids on the CPU: 3×3 by Winograd's method, in Numba kernels.

From the bottom up: `lanes` is a vector type, `formulas` the arithmetic, `tiles` the layouts, `products` the
matrix products and `kernels` the loops. `threads` runs those and `winograd` plans their work. `operation`
joins them, and `pointwise`, to autograd. This module says when they apply, without importing Numba.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

MINIMUM_WORK = 2**22
"""Multiply-adds below which a layer gains too little to be worth a kernel call, or compiling one."""


def can_read(x: Tensor, *others: Tensor | None) -> bool:
    """Return whether `x` is a 2D grid, and all are float32 in main memory with nothing tracing them."""
    return (
        not torch.compiler.is_compiling()
        and x.is_cpu
        and x.ndim == 4
        and not torch.is_autocast_enabled("cpu")
        and not torch._C._is_tracing()
        and not torch._C._are_functorch_transforms_active()
        and all(_is_ordinary(tensor) for tensor in (x, *others) if tensor is not None)
    )


def suits(parts: Sequence[Tensor], weight: Tensor, bias: Tensor | None, residual: Tensor | None) -> bool:
    """Return whether the kernels can do this convolution of stride 1, and gain by it.

    They check no address, so a wrong shape is left to torch, which reports it.
    """
    if len(parts) > 2 or not can_read(*parts, weight, bias, residual):
        return False
    (batch, _, *grid), (channels, *filters) = parts[0].shape, weight.shape
    widths = [part.shape[1] for part in parts]
    return (
        batch * math.prod(grid) * weight.numel() >= MINIMUM_WORK
        and filters in ([sum(widths), 3, 3], [sum(widths), 1, 1])
        and all(width % 16 == 0 for width in widths)
        and parts[-1].shape == (batch, widths[-1], *grid)
        and (bias is None or bias.shape == (channels,))
        and (residual is None or residual.shape == (batch, channels, *grid))
    )


def _is_ordinary(tensor: Tensor) -> bool:
    return (
        type(tensor) in (Tensor, nn.Parameter)
        and tensor.is_cpu
        and tensor.dtype == torch.float32
        and forward_ad.unpack_dual(tensor).tangent is None
    )
