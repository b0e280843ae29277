"""Dividing data into the parts that train, choose the checkpoint, and give the reported scores."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from litepde.data.blocks import SAMPLE_CHECKED, digest, frame_values, spread_over
from litepde.data.dataset import Dataset, Trajectory
from litepde.errors import DataError

ENOUGH_TRAJECTORIES = 5
HELD_OUT_TRAJECTORIES = 0.1
HELD_OUT_FRAMES = 0.15
LONG_SERIES = 50
"""Frames beyond which a few trajectories count as long series. Also the longest horizon."""
VALID_MARKS = "valid_marks"
"""The key under which a split's record holds the `marks` of the validation data."""


@dataclass(frozen=True)
class Split:
    train: Dataset
    valid: Dataset
    test: Dataset
    cut: tuple[str, ...] = ()
    """The held-out parts that were cut from the end of a series."""

    @property
    def by_time(self) -> bool:
        return bool(self.cut)

    def horizon(self, part: str) -> int | None:
        """Return the steps to score from each of many starts in this part, or None for whole trajectories."""
        longest = max(getattr(self, part).lengths)
        return min(LONG_SERIES, longest - 1, max(5, longest // 2)) if part in self.cut else None

    def __str__(self) -> str:
        parts = (self.train, self.valid, self.test)
        train, valid, test = (sum(part.lengths) if self.by_time else len(part) for part in parts)
        unit = "frames, in that order" if self.by_time else "trajectories"
        unit = "samples" if self.train.schema.steady else unit
        return f"{train} training, {valid} validation and {test} test {unit}"

    def record(self) -> dict[str, Any]:
        """Return which frames went where, for the model's folder."""
        return {
            "by": "time" if self.by_time else "trajectory",
            **{
                name: [
                    {
                        "file": PurePath(t.source.name).name,
                        "trajectory": t.index,
                        "frames": [t.span.start, t.span[-1] + 1, t.span.step],
                    }
                    for t in part
                ]
                for name, part in (("train", self.train), ("valid", self.valid), ("test", self.test))
            },
        }


def is_long_series(data: Dataset) -> bool:
    return len(data) < ENOUGH_TRAJECTORIES and min(data.lengths) > LONG_SERIES


def mark(trajectory: Trajectory) -> str:
    """Return a short hash of how a trajectory begins, to recognise it later."""
    return digest(trajectory.frames(0, 2))


def possible_marks(trajectory: Trajectory) -> set[str]:
    """Return the marks that a trajectory may have had, in its own precision or before it was widened."""
    frames = trajectory.frames(0, 2)
    with np.errstate(over="ignore"):
        return {digest(frames), digest(frames.astype(np.float32))}


def marks(data: Dataset) -> list[str]:
    """Return the mark of each trajectory. Large data is sampled."""
    most = min(4096, max(16, SAMPLE_CHECKED // frame_values(data.schema)))
    return [mark(trajectory) for trajectory in data[spread_over(len(data), most)]]


def split(data: Dataset, *, valid: Dataset | None = None, test: Dataset | None = None) -> Split:
    """Take the held-out parts that are not given out of `data`.

    Trajectories are drawn at random, since files are often sorted by a parameter. The draw ignores the
    run's seed, so that all models fitted to the same data are scored on the same part of it.
    """
    least = 1 if data.schema.steady else 2
    for part in filter(None, (data, valid, test)):
        if short := [trajectory for trajectory in part if len(trajectory) < least]:
            raise DataError(
                f"{short[0]} has only one frame, so it shows no step to learn or score. Give two or more "
                "frames, check the time axis with `litepde inspect`, pass --files frames if each file is a frame "
                "of one run, or pass --inputs and --targets if this is a steady problem."
            )
    given = {"valid": valid, "test": test}
    parts = {name: part or data.holding(t for t in data if t.split == name) for name, part in given.items()}
    data = data.holding(t for t in data if t.split not in parts)
    wanted = [name for name, part in parts.items() if not part]
    long_enough = bool(data) and min(data.lengths) >= 2 * (len(wanted) + 1)
    by_time = long_enough and (len(data) <= len(wanted) or is_long_series(data))
    if by_time:
        sizes = [max(2, round(HELD_OUT_FRAMES * length)) for length in data.lengths]
        for name in reversed(wanted):
            parts[name] = data.holding(t.cut(slice(-n, None)) for t, n in zip(data, sizes, strict=True))
            data = data.holding(t.cut(slice(-n)) for t, n in zip(data, sizes, strict=True))
    elif len(data) > len(wanted):
        size = max(1, round(HELD_OUT_TRAJECTORIES * len(data)))
        order = np.random.default_rng(0).permutation(len(data)).tolist()
        for name in reversed(wanted):
            parts[name], order = data[sorted(order[:size])], order[size:]
        data = data[sorted(order)]
    else:
        needed = "3 samples" if data.schema.steady else "3 trajectories, or 6 frames in each"
        raise DataError(
            f"There is too little data to set some aside for validation and testing: that takes at least "
            f"{needed}. Give more data, or name the held-out data with --valid and --test."
        )
    return Split(data, parts["valid"], parts["test"], tuple(wanted) if by_time else ())
