"""Finding the constraints that the data keeps."""

from collections.abc import Sequence

import numpy as np

from litepde.data.blocks import sample
from litepde.data.dataset import Dataset
from litepde.data.schema import labels
from litepde.data.splits import marks
from litepde.data.statistics import Scale, scales_of
from litepde.plan import Constraints, Edge

FEWEST_TRAJECTORIES = 8
"""One symmetric run conserves things by accident."""
SAMPLE_VALUES = 2**24
STILL, MOVING = 1e-5, 1e-2
"""The shares of a field's change per step below which something stands still, and above which it surely does not."""
SIDES = (("first", 0, 1), ("last", -1, -2))


def find_constraints(parts: Sequence[Dataset], all_scales: dict[str, Scale]) -> tuple[Constraints, int]:
    """Return what holds throughout these parts of a dataset, and on how many differing trajectories."""
    schema, count = parts[0].schema, len({mark for part in parts for mark in marks(part)})
    if schema.steady or count < FEWEST_TRAJECTORIES:
        return Constraints(), count
    scales, weights, fields = scales_of(all_scales, schema.fields), schema.weights().ravel(), labels(schema.fields)
    closed = [number for number, axis in enumerate(schema.axes) if not axis.periodic and axis.size > 2]
    lines = [(axis, index) for axis in closed for _, *indices in SIDES for index in indices]
    drift, low, spacing = np.zeros(len(fields)), np.array([scale.low for scale in scales]), 0.0
    motion = {line: np.zeros(len(fields)) for line in lines}
    for piece in (piece for part in parts for piece in sample(part, SAMPLE_VALUES, overlap=1) if len(piece) > 1):
        frames = piece.frames()
        changes, spacing = np.diff(frames, axis=0), max(spacing, float(np.finfo(frames.dtype).eps))
        changes[np.isnan(changes)] = 0
        drift = np.maximum(drift, np.abs(changes.reshape(*changes.shape[:2], -1) @ weights).max(0))
        low = np.fmin(low, np.fmin.reduce(frames.reshape(*frames.shape[:2], -1), (0, 2)))
        for axis, index in lines:
            line = np.abs(changes.take(index, 2 + axis)).reshape(*changes.shape[:2], -1)
            motion[axis, index] = np.maximum(motion[axis, index], line.max((0, 2)))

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
