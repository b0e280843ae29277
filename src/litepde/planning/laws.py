"""Finding the constraints that the data keeps."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from litepde.data.blocks import sample
from litepde.data.dataset import Dataset
from litepde.data.schema import Schema, labels
from litepde.data.splits import marks
from litepde.data.statistics import Scale, scales_of
from litepde.plan import Constraints, Edge

FEWEST_TRAJECTORIES = 8
"""One symmetric run conserves things by accident."""
SAMPLE_VALUES = 2**24
STILL, MOVING = 1e-5, 1e-2
"""The shares of a field's change per step below which something stands still, and above which it surely does not."""
SIDES: tuple[tuple[Literal["first", "last"], int, int], ...] = (("first", 0, 1), ("last", -1, -2))


class _Extremes(NamedTuple):
    """For each field, over all the steps that were read.

    Attributes:
        drift: The largest change of its mean.
        low: Its least value.
        motion: Its largest change on a line of cells, by axis and index.
        spacing: That of the stored numbers, near one.
    """

    drift: np.ndarray
    low: np.ndarray
    motion: dict[tuple[int, int], np.ndarray]
    spacing: float


def _closed(schema: Schema) -> list[int]:
    return [number for number, axis in enumerate(schema.axes) if not axis.periodic and axis.size > 2]


def _extremes(parts: Sequence[Dataset], scales: Sequence[Scale]) -> _Extremes:
    weights = parts[0].schema.weights().ravel()
    lines = [(axis, index) for axis in _closed(parts[0].schema) for _, *indices in SIDES for index in indices]
    drift, low, spacing = np.zeros(len(scales)), np.array([scale.low for scale in scales]), 0.0
    motion = {line: np.zeros(len(scales)) for line in lines}
    for piece in (piece for part in parts for piece in sample(part, SAMPLE_VALUES, overlap=1) if len(piece) > 1):
        frames = piece.frames()
        changes, spacing = np.diff(frames, axis=0), max(spacing, float(np.finfo(frames.dtype).eps))
        changes[np.isnan(changes)] = 0
        drift = np.maximum(drift, np.abs(changes.reshape(*changes.shape[:2], -1) @ weights).max(0))
        low = np.fmin(low, np.fmin.reduce(frames.reshape(*frames.shape[:2], -1), (0, 2)))
        for axis, index in lines:
            line = np.abs(changes.take(index, 2 + axis)).reshape(*changes.shape[:2], -1)
            motion[axis, index] = np.maximum(motion[axis, index], line.max((0, 2)))
    return _Extremes(drift, low, motion, spacing)


def broken(declared: Constraints, data: Dataset, all_scales: dict[str, Scale]) -> list[str]:
    """Say which of these constraints the data plainly does not keep."""
    if not declared or data.schema.steady:
        return []
    scales, faults = scales_of(all_scales, data.schema.fields), []
    drift, low, motion, _ = _extremes([data], scales)
    for i, (field, scale) in enumerate(zip(labels(data.schema.fields), scales, strict=True)):
        edges = [(edge.axis, 0 if edge.side == "first" else -1) for edge in declared.fixed if edge.field == field]
        if field in declared.conserved and drift[i] > MOVING * scale.change:
            faults.append(f"conserves the mean of {field}")
        if field in declared.positive and low[i] < -MOVING * scale.change:
            faults.append(f"keeps {field} positive")
        if any(motion[edge][i] > MOVING * scale.change for edge in edges if edge in motion):
            faults.append(f"fixes an edge of {field}")
    return [f"The plan {fault}, and this data does not. See model.constraints." for fault in faults]


def find_constraints(parts: Sequence[Dataset], all_scales: dict[str, Scale]) -> tuple[Constraints, int]:
    """Return what holds throughout these parts of a dataset, and on how many differing trajectories."""
    schema, count = parts[0].schema, len({mark for part in parts for mark in marks(part)})
    if schema.steady or count < FEWEST_TRAJECTORIES:
        return Constraints(), count
    scales, fields, closed = scales_of(all_scales, schema.fields), labels(schema.fields), _closed(schema)
    drift, low, motion, spacing = _extremes(parts, scales)
    conserved, positive, fixed = [], [], []
    for i, (field, scale) in enumerate(zip(fields, scales, strict=True)):
        if scale.constant:
            continue
        rounding = spacing * max(scale.high, -scale.low)
        still = min(STILL * scale.change + rounding, 0.1 * MOVING * scale.change)
        # An edge that nothing has yet reached is neither fixed nor known to let nothing out.
        reached = {
            (axis, side): motion[axis, near][i] > MOVING * scale.change for axis in closed for side, _, near in SIDES
        }
        if drift[i] <= still and all(reached.values()):
            conserved.append(field)
        if 0 <= low[i] < 3 * scale.spread:
            positive.append(field)
        fixed += [
            Edge(field=field, axis=axis, side=side)
            for axis in closed
            for side, edge, _ in SIDES
            if motion[axis, edge][i] <= still and reached[axis, side]
        ]
    return Constraints(conserved=tuple(conserved), positive=tuple(positive), fixed=tuple(fixed)), count
