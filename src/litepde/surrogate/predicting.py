"""Predicting from whatever the user holds, and answering in kind."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from litepde import display
from litepde.data.channels import outer, to_outer
from litepde.data.matching import axes_at
from litepde.data.windows import Conditions
from litepde.data.writing import to_xarray, write_prediction
from litepde.errors import DataError
from litepde.evaluation.scoring import check_counts
from litepde.stepping.checking import check_start, check_starts
from litepde.stepping.rollout import Start, batch_size, rollout, stream
from litepde.surrogate import arrays
from litepde.surrogate.choosing import choose, open_for
from litepde.surrogate.folder import Member


def predict(
    members: Sequence[Member],
    data: Any,
    steps: int,
    start: int | None,
    out: Path | None,
    time_factor: int,
    reading: dict[str, Any],
    quiet: bool = True,
) -> Any:
    check_counts(steps=steps or 0, time_factor=time_factor)
    if arrays.is_bare(data) and not out and reading.keys() <= {"static", "parameters", "forcing"}:
        return _predict_array(members, data, steps, start, time_factor, reading)
    member, opened = open_for(members, data, reading, time_factor=time_factor, starts_only=True)
    schema = opened.schema
    stepper = member.stepper.at(schema.axes, time_factor=time_factor)
    starts = [Start(t, _given(start, len(t)) if stepper.reads else 0, steps) for t in opened]
    last = [max(0, start.given - 1) for start in starts]
    check_starts(stepper, starts)

    def chunks() -> Iterator[tuple[int, int, np.ndarray]]:
        with display.progress("Predicting", quiet=quiet or not out) as update:
            for first, some, done, frames in stream(stepper, schema, starts):
                yield first, done, frames.cpu().numpy()
                update((first + len(some) * (done + frames.shape[1]) / steps) / len(starts), "")

    if out:
        write_prediction(out, opened, chunks(), steps=steps, last_given=last)
        return out
    values = np.empty(0)
    for first, done, chunk in chunks():
        values = values if values.size else np.empty((len(starts), steps, *chunk.shape[2:]), chunk.dtype)
        values[first : first + len(chunk), done : done + chunk.shape[1]] = chunk
    if type(data).__module__.startswith("xarray"):
        return to_xarray(opened, values, last_given=last, like=data)
    values = to_outer(values, schema.fields, axis=2)
    return values[:, 0] if schema.steady else values


def _predict_array(
    members: Sequence[Member], data: Any, steps: int, start: int | None, time_factor: int, named: Any
) -> Any:
    def read(member: Member) -> tuple[Tensor, Conditions]:
        schema, static = member.stepper.blueprint.data, named.get("static")
        if schema.steady:
            inputs = to_outer(arrays.channels(data, schema.static, ["sample"], schema), schema.static, axis=1)
            static = {variable.name: inputs[:, i] for i, variable in enumerate(outer(schema.static))}
            frames = inputs.real.new_empty(len(inputs), 0, len(schema.fields), *inputs.shape[2:])
        else:
            frames = arrays.channels(data, schema.fields, ["trajectory", "time"], schema)
            frames = frames[:, : _given(start, frames.shape[1])]
        return frames, arrays.conditions(schema, frames, static, named.get("parameters"), named.get("forcing"))

    member, (frames, conditions) = choose(members, None, read, lambda x: x[0][:, -1].numpy(force=True))
    schema, home = member.stepper.blueprint.data, frames.device
    stepper = member.stepper.at(axes_at(schema, tuple(frames.shape[3:])), time_factor=time_factor)
    working = stepper.state_type(frames.dtype)
    moved, conditions = frames.to(stepper.device, working), conditions.to(stepper.device, working)
    check_start(stepper, moved, conditions)
    size = batch_size(stepper.device, frames.shape[3:])
    parts = [slice(first, first + size) for first in range(0, len(frames), size)]
    tensors = isinstance(data, Tensor) or any(values.requires_grad for values in conditions)
    with torch.set_grad_enabled(tensors and torch.is_grad_enabled()):
        futures = [rollout(stepper, moved[i], conditions.part(i), steps).to(home, frames.dtype) for i in parts]
    future = to_outer(torch.cat(futures) if len(futures) > 1 else futures[0], schema.fields, axis=2)
    future = future[:, 0] if schema.steady else future
    return future if tensors else future.numpy()


def _given(start: int | None, length: int) -> int:
    if start is None:
        return length
    if not isinstance(start, int | np.integer) or not -length <= start < length:
        raise DataError(f"--start {start} is no frame of the data, which has frames 0 to {length - 1}.")
    return int(start) % length + 1
