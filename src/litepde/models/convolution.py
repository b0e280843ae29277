"""Convolutions on 1D to 3D grids whose axes each either wrap or end in zeros."""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from litepde.models import cpu
from litepde.models.cpu.convolution import fits

_FORWARD = {1: functional.conv1d, 2: functional.conv2d, 3: functional.conv3d}
_TRANSPOSED = {1: functional.conv_transpose1d, 2: functional.conv_transpose2d, 3: functional.conv_transpose3d}


class Convolution(nn.Module):
    """A convolution that keeps the grid or, with a stride of 2, halves it (rounding up).

    Weights have the shape and the initial distribution of `torch.nn.Conv2d` and its kin.

    Args:
        in_channels: Channels read.
        out_channels: Channels written.
        periodic: For each grid axis, whether it wraps.
        kernel: Cells read along each axis, 1 or 3.
        stride: 1 or 2.
        activate: Apply GELU to the input first.
        bias: Add a learned number to each output channel.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        periodic: tuple[bool, ...],
        *,
        kernel: int = 3,
        stride: int = 1,
        activate: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.periodic, self.kernel, self.stride, self.activate = periodic, kernel, stride, activate
        shape = (out_channels, in_channels, *[kernel] * len(periodic))
        self.weight = _initial(shape, like=shape)
        self.bias = _initial((out_channels,), like=shape) if bias else None

    def forward(
        self, *parts: Float[Tensor, "batch _channel *grid"], residual: Float[Tensor, "batch out *grid"] | None = None
    ) -> Float[Tensor, "batch out *new_grid"]:
        """Convolve the concatenated channels of `parts`, and add `residual` if there is one."""
        weight, bias = self.weight, self.bias
        fast = self.stride == 1 and (self.kernel == 3 or not self.activate)
        if fast and fits(parts, weight, bias, residual):
            return cpu.loops("convolution.operation").convolve(
                parts, weight, bias, residual, periodic=self.periodic, activate=self.activate, plain=self._plain
            )
        y = self._plain(parts, weight, bias)
        return y if residual is None else y + residual

    def _plain(self, parts: Sequence[Tensor], weight: Tensor, bias: Tensor | None = None) -> Tensor:
        x = join(parts)
        if self.activate:
            x = functional.gelu(x)
        if self.kernel > 1:
            x = _wrap(x, self.periodic)
            # Given channels last, torch reorders the weights to match, which dominates on a small 2D grid.
            inferring = cpu.is_eager(x) and x.is_cpu and not torch.is_grad_enabled()
            if inferring and x.ndim == 4 and weight.numel() > x.numel():
                x = x.contiguous()
        padding = [0 if wraps else self.kernel // 2 for wraps in self.periodic]
        return _FORWARD[len(self.periodic)](x, weight, bias, self.stride, padding)


class Upsampling(nn.Module):
    """A transposed convolution with kernel 4 and stride 2, which doubles the grid."""

    def __init__(self, channels: int, periodic: tuple[bool, ...]) -> None:
        super().__init__()
        self.periodic = periodic
        shape = (channels, channels, *[4] * len(periodic))
        self.weight = _initial(shape, like=shape)
        self.bias = _initial((channels,), like=shape)

    def forward(
        self, x: Float[Tensor, "batch channel *coarse"], grid: tuple[int, ...]
    ) -> Float[Tensor, "batch channel *grid"]:
        """Return to `grid`, from which `x` was halved. An axis of odd length drops its last cell."""
        # A wrapped coarse cell adds two fine ones at each end, which the larger padding takes off again.
        padding = [3 if wraps else 1 for wraps in self.periodic]
        y = _TRANSPOSED[len(grid)](_wrap(x, self.periodic), self.weight, self.bias, 2, padding)
        return y[:, :, *[slice(length) for length in grid]]


def join(parts: Sequence[Float[Tensor, "batch _channel *grid"]]) -> Float[Tensor, "batch channel *grid"]:
    """Concatenate channels, without copying a single part."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim=1)


def _initial(shape: tuple[int, ...], *, like: tuple[int, ...]) -> nn.Parameter:
    """Draw a parameter as PyTorch does for a convolution whose weight has the shape `like`."""
    bound = math.prod(like[1:]) ** -0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def _wrap(x: Tensor, periodic: tuple[bool, ...]) -> Tensor:
    """Extend each periodic axis by one cell at both ends."""
    for axis, wraps in enumerate(periodic, start=2):
        if wraps:
            x = torch.cat([x.narrow(axis, -1, 1), x, x.narrow(axis, 0, 1)], axis)
    return x
