"""Means, spreads and masks of the training data, in one numerically stable pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from litepde.data.blocks import batches, frame_values, sample, spread_over
from litepde.data.dataset import CHUNK_VALUES, Dataset, Trajectory
from litepde.data.schema import Record, Schema, Variable
from litepde.data.times import months_of
from litepde.errors import DataError, ModelError

SAMPLE_VALUES = 2**26
"""Larger data is measured on a sample of about this many numbers."""


class Scale(Record):
    """The statistics of one channel, in physical units."""

    mean: float
    spread: float
    """The standard deviation over cells, frames and trajectories."""
    change: float = 0.0
    """The root mean square of the change in one step."""
    low: float
    high: float
    masked: bool = False
    masked_with_inputs: bool = False
    """A steady problem's target that is missing wherever any input is."""
    constant: bool = False
    """A field with nothing to predict: it is carried through, and not scored."""
    logarithmic: bool = False
    """A parameter that spans decades. Its mean and spread are those of its logarithm."""


def scales_of(scales: dict[str, Scale], variables: Sequence[Variable]) -> list[Scale]:
    if missing := [variable.label for variable in variables if variable.label not in scales]:
        raise ModelError(f"The model has no statistics for {', '.join(missing)}. Fit it again.")
    return [scales[variable.label] for variable in variables]


@dataclass(frozen=True)
class Statistics:
    scales: dict[str, Scale]
    mean: Float[np.ndarray, "field *grid"]
    """Each cell's mean, the field's overall mean standing in where a cell was never seen."""
    seasons: Float[np.ndarray, "month field *grid"] | None = None
    """Each cell's mean by calendar month, for dated data that covers several."""
    holes: Bool[np.ndarray, "field *grid"] | None = None
    """From `common_mask`. It is on the data's own grid, even if the model was trained on a coarser one."""


class _Moments:
    """Weighted moments by channel, summed in float64 about a first estimate of the mean."""

    def __init__(self, channels: int) -> None:
        self.origin = np.full(channels, np.nan)
        self.weight, self.first, self.second = np.zeros((3, channels))
        self.low, self.high = np.full(channels, np.inf), np.full(channels, -np.inf)
        self.masked = np.zeros(channels, bool)

    def add(self, values: Float[np.ndarray, "item channel cell"], weights: np.ndarray) -> None:
        if not values.size:
            return
        self.low = np.fmin(self.low, np.fmin.reduce(values, (0, 2)))
        self.high = np.fmax(self.high, np.fmax.reduce(values, (0, 2)))
        fresh = np.isnan(self.origin) & np.isfinite(self.low)
        self.origin[fresh] = (self.low[fresh] + self.high[fresh]) / 2
        centred = values - self.origin[:, None]
        missing = np.isnan(centred)
        self.masked |= missing.any((0, 2))
        centred[missing] = 0
        self.weight += (len(values) - missing.sum(0)) @ weights
        self.first += centred.sum(0) @ weights
        self.second += np.einsum("icx,icx->cx", centred, centred) @ weights

    def mean_and_spread(self) -> tuple[np.ndarray, np.ndarray]:
        offset, square = (total / self.weight.clip(1e-300) for total in (self.first, self.second))
        return self.origin + offset, np.sqrt((square - offset**2).clip(0))

    def scales(self, variables: Sequence[Variable], source: str) -> dict[str, Scale]:
        if empty := [v.label for v, weight in zip(variables, self.weight, strict=True) if not weight]:
            raise DataError(f"{source}: {empty[0]} is missing everywhere. Leave it out with --fields.")
        mean, spread = self.mean_and_spread()
        return {
            v.label: Scale(mean=mean[i], spread=spread[i], low=self.low[i], high=self.high[i], masked=self.masked[i])
            for i, v in enumerate(variables)
        }


class _Maps:
    """Means by cell, overall and by calendar month."""

    def __init__(self) -> None:
        self.sums: dict[int, Any] = {}
        self.counts: dict[int, np.ndarray] = {}

    def add(self, frames: Float[np.ndarray, "frame field *grid"], months: np.ndarray) -> None:
        for month in np.unique(months).tolist():
            chosen = frames[months == month]
            self.sums[month] = self.sums.get(month, 0) + np.nansum(chosen, 0, np.float64)
            self.counts[month] = self.counts.get(month, 0) + (~np.isnan(chosen)).sum(0)

    def mean(self, months: Sequence[int], otherwise: np.ndarray) -> np.ndarray:
        total, count = (sum(by.get(month, 0) for month in months) for by in (self.sums, self.counts))
        return np.where(count, total / np.maximum(count, 1), otherwise)


