"""Inferring each axis's boundaries from a sample of the fields.

An axis is periodic if, in every field, values and slopes change across the wrap about as much as they do
next to it. Only frames with something going on at the edges have a say, and no one frame can outweigh the
others, so a passing shock or a discontinuous start does not decide.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from litepde.data.checking import obstacles
from litepde.data.dataset import Dataset
from litepde.data.naming import canonical
from litepde.data.options import find
from litepde.data.sampling import sample
from litepde.data.schema import Axis, Boundary
from litepde.errors import OptionError, choices

_DEPTH = 5
"""How many points are looked at on each side."""
_QUIET = 1e-4
"""Changes below this share of a field's spread count as none."""
_JUMP = 0.64
"""The limit of wrap / (wrap + beside): 0.5 is seamless, and this is a change 1.8 times that beside it."""

Verdict = Literal["smooth", "broken", "silent"]


def infer_boundaries(
    dataset: Dataset, *, stated: Mapping[str, tuple[Boundary, Boundary]], periodic: Sequence[str] | None
) -> Dataset:
    """Set the boundaries: from `periodic` if the user gave it, then from what is `stated`, then the values."""
    axes, notes = list(dataset.schema.axes), []
    chosen = None if periodic is None else {_axis_named(name, axes) for name in periodic}
    edges = _sample_edges(dataset)
    for position, axis in enumerate(axes):
        fields, known = edges[position], stated.get(axis.name)
        wraps = None if known is None else known[0] == "periodic"
        if chosen is not None:
            wraps = axis.name in chosen
        repeated = _repeats_end(fields)
        if wraps is None:
            held = any(_held(field, 0) and _held(field, -1) and _active(field).any() for field in fields)
            verdicts = {_verdict(field, repeated) for field in fields} if axis.size >= 8 else set()
            wraps = axis.even and not held and "smooth" in verdicts and "broken" not in verdicts
            if axis.even and not held and verdicts <= {"silent"}:
                notes.append(
                    f"The values do not tell whether {axis.name} is periodic, so it is taken not to be. If it "
                    "is, name it in --periodic."
                )
        if wraps:
            sides = ("periodic", "periodic")
        elif known and known[0] != "periodic":
            sides = known
        else:
            sides = tuple("wall" if _is_wall(fields, side) else "open" for side in (0, -1))
        axes[position] = axis.model_copy(update={"boundaries": sides, "repeats_end": bool(wraps and repeated)})
    schema = dataset.schema.model_copy(update={"axes": tuple(axes)})
    return replace(dataset, schema=schema, notes=(*dataset.notes, *notes))


def _axis_named(name: str, axes: Sequence[Axis]) -> str:
    names = [axis.name for axis in axes]
    found = find(name, names) or next((own for own in names if canonical(own) == canonical(name)), None)
    if found is None:
        raise OptionError(f"--periodic names {name!r}, which is not a grid axis. {choices(name, [*names, 'none'])}")
    return found


def _sample_edges(dataset: Dataset) -> list[list[np.ndarray]]:
    """Return for each axis and each field that varies an array (frame, point, line), in units of its spread.

    The points are the first few and the last few along the axis, and the lines are all else, flattened.
    """
    grid = dataset.schema.grid
    strips: list[list[np.ndarray]] = [[] for _ in grid]
    lows, highs = [], []
    for trajectory, frames in sample(dataset, most_frames=100):
        # A start is written by hand, and often ignores the boundaries, as quadrants that jump at the wrap do.
        frames = frames[1:] if len(frames) > 3 else frames
        values = np.concatenate([trajectory.frames(frame, frame + 1) for frame in frames])
        outside = np.isfinite(values)
        if (inside := obstacles(dataset.schema, trajectory.source, trajectory.index)) is not None:
            outside &= ~inside
        values = np.where(outside, values, np.nan)
        lows.append(np.fmin.reduce(values, axis=(0, *range(2, values.ndim))))
        highs.append(np.fmax.reduce(values, axis=(0, *range(2, values.ndim))))
        for axis, size in enumerate(grid):
            strip = np.moveaxis(values.take(np.r_[:_DEPTH, -_DEPTH:0] % size, axis + 2), axis + 2, 2)
            strips[axis].append(strip.reshape(*strip.shape[:3], -1))
    low = np.fmin.reduce(lows).astype(float)
    spread = np.fmax.reduce(highs) - low
    return [
        [(joined[:, field] - low[field]) / spread[field] for field in np.flatnonzero(spread > 0)]
        for joined in map(np.concatenate, strips)
    ]


