"""Fast float32 convolutions of 2D grids on the CPU: 3×3 by Winograd's method, in Numba kernels.

From the bottom up: `formulas` is the arithmetic, `tiles` the layouts and `kernels` the loops, whose work `winograd`
plans. `operation` joins them, and `pointwise`, to autograd. This module says which layers they fit, without
importing Numba.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from litepde.models import cpu

MINIMUM_WORK = 2**22
"""Multiply-adds below which a layer gains too little to be worth a kernel call, or compiling one."""


def fits(parts: Sequence[Tensor], weight: Tensor, bias: Tensor | None, residual: Tensor | None) -> bool:
    """Return whether the kernels can do this convolution of stride 1, and gain by it.

    They read memory directly and check no address. So a wrong shape is left to torch, which reports it.
    """
    if not cpu.suits(*parts, weight, bias, residual) or parts[0].ndim != 4:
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
    )
