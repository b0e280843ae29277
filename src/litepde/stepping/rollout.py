"""The one rollout, on tensors and streamed over a dataset."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple, Protocol

import torch
from jaxtyping import Float
from torch import Tensor

from litepde.data.blocks import batches
from litepde.data.dataset import Trajectory
from litepde.data.schema import Schema
from litepde.data.windows import Conditions, read_conditions, stacked
from litepde.errors import DataError

STREAMED_VALUES = 2**17
"""Numbers in a chunk of predictions. Scoring makes dozens of copies of one, and larger ones fragment the heap."""


class Steps(Protocol):
    """Anything that can be rolled out. See `Stepper`."""

    reads: int
    writes: int

    @property
    def device(self) -> torch.device: ...

    def state_type(self, given: torch.dtype, /) -> torch.dtype: ...

    def __call__(self, frames: Tensor, static: Tensor, parameters: Tensor, forcing: Tensor, /) -> Tensor: ...


def _padded(values: Tensor, count: int) -> Tensor:
    return torch.cat([values[:, :1]] * count + [values], 1) if count > 0 else values


def rollout(
    stepper: Steps, frames: Float[Tensor, "batch given field *grid"], conditions: Conditions, steps: int
) -> Float[Tensor, "batch steps field *grid"]:
    """Return the `steps` frames after the given ones. Too short a history repeats its first frame."""
    static, parameters, forcing = conditions
    given, reads, writes = frames.shape[1], stepper.reads, stepper.writes
    needed = given + steps + -steps % writes
    if forcing.shape[2] and forcing.shape[1] < needed:
        raise DataError(
            f"The forcing ends early: it has {forcing.shape[1]} frames, and needs {needed}, one for each of the "
            f"{given} given and each to predict. Supply more of it, start earlier, or ask for fewer steps."
        )
    unused = max(0, given - reads)
    frames, forcing = (_padded(values[:, unused:], reads - given) for values in (frames, forcing))
    future = []
    for done in range(0, steps, writes):
        new = stepper(frames, static, parameters, forcing[:, done : done + reads + writes])
        frames = new if reads <= writes else torch.cat([frames[:, writes:], new], 1)
        future.append(new)
    return (torch.cat(future, 1) if len(future) > 1 else future[0])[:, :steps]


def batch_size(device: torch.device, grid: Sequence[int]) -> int:
    """Return how many trajectories to roll out together: what stays in a CPU's cache, or fills a GPU."""
    return max(1, (2**14 if device.type == "cpu" else 2**20) // prod(grid))


class Start(NamedTuple):
    """A rollout to make: the first `given` frames of `trajectory` are known, and `steps` follow."""

    trajectory: Trajectory
    given: int
    steps: int


class Chunk(NamedTuple):
    """Part of the predictions for some neighbouring starts."""

    first: int
    starts: Sequence[Start]
    done: int
    """How many steps came before this part."""
    frames: Float[Tensor, "start step field *grid"]


def stream(stepper: Steps, schema: Schema, starts: Sequence[Start]) -> Iterator[Chunk]:
    """Roll out from every start, in order, holding only a little in memory at a time."""
    first = 0
    for batch in batches(starts, batch_size(stepper.device, schema.grid), key=lambda start: start[1:]):
        trajectories = [start.trajectory for start in batch]
        _, given, steps = batch[0]
        known = min(given, stepper.reads)
        if known:
            frames = stacked([trajectory.frames(given - known, given) for trajectory in trajectories])
        else:
            frames = torch.empty(len(batch), 0, len(schema.fields), *schema.grid)
        dtype = stepper.state_type(frames.dtype)
        frames = frames.to(stepper.device, dtype)
        values = len(batch) * len(schema.fields) * prod(schema.grid) * stepper.writes
        size = max(1, STREAMED_VALUES // values) * stepper.writes
        for done in range(0, steps, size):
            count = min(size, steps - done)
            stop = given + done + count + -count % stepper.writes
            conditions = read_conditions(trajectories, given + done - frames.shape[1], stop)
            with torch.no_grad():
                new = rollout(stepper, frames, conditions.to(stepper.device, dtype), count)
            frames = torch.cat([frames, new[:, -stepper.reads :]], 1)[:, -stepper.reads :]
            yield Chunk(first, batch, done, new)
        first += len(batch)
