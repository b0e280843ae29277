"""Predicting from whatever the user holds, and answering in kind."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from litepde import display
from litepde.data.calendars import without_calendar
from litepde.data.channels import outer, to_outer
from litepde.data.dataset import Dataset
from litepde.data.matching import axes_at
from litepde.data.windows import Conditions, read_conditions, stacked
from litepde.data.writing import Chunk, check_format, to_xarray, with_bounds, write_prediction
from litepde.errors import DataError, OutputError, RangeWarning
from litepde.evaluation.ranges import Watch
from litepde.evaluation.scoring import check_counts
from litepde.stepping.checking import check_start
from litepde.stepping.rollout import Start, batch_size, rollout, stream
from litepde.stepping.stepper import Stepper
from litepde.surrogate import arrays
from litepde.surrogate.calibrating import widths_for
from litepde.surrogate.choosing import choose, open_for
from litepde.surrogate.folder import Member

ANIMATION = ".gif"


@dataclass(frozen=True)
class Question:
    """What is to be predicted. See `Surrogate.predict`."""

    steps: int
    start: int | None = None
    time_factor: int = 1
    coverage: float | None = None
    out: Path | None = None
    quiet: bool = True

    def __post_init__(self) -> None:
        check_counts(steps=self.steps or 0, time_factor=self.time_factor)
        if self.out:
            check_format(self.out, ANIMATION)
            if self.coverage is not None and self.out.suffix.lower() in (".npy", ANIMATION):
                raise OutputError(f"{self.out} has no room for error bands. Write a format with names, such as .nc.")

    def given(self, length: int) -> int:
        """Return how many of a trajectory's frames are known."""
        if (start := self.start) is None:
            return length
        if not isinstance(start, int | np.integer) or not -length <= start < length:
            raise DataError(f"--start {start} is no frame of the data, which has frames 0 to {length - 1}.")
        return int(start) % length + 1

    def widths(self, member: Member, grid: tuple[int, ...], given: int) -> np.ndarray | None:
        """Return the bands' half-widths as (step, field, 1, ...), if they are asked for."""
        if self.coverage is None:
            return None
        widths = widths_for(member, grid, given, self.time_factor, self.coverage, self.steps)
        if self.out and member.bands:
            display.say(member.bands.describe(self.coverage), quiet=self.quiet)
        return widths.reshape(*widths.shape, *[1] * len(grid))


def predict(members: Sequence[Member], data: Any, question: Question, reading: dict[str, Any]) -> Any:
    """Return the prediction; or that and its lower and upper bounds; or the path that all were written to."""
    bare = arrays.is_bare(data) and not question.out and reading.keys() <= {"static", "parameters", "forcing", "date"}
    results, watch = (_predict_array if bare else _predict_data)(members, data, question, reading)
    if watch.finding:
        warnings.warn(watch.finding, RangeWarning, stacklevel=3)
    return results[0] if len(results) == 1 else tuple(results)


def _with_bounds(values: Any, widths: Any) -> list[Any]:
    return [values] if widths is None else [values, values - widths, values + widths]


def _check_starts(stepper: Stepper, starts: Sequence[Start], watch: Watch) -> None:
    for number, (trajectory, given, _) in enumerate(starts):
        known = min(given, stepper.reads)
        frames = stacked([trajectory.frames(given - known, given)]) if known else torch.empty(1, 0, 0)
        frames = frames.to(stepper.device, stepper.dtype)
        conditions = read_conditions([trajectory], given - known, given).to(stepper.device, stepper.dtype)
        check_start(stepper, frames, conditions, number)
        watch.start(frames, conditions, number)


