"""Reading new data for a model, as the dataset of its training that the data belongs with."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from litepde.data.blocks import spread_over
from litepde.data.dataset import Dataset
from litepde.data.formats import is_place, locate
from litepde.data.matching import open_like
from litepde.data.splits import marks
from litepde.data.statistics import scales_of
from litepde.errors import DataError, check_keywords
from litepde.surrogate.folder import Member

CLEARLY_NEARER = 2.0
"""A lead of two spreads in the mean, or of a factor e² in the spread, for each field."""


def _distance(member: Member, frames: np.ndarray) -> float:
    scales = scales_of(member.statistics.scales, member.stepper.blueprint.data.fields)
    distances = []
    for scale, values in zip(scales, frames.swapaxes(0, 1), strict=True):
        values = values[np.isfinite(values)].astype(np.float64)
        if values.size and scale.spread and values.std():
            distances += [abs(values.mean() - scale.mean) / scale.spread + abs(np.log(values.std() / scale.spread))]
    return sum(distances) / max(1, len(distances))


def choose[T](
    members: Sequence[Member], source: object, read: Callable[[Member], T], frames: Callable[[T], np.ndarray]
) -> tuple[Member, T]:
    """Return the member to use, and the data as it reads it.

    Of those whose fields and grid suit the data, that is the one named like the file, or trained on some of
    it, or whose statistics are clearly the nearest to the (frame, field, *grid) values that `frames` picks.
    """
    name = locate(source).name if is_place(source) else None
    members = [member for member in members if member.name == name] or members
    if len(members) == 1:
        return members[0], read(members[0])
    suited, refusals = [], []
    for member in members:
        try:
            suited.append((member, read(member)))
        except DataError as error:
            refusals.append(f"  {member.name}: {error}")
    if not suited:
        lines = "\n".join(refusals)
        raise DataError(f"The data suits none of this model's datasets. Fine-tune with `fit --from`.\n{lines}")
    steps = [(member, data) for member, data in suited if member.stepper.reads]
    known: list[tuple[Member, Any]] = [
        (m, data) for m, data in steps if isinstance(data, Dataset) and set(m.marks).intersection(marks(data))
    ]
    if len(known or suited) == 1:
        return (known or suited)[0]
    ranked = sorted((_distance(member, frames(data)), number) for number, (member, data) in enumerate(steps))
    if len(steps) == len(suited) and ranked[0][0] + CLEARLY_NEARER < ranked[1][0]:
        return steps[ranked[0][1]]
    raise DataError(
        f"This model was pretrained on several datasets that the data could belong with, each normalised in its own "
        f"way: {', '.join(member.name for member, _ in suited)}. Choose with --dataset, or litepde.load(dataset=)."
    )


def _some_frames(data: Dataset) -> np.ndarray:
    return np.concatenate([t.frames(i, i + 1) for t in data.trajectories[:8] for i in spread_over(len(t), 4)])


def open_for(
    members: Sequence[Member], data: Any, reading: Mapping[str, Any], *, time_factor: int, starts_only: bool
) -> tuple[Member, Dataset]:
    check_keywords(reading, open_like)
    options = {name: value for name, value in reading.items() if value is not None}

    def read(member: Member) -> Dataset:
        schema = member.stepper.blueprint.data
        opened = open_like(schema, data, time_factor=time_factor, starts_only=starts_only, **options)
        ours, theirs = schema.clock, opened.schema.clock
        spaced = max(opened.lengths) > 1 and not (starts_only and member.stepper.reads == 1)
        undated = ("date" in options or opened.trajectories[0].times() is None) and "frames" not in options
        if ours and theirs and spaced and undated and ours.stride > theirs.stride * time_factor:
            raise DataError(
                f"The model was fitted to one frame in {ours.stride}, and {opened.name} has no times to compare. Pass "
                f"--frames ::{ours.stride} if it is saved as often as the training data, or else ::1."
            )
        return opened

    return choose(members, data, read, _some_frames)