def _mean(values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """Return the mean size of the values that are not missing, or NaN if all are."""
    count = np.isfinite(values).sum(axis)
    return np.nansum(np.abs(values), axis) / np.where(count, count, np.nan)


def _round_the_wrap(field: np.ndarray, repeated: bool) -> np.ndarray:
    """Return eight points in a row, with the wrap in the middle."""
    return np.concatenate([field[:, -5:-1] if repeated else field[:, -4:], field[:, :4]], axis=1)


def _active(field: np.ndarray) -> np.ndarray:
    """Tell for each frame whether the field varies along the axis near its ends."""
    return _mean(np.diff(_round_the_wrap(field, repeated=False), axis=1), (1, 2)) > _QUIET / 10


def _held(field: np.ndarray, side: int) -> bool:
    edge = field[:, side]
    change = np.fmax.reduce(np.fmax.reduce(edge) - np.fmin.reduce(edge))
    return len(field) > 1 and bool(change <= _QUIET)


def _is_wall(fields: list[np.ndarray], side: int) -> bool:
    """An edge is a wall if no field changes there, or if one is held there while it changes just inside."""
    held = [field for field in fields if _held(field, side)]
    return bool(held) and (len(held) == len(fields) or not all(_held(f, 1 if side == 0 else -2) for f in held))


def _repeats_end(fields: list[np.ndarray]) -> bool:
    active = [field[frames] for field in fields if (frames := _active(field)).any()]
    for field in active:
        slope = _mean(field[:, 1] - field[:, 0], (0, 1)) + _mean(field[:, -1] - field[:, -2], (0, 1))
        if not _mean(field[:, -1] - field[:, 0], (0, 1)) <= 0.005 * slope:
            return False
    # Cell centres of a mirror-symmetric field have equal ends too. Dropping one would leave a kink.
    mirrored = all(_mean(field[:, -2] - field[:, 1], (0, 1)) <= _QUIET / 10 for field in active)
    kinks = [
        sum(_mean(np.diff(_round_the_wrap(field, repeated), 3, axis=1), (0, 1, 2)) for field in active)
        for repeated in (False, True)
    ]
    return bool(active) and (not mirrored or bool(kinks[1] < kinks[0]))


def _verdict(field: np.ndarray, repeated: bool) -> Verdict:
    row = _round_the_wrap(field, repeated)[_active(field)]
    # Only lines that are whole on both sides compare like with like.
    row = np.where(np.isfinite(row).all(axis=1, keepdims=True), row, np.nan)
    row = row[np.isfinite(row).any(axis=(1, 2))]
    if not len(row):
        return "silent"
    steps, bends = (_mean(np.diff(row, order, axis=1), 2) for order in (1, 2))
    for across, beside in (
        (steps[:, 3], steps[:, [0, 1, 2, 4, 5, 6]].mean(axis=1)),
        (bends[:, 2:4].max(axis=1), bends[:, [0, 1, 4, 5]].mean(axis=1) + 0.1 * steps[:, [2, 4]].mean(axis=1)),
    ):
        if np.mean(across / (across + beside + 1e-7)) > _JUMP:
            return "broken"
    # In noise, points far apart differ no more than neighbours do, so a match across the wrap means nothing.
    far = _mean(row[:, 3::4] - row[:, ::4], (0, 1, 2))
    return "smooth" if steps[:, [0, 1, 2, 4, 5, 6]].mean() < 0.8 * far else "silent"