def _predict_data(members: Sequence[Member], data: Any, question: Question, reading: Any) -> tuple[list[Any], Watch]:
    steps, out = question.steps, question.out
    member, opened = open_for(members, data, reading, time_factor=question.time_factor, starts_only=True)
    if animated := out is not None and out.suffix.lower() == ANIMATION:
        from litepde.report.animation import shown

        opened = shown(opened, quiet=question.quiet)
    schema = opened.schema
    stepper = member.stepper.at(schema.axes, time_factor=question.time_factor)
    starts = [Start(t, question.given(len(t)) if stepper.reads else 0, steps) for t in opened]
    last, watch = [max(0, start.given - 1) for start in starts], Watch(stepper, len(member.marks))
    _check_starts(stepper, starts, watch)
    widths = question.widths(member, schema.grid, min(start.given for start in starts))

    def chunks() -> Iterator[Chunk]:
        with display.progress("Predicting", quiet=question.quiet or not out) as update:
            for first, some, done, frames in stream(stepper, schema, starts):
                count = frames.shape[1]
                if watch.schema.forcing:
                    watch.forcing(stacked([t.forcing(n + done, n + done + count) for t, n, _ in some]), first)
                watch.prediction(frames, first, done)
                values = frames.cpu().numpy()
                if widths is not None:
                    values = np.concatenate(_with_bounds(values, widths[done : done + count].astype(values.dtype)), 2)
                yield first, done, values
                update((first + len(some) * (done + count) / steps) / len(starts), "")

    if out and animated:
        from litepde.report.animation import write_animation

        write_animation(out, opened, chunks(), steps=steps)
    elif out:
        described = opened if question.coverage is None else with_bounds(opened, question.coverage)
        write_prediction(out, described, chunks(), steps=steps, last_given=last)
    else:
        parts = np.split(_gathered(chunks(), len(starts), steps), 1 if widths is None else 3, axis=2)
        return [_in_kind(part, opened, last, data) for part in parts], watch
    return [out], watch


def _gathered(chunks: Iterator[Chunk], count: int, steps: int) -> np.ndarray:
    values = np.empty(0)
    for first, done, chunk in chunks:
        values = values if values.size else np.empty((count, steps, *chunk.shape[2:]), chunk.dtype)
        values[first : first + len(chunk), done : done + chunk.shape[1]] = chunk
    return values


def _in_kind(values: np.ndarray, opened: Dataset, last: Sequence[int], like: Any) -> Any:
    if type(like).__module__.startswith("xarray"):
        return to_xarray(opened, values, last_given=last, like=like)
    values = to_outer(values, opened.schema.fields, axis=2)
    return values[:, 0] if opened.schema.steady else values


def _predict_array(members: Sequence[Member], data: Any, question: Question, named: Any) -> tuple[list[Any], Watch]:
    steps, time_factor = question.steps, question.time_factor

    def read(member: Member) -> tuple[Tensor, Conditions]:
        blueprint, static = member.stepper.blueprint, named.get("static")
        schema = without_calendar(blueprint.data)
        if schema.steady:
            inputs = to_outer(arrays.channels(data, schema.static, ["sample"], schema), schema.static, axis=1)
            static = {variable.name: inputs[:, i] for i, variable in enumerate(outer(schema.static))}
            frames = inputs.real.new_empty(len(inputs), 0, len(schema.fields), *inputs.shape[2:])
        else:
            frames = arrays.channels(data, schema.fields, ["trajectory", "time"], schema)
            frames = frames[:, : question.given(frames.shape[1])]
        conditions = arrays.conditions(schema, frames, static, named.get("parameters"), named.get("forcing"))
        frames, conditions = arrays.without_fills(frames, conditions, schema, blueprint.scales)
        count = frames.shape[1] + steps + -steps % time_factor
        return frames, arrays.with_calendar(conditions, blueprint.data, named.get("date"), count, time_factor)

    member, (frames, conditions) = choose(members, None, read, lambda x: x[0][:, -1].numpy(force=True))
    schema, home, grid = member.stepper.blueprint.data, frames.device, tuple(frames.shape[3:])
    stepper = member.stepper.at(axes_at(schema, grid), time_factor=time_factor)
    working = stepper.state_type(frames.dtype)
    moved, conditions = frames.to(stepper.device, working), conditions.to(stepper.device, working)
    check_start(stepper, moved, conditions)
    widths, watch = question.widths(member, grid, frames.shape[1]), Watch(stepper, len(member.marks))
    used = slice(max(0, frames.shape[1] - stepper.reads), frames.shape[1] + steps)
    watch.start(moved, conditions._replace(forcing=conditions.forcing[:, used]))
    size = batch_size(stepper.device, grid)
    parts = [slice(first, first + size) for first in range(0, len(frames), size)]
    tensors = isinstance(data, Tensor) or any(values.requires_grad for values in conditions)
    with torch.set_grad_enabled(tensors and torch.is_grad_enabled()):
        futures = [rollout(stepper, moved[i], conditions.part(i), steps).to(home, frames.dtype) for i in parts]
    future = torch.cat(futures) if len(futures) > 1 else futures[0]
    watch.prediction(future)
    results = _with_bounds(future, None if widths is None else future.new_tensor(widths))
    results = [to_outer(values, schema.fields, axis=2) for values in results]
    results = [values[:, 0] if schema.steady else values for values in results]
    return results if tensors else [values.numpy() for values in results], watch
