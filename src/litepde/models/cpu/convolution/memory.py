"""Memory for the kernels to read and write."""

import math

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

_CACHE_LINE = 16


def empty(*shape: int) -> Tensor:
    """Return uninitialised floats that start on a cache line.

    They come from NumPy, which asks Linux for huge pages. A large tensor of torch's own meets a page fault
    every 4 kB, which can cost more than the convolution that fills it.
    """
    memory = np.empty(math.prod(shape) + _CACHE_LINE, np.float32)
    start = -memory.__array_interface__["data"][0] % (4 * _CACHE_LINE)
    return torch.from_numpy(np.ndarray(shape, np.float32, memory, start))


def empty_grid(like: Float[Tensor, "batch _ height width"], channels: int) -> Tensor:
    """Return an uninitialised (batch, channels, height, width), stored with its channels last."""
    batch, _, height, width = like.shape
    # Detached, it no longer counts as a view, so that users of a custom operation may change it in place.
    return empty(batch, height, width, channels).permute(0, 3, 1, 2).detach()


def channels_last(grid: Float[Tensor, "batch channel height width"]) -> Tensor:
    """Return `grid`, copied unless it is stored without gaps and with its channels last."""
    if grid.is_contiguous(memory_format=torch.channels_last):
        return grid
    return empty_grid(grid, grid.shape[1]).copy_(grid)
