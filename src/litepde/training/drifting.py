"""Copies of a batch at other levels, so that a model of a drifting series does not pull it back to where it began."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from litepde.data.dataset import Dataset
from litepde.data.trends import line_through
from litepde.stepping.stepper import Stepper


def long_waves(noise: Float[Tensor, "batch time field *grid"]) -> Tensor:
    """Filter white noise so that it keeps its spread, but has most of it in the longest waves."""
    grid, space = noise.shape[3:], tuple(range(3, noise.ndim))
    squares = torch.meshgrid(*(torch.fft.fftfreq(size) ** 2 for size in grid), indexing="ij")
    gains = torch.stack(squares).sum(0).clamp(min=max(grid) ** -2) ** (-(len(grid) + 1) / 4)
    return torch.fft.ifftn(torch.fft.fftn(noise, dim=space) * gains / gains.square().mean().sqrt(), dim=space).real


class Drifter:
    """Adds one pattern to all frames of a window: a random multiple of the series' trend, and some long waves.

    The waves are about as large as a step's change. They stand for the ways in which the trend may turn out otherwise.
    """

    def __init__(self, data: Dataset, stepper: Stepper, drift: float) -> None:
        self.trend, self.change = torch.from_numpy(drift * line_through(data)[1]), stepper.fields.change.cpu()

    def __call__(self, frames: Float[Tensor, "batch time field *grid"], random: np.random.Generator) -> Tensor:
        each = (len(frames), *[1] * (frames.ndim - 1))
        along, size = torch.from_numpy(random.standard_normal(each)), torch.from_numpy(random.uniform(0, 2, each))
        waves = long_waves(torch.from_numpy(random.standard_normal(frames[:, :1].shape, np.float32)))
        return frames + (along * self.trend + size * self.change * waves).to(frames.dtype)
