"""Using less of a dataset: some of its frames, or a coarser grid. Both are lazy."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from litepde.data.dataset import Dataset, Source
from litepde.data.grids import index_axis, moved
from litepde.data.options import parse_frames
from litepde.data.schema import Axis, Schema, labels
from litepde.data.sources import Wrapped, wrap_sources
from litepde.data.times import measure_clock
from litepde.errors import DataError, OptionError


def select_frames(dataset: Dataset, frames: str | slice | None) -> Dataset:
    """Keep frames such as "10:60:2" of every trajectory, and measure the time step of what is kept."""
    chosen, clock = parse_frames(frames), dataset.schema.clock
    if clock is None:
        if frames is not None:
            raise OptionError("--frames selects in time, and a steady problem has none. Leave it out.")
        return dataset
    trajectories = dataset.trajectories
    if frames is not None:
        trajectories = tuple(filter(len, (trajectory.cut(chosen) for trajectory in dataset)))
        if not trajectories:
            raise DataError(
                f"--frames {frames} selects nothing: {dataset.name} has {max(dataset.lengths)} frames, counted from 0."
            )
    notes = dataset.notes
    if dropped := len(dataset) - len(trajectories):
        notes = (*notes, f"Left out {dropped} trajectories that end before the frames asked for.")
    if (stride := chosen.step or 1) > 1:
        step, months = (value and value * stride for value in (clock.step, clock.months))
        clock = clock.model_copy(update={"step": step, "months": months, "stride": clock.stride * stride})
    schema = dataset.schema.model_copy(update={"clock": measure_clock(clock, trajectories)})
    return Dataset(schema, trajectories, notes)


def coarsen(dataset: Dataset, factor: int | Sequence[int]) -> Dataset:
    """Average blocks of about `factor` cells along each axis, or of one factor for each axis."""
    axes = dataset.schema.axes
    factors = np.atleast_1d(factor)
    if factors.dtype.kind not in "iu" or factors.shape not in ((1,), (len(axes),)) or (factors < 1).any():
        raise OptionError(
            f"--coarsen is a whole number from 1 up, or one for each of the {len(axes)} axes, but got {factor!r}."
        )
    factors = np.broadcast_to(factors, len(axes)).tolist()
    grid = [(axis.size - axis.repeats_end) // by + axis.repeats_end for axis, by in zip(axes, factors, strict=True)]
    return coarsen_to(dataset, tuple(grid))


def coarsen_to(dataset: Dataset, grid: Sequence[int]) -> Dataset:
    """Return averages over the cells of a coarser grid on the same domain, weighted by area.

    Averages leave masked cells out, and a coarse cell is masked if more than half of it was.
    """
    schema = dataset.schema
    if tuple(grid) == schema.grid:
        return dataset
    if len(grid) != len(schema.axes) or not all(
        2 + axis.repeats_end <= size <= axis.size for axis, size in zip(schema.axes, grid, strict=True)
    ):
        raise OptionError(
            f"A grid of {schema.grid} cannot be coarsened to {tuple(grid)}: each axis keeps from 2 points up to "
            "those that it has. Use a smaller --coarsen."
        )
    axes, matrices = zip(*map(_coarse_axis, schema.axes, grid), strict=True)
    trajectories = wrap_sources(dataset, lambda source: _Coarsened(source, schema, matrices))
    note = f"Averaged down from {' × '.join(map(str, schema.grid))} points."
    return replace(
        dataset,
        schema=schema.model_copy(update={"axes": axes}),
        trajectories=trajectories,
        notes=(*dataset.notes, note),
    )


def _coarse_axis(axis: Axis, size: int) -> tuple[Axis, np.ndarray | None]:
    """Return the new axis, and the (fine, coarse) matrix that averages onto it."""
    if size == axis.size:
        return axis, None
    fine, coarse = axis.size - axis.repeats_end, size - axis.repeats_end
    edges, cells = np.linspace(0, fine, coarse + 1), np.arange(axis.size)[:, None]
    overlap = (np.minimum(edges[1:], cells + 1) - np.maximum(edges[:-1], cells)).clip(0)
    matrix = overlap * axis.weights()[:, None]
    matrix = matrix[:, np.arange(size) % coarse] / matrix.sum(axis=0)[np.arange(size) % coarse]
    if not axis.located:
        return index_axis(axis, size), matrix
    points = np.interp((edges[1:] + edges[:-1] - 1) / 2, np.arange(axis.size), axis.coordinates)
    if axis.repeats_end:
        points = np.append(points, points[0] + axis.coordinates[-1] - axis.coordinates[0])
    return moved(axis, points), matrix


class _Coarsened(Wrapped):
    def __init__(self, source: Source, schema: Schema, matrices: Sequence[np.ndarray | None]) -> None:
        super().__init__(source)
        self._schema, self._matrices = schema, matrices

    def _sum(self, values: np.ndarray) -> np.ndarray:
        for axis, matrix in enumerate(self._matrices, start=-len(self._matrices)):
            if matrix is not None:
                values = np.moveaxis(np.tensordot(values, matrix, (axis, 0)), -1, axis)
        return values

    def _average(self, values: np.ndarray) -> np.ndarray:
        # Averaging departures keeps a uniform field exactly uniform, and small ripples on a large offset.
        base = np.fmin.reduce(values, axis=tuple(range(-len(self._matrices), 0)), keepdims=True)
        departures = values - base
        if (missing := np.isnan(departures)).any():
            share = self._sum(~missing)
            departures[missing] = 0
            average = self._sum(departures) / np.where(share > 0.5 - 1e-9, share, np.nan)
        else:
            average = self._sum(departures)
        return np.ascontiguousarray(average + base, dtype=values.dtype)

    def frames(self, index: int, time: slice) -> np.ndarray:
        return self._average(self.source.frames(index, time))

    def forcing(self, index: int, time: slice) -> np.ndarray:
        values = self.source.forcing(index, time)
        return self._average(values) if any(variable.gridded for variable in self._schema.forcing) else values

    def static(self, index: int) -> np.ndarray:
        values = self.source.static(index)
        average = self._average(values)
        if self._schema.mask is not None:
            mask = labels(self._schema.static).index(self._schema.mask)
            average[mask] = self._sum(values[mask] != 0) > 0.5 + 1e-9
        return average