def months_in(trajectory: Trajectory, schema: Schema) -> np.ndarray | None:
    """Return each frame's calendar month, counted from 0, if the data is dated."""
    times = trajectory.times() if schema.clock and schema.clock.calendar else None
    return None if times is None else months_of(times)


def _parameter_scales(data: Dataset) -> dict[str, Scale]:
    values = np.stack([trajectory.parameters() for trajectory in data]).astype(np.float64)
    scales = {}
    for variable, column in zip(data.schema.parameters, values.T, strict=True):
        low, high = column.min(), column.max()
        logarithmic = bool(low > 0 and high >= 30 * low)
        column = np.log(column) if logarithmic else column
        spread = column.std() if high > low else 0.0
        scales[variable.label] = Scale(mean=column.mean(), spread=spread, low=low, high=high, logarithmic=logarithmic)
    return scales


def measure(data: Dataset) -> Statistics:
    """Measure every channel, with cells weighted by their size and masked ones left out."""
    schema = data.schema
    weights = schema.weights().ravel()
    fields, changes = _Moments(len(schema.fields)), _Moments(len(schema.fields))
    static, forcing = _Moments(len(schema.static)), _Moments(len(schema.forcing))
    maps, spacing, with_inputs = _Maps(), 0.0, np.full(len(schema.fields), schema.steady)

    def add(moments: _Moments, values: np.ndarray, lead: int) -> None:
        if values.size:
            values = values.reshape(-1, values.shape[lead], int(np.prod(values.shape[lead + 1 :])))
            moments.add(values, weights if values.shape[2] > 1 else np.ones(1))

    chosen = sample(data, SAMPLE_VALUES, overlap=1)
    together = max(1, CHUNK_VALUES // (max(map(len, chosen)) * frame_values(schema)))
    starts = {(id(t.source), t.index, t.span.start) for t in data}
    for batch in batches(chosen, together, key=len):
        frames = np.stack([piece.frames() for piece in batch])
        add(changes, np.diff(frames, axis=1), 2)
        add(static, given := np.stack([piece.static() for piece in batch]), 1)
        add(forcing, np.stack([piece.forcing() for piece in batch]), 2)
        if with_inputs.any():
            with_inputs &= np.isnan(np.moveaxis(frames[:, 0], 1, -1)[np.isnan(given).any(1)]).all(0)
        # The first frame of a later piece was counted as the last of the piece before it.
        new = np.ones(frames.shape[:2], bool)
        new[:, 0] = [(id(p.source), p.index, p.span.start) in starts for p in batch]
        months = [months_in(piece, schema) for piece in batch]
        months = np.stack([np.zeros(len(batch[0]), int) if m is None else m for m in months])
        add(fields, frames[new], 1)
        maps.add(frames[new], months[new])
        spacing = max(spacing, float(np.finfo(frames.dtype).eps))

    scales = fields.scales(schema.fields, data.name)
    for i, ((label, scale), change) in enumerate(
        zip(scales.items(), np.hypot(*changes.mean_and_spread()), strict=True)
    ):
        change = 0.0 if schema.steady else float(change)
        constant = scale.spread <= 2 * spacing * abs(scale.mean) or not (schema.steady or change)
        follows = bool(with_inputs[i] and static.masked.any())
        scales[label] = scale.model_copy(update={"change": change, "constant": constant, "masked_with_inputs": follows})
    overall = np.reshape([scale.mean for scale in scales.values()], (-1, *[1] * len(schema.grid)))
    mean = maps.mean(range(12), overall)
    seasons = np.stack([maps.mean([month], mean) for month in range(12)]) if len(maps.sums) > 1 else None
    scales |= static.scales(schema.static, data.name) | forcing.scales(schema.forcing, data.name)
    return Statistics(scales | _parameter_scales(data), mean, seasons)


def common_mask(parts: Sequence[Dataset]) -> Bool[np.ndarray, "field *grid"] | None:
    """Return the missing cells, if there are some and all trajectories on the first part's grid share them.

    A declared obstacle is an input that may move, so it is never fixed.
    """
    schema = parts[0].schema
    holes = np.isnan(parts[0].trajectories[0].frames(0, 1)[0])
    if schema.mask or not holes.any():
        return None
    most = max(16, SAMPLE_VALUES // frame_values(schema))
    others = (t for part in parts if part.schema.grid == schema.grid for t in part[spread_over(len(part), most)])
    return holes if all(np.array_equal(np.isnan(t.frames(0, 1)[0]), holes) for t in others) else None
