"""Fast float32 convolutions of 2D grids on the CPU: 3×3 by Winograd's method, in Numba kernels.

From the bottom up: `lanes` is a vector type, `formulas` the arithmetic, `tiles` the layouts, `products` the
matrix products and `kernels` the loops. `threads` runs those and `winograd` plans their work. `operation`
joins them, and `pointwise`, to autograd. This module says when they apply, without importing Numba.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

MINIMUM_WORK = 2**22
"""Multiply-adds below which a layer gains too little to be worth a kernel call, or compiling one."""


def is_eager(x: Tensor) -> bool:
    """Return whether `x` is being computed with on the CPU, rather than elsewhere or to record a graph."""
    return not torch.compiler.is_compiling() and x.is_cpu and not torch._C._is_tracing()


def suits(parts: Sequence[Tensor], weight: Tensor, bias: Tensor | None, residual: Tensor | None) -> bool:
    """Return whether the kernels can do this convolution of stride 1, and gain by it.

    They read memory directly and check no address. So anything but plain float32 tensors is left to torch,
    and so is a wrong shape, which torch reports.
    """
    if parts[0].ndim != 4 or not is_eager(parts[0]):
        return False
    batch, _, height, width = parts[0].shape
    if batch * height * width * weight.numel() < MINIMUM_WORK or torch.is_autocast_enabled("cpu"):
        return False
    (out_channels, *filters), channels = weight.shape, [part.shape[1] for part in parts]
    return (
        len(parts) <= 2
        and filters in ([sum(channels), 3, 3], [sum(channels), 1, 1])
        and channels[0] % 16 == channels[-1] % 16 == 0
        and parts[-1].shape == (batch, channels[-1], height, width)
        and (bias is None or bias.shape == (out_channels,))
        and (residual is None or residual.shape == (batch, out_channels, height, width))
        and forward_ad._current_level < 0
        and not torch._C._are_functorch_transforms_active()
        and all(map(_is_ordinary, (*parts, weight, bias, residual)))
    )


def _is_ordinary(tensor: Tensor | None) -> bool:
    return tensor is None or (
        type(tensor) in (Tensor, nn.Parameter) and tensor.is_cpu and tensor.dtype == torch.float32
    )
