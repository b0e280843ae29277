"""The three passes of a 3×3 convolution: dividing the work, and describing it to the kernels.

Grids must be stored with their channels last, and other tensors contiguously.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Size, Tensor

from litepde.models.cpu import threads
from litepde.models.cpu.convolution import kernels
from litepde.models.cpu.convolution.memory import empty, empty_grid
from litepde.models.cpu.lanes import LANES

# Tiles transformed at a time. Longer runs share the cost of transforming the weights, and shorter ones
# stay in the cache.
_RUN_LENGTH = 96
# With fewer tiles than this for each worker, the workers share tiles and divide the channels.
_FEW_TILES = 32
# Each part of the tiles sums the weights' gradient in a copy of its own, which larger layers cannot afford.
_MANY_WEIGHTS = 2**19


class Winograd(NamedTuple):
    """A 3×3 convolution of stride 1, after GELU if `activate` is set.

    Its input is one or two `parts`, taken as if their channels were concatenated.
    """

    periodic: tuple[bool, ...]
    activate: bool

    def forward(self, parts: Sequence[Tensor], weight: Tensor, bias: Tensor | None, residual: Tensor | None) -> Tensor:
        y = empty_grid(parts[0], weight.shape[0])
        job = _plan(self, parts[0].shape, weight.shape, torch.get_num_threads(), "output")
        _run(kernels.convolve, job, parts, output=y, weight=weight, bias=bias, residual=residual)
        return y

    def input_gradients(self, parts: Sequence[Tensor], weight: Tensor, gradient: Tensor) -> list[Tensor]:
        found = [empty_grid(part, part.shape[1]) for part in parts]
        job = _plan(self, parts[0].shape, weight.shape, torch.get_num_threads(), "input")
        _run(kernels.convolve, job, parts, output=gradient, weight=weight, gradient=found[0], gradient_rest=found[-1])
        return found

    def weight_gradient(self, parts: Sequence[Tensor], weight: Tensor, gradient: Tensor) -> Tensor:
        job = _plan(self, parts[0].shape, weight.shape, torch.get_num_threads(), "weight")
        sums = empty(job.tile_parts, *weight.shape).zero_()
        _run(kernels.weight_gradient, job, parts, output=gradient, weight=sums)
        return sums[0] if len(sums) == 1 else sums.sum(0)


@functools.lru_cache(maxsize=1024)
def _plan(
    layer: Winograd, shape: Size, weight: Size, workers: int, sought: Literal["output", "input", "weight"]
) -> kernels.Job:
    """Return a job that lacks only its addresses."""
    (batch, split, height, width), (out_channels, in_channels) = shape, weight[:2]
    tiles = batch * math.ceil(height / 4) * math.ceil(width / 4)
    divided, held = (out_channels, in_channels) if sought == "output" else (in_channels, out_channels)
    if sought == "weight" and weight.numel() > _MANY_WEIGHTS:
        channel_parts = min(workers, divided // LANES)
    else:
        options = [parts for parts in range(1, divided // LANES + 1) if workers % parts == 0]
        channel_parts = next((parts for parts in options if tiles * parts >= _FEW_TILES * workers), options[-1])
    tile_parts = min(workers // channel_parts, tiles)
    share = math.ceil(tiles / tile_parts)
    run_length = 4 * math.ceil(share / math.ceil(share / _RUN_LENGTH) / 4)
    return kernels.Job(
        in_channels=in_channels,
        out_channels=out_channels,
        height=height,
        width=width,
        wraps_down=layer.periodic[0],
        wraps_across=layer.periodic[1],
        activate=layer.activate,
        tiles=tiles,
        run_length=run_length,
        tile_parts=tile_parts,
        channel_parts=channel_parts,
        scratch_size=kernels.scratch_size(held, run_length),
        transposed=sought == "input",
        split=split,
    )


def _run(kernel: Callable, job: kernels.Job, parts: Sequence[Tensor], **tensors: Tensor | None) -> None:
    tensors["input"], tensors["input_rest"] = parts[0], parts[-1]
    workers = job.tile_parts * job.channel_parts
    tensors["scratch"] = empty(workers, job.scratch_size)
    addresses = {name: tensor.data_ptr() for name, tensor in tensors.items() if tensor is not None}
    threads.run(kernel, workers, job._replace(**addresses))
