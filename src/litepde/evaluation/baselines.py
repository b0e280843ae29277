"""Forecasts that need no model. A surrogate has skill only if it beats the best of them."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from litepde.data.schema import Axis, Schema
from litepde.data.statistics import Statistics, months_in
from litepde.data.windows import stacked
from litepde.stepping.resampling import Resampler
from litepde.stepping.rollout import Chunk
from litepde.stepping.stepper import Stepper


@dataclass(frozen=True)
class Reference:
    """The statistics that set the baselines and the variance floor, and the grid that they are on."""

    statistics: Statistics
    axes: tuple[Axis, ...]
    name: str = "training mean"


class Baselines:
    def __init__(self, reference: Reference, schema: Schema) -> None:
        self.schema, self.name = schema, reference.name
        statistics, move = reference.statistics, Resampler(reference.axes, schema.axes)

        def here(maps: np.ndarray) -> Tensor:
            # The resampling matrices are float32, so a large offset must not pass through them.
            level = torch.tensor(maps.mean(tuple(range(-len(schema.axes), 0)), keepdims=True))
            return move(torch.tensor(maps) - level) + level

        self.mean = here(statistics.mean)
        self.seasons = None if statistics.seasons is None else here(statistics.seasons)

    def __call__(self, chunk: Chunk) -> dict[str, Float[Tensor, "#start #step field *grid"]]:
        given, forecasts = chunk.starts[0].given, {}
        if given:
            forecasts["persistence"] = stacked([s.trajectory.frames(given - 1, given) for s in chunk.starts])
        forecasts[self.name] = self.mean[None, None]
        if self.seasons is not None:
            months = [months_in(start.trajectory, self.schema) for start in chunk.starts]
            if all(month is not None for month in months):
                span = slice(given + chunk.done, given + chunk.done + chunk.frames.shape[1])
                wanted = stacked([month[span] for month in months if month is not None])
                forecasts["seasonal climatology"] = self.seasons[wanted.long()]
        return forecasts


class Interpolated:
    """Steps at the trained rate, and fills in the frames between linearly: the rival of `--time-factor`."""

    def __init__(self, stepper: Stepper, factor: int) -> None:
        self.stepper, self.device = stepper, stepper.device
        self.reads, self.writes = stepper.reads * factor, factor

    def state_type(self, given: torch.dtype, /) -> torch.dtype:
        return self.stepper.state_type(given)

    def __call__(self, frames: Tensor, static: Tensor, parameters: Tensor, forcing: Tensor, /) -> Tensor:
        coarse = slice(self.writes - 1, None, self.writes)
        new = self.stepper(frames[:, coarse], static, parameters, forcing[:, coarse])
        return torch.cat([frames[:, -1:].lerp(new, (i + 1) / self.writes) for i in range(self.writes)], 1)
