"""Which of a pretrained model's datasets some new data is most like."""

from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import TypeVar

import numpy as np

from litepde.data.statistics import scales_of
from litepde.errors import DataError
from litepde.surrogate.folder import Member

T = TypeVar("T")


def _distance(member: Member, frames: np.ndarray) -> float:
    scales = scales_of(member.statistics.scales, member.stepper.blueprint.data.fields)
    distance = 0.0
    for scale, values in zip(scales, frames.swapaxes(0, 1), strict=True):
        values = values[np.isfinite(values)].astype(np.float64)
        if values.size and scale.spread:
            offset, ratio = abs(values.mean() - scale.mean) / scale.spread, values.std() / scale.spread
            distance += offset + (abs(np.log(ratio)) if ratio > 1e-3 else 0)
    return distance


def choose(
    members: Sequence[Member], source: object, read: Callable[[Member], T], frames: Callable[[T], np.ndarray]
) -> tuple[Member, T]:
    """Return the member to use, and the data as it reads it.

    That is the member named like the file or, of those whose fields and grid suit the data, the one whose
    statistics are nearest to the (frame, field, *grid) values that `frames` picks from it.
    """
    name = PurePath(source).name if isinstance(source, str | PurePath) else None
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
    return min(suited, key=lambda pair: _distance(pair[0], frames(pair[1])) if pair[0].stepper.reads else 0)
