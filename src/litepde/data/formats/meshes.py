"""VTK files and series, and OpenFOAM cases, sampled on a grid one frame at a time."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from litepde.data.formats import Grid, cause, unreadable
from litepde.data.formats.handles import Handle
from litepde.data.formats.probes import AXES, Points, choose_points, probe_for
from litepde.data.formats.series import Frame, frames_of, stored_time
from litepde.data.stored import Contents, Key, Stored
from litepde.errors import DataError, LitePDEError

_BOOKKEEPING = re.compile(r"vtk.*|(cell|point|patch|proc|processor|global\w*|block)_?ids?", re.IGNORECASE)
_HIDDEN = {True: 32, False: 2}
"""The bit of `vtkGhostType` that blanks a cell, and a point."""
ROUND_OFF = 1e-6
"""A component out of the grid's plane is dropped if it stays below this share of the vector's peak."""


def read(path: Path, grid: Grid | None) -> list[Contents]:
    if not (frames := frames_of(path)):
        raise DataError(f"{path} has no frames. Run the simulation, or list its files in it.")
    # The first and last frames decide on the fields, since a start often has fewer, or is at rest.
    ends = [_loaded(frame) for frame in frames[:: max(1, len(frames) - 1)]]
    first, last = _fields(ends[0]), _fields(ends[-1])
    fields = {name: in_cells for name, in_cells in first.items() if last.get(name) == in_cells}
    if not fields:
        raise DataError(f"{path} has a mesh but no field that is in all its frames. Write the solution with it.")
    points = choose_points(str(path), ends[0], grid, in_cells=any(fields.values()))
    samples = [_sample(str(path), mesh, fields, points) for mesh in ends]
    size = sum(values.nbytes for values in samples[0].values())
    handles = [Handle(partial(_read_frame, frame, fields, points), resident=size, closes=True) for frame in frames]

    arrays = {axis: Stored.of(line, dims=(axis,)) for axis, line in points.items()}
    times = [stored_time(ends[0]) if frame.time is None else frame.time for frame in frames]
    if None not in times:
        arrays["time"] = Stored.of(np.array(times), dims=("time",))
    for name in fields:
        arrays |= _variables(name, np.stack([sample[name] for sample in samples]), handles, tuple(points))
    partly = sorted((first | last).keys() - fields.keys())
    notes = (f"Left out {', '.join(partly)}: not in every frame.",) if partly else ()
    return [Contents(str(path), arrays, grid=tuple(points), notes=notes)]


def _loaded(frame: Frame) -> Any:
    try:
        return frame.load()
    except (LitePDEError, MemoryError):
        raise
    except Exception as error:
        raise unreadable(frame.name, error) from cause(frame.name, error)


def _fields(mesh: Any) -> dict[str, bool]:
    """Return whether each field is in the cells. One that is also on the points was interpolated to them."""
    return {
        name: in_cells
        for in_cells, data in ((False, mesh.point_data), (True, mesh.cell_data))
        for name, values in data.items()
        if values.dtype.kind in "biuf" and not _BOOKKEEPING.fullmatch(name) and name not in (*AXES, "time")
    }


def _read_frame(frame: Frame, fields: Mapping[str, bool], points: Points) -> dict[str, np.ndarray]:
    return _sample(frame.name, _loaded(frame), fields, points)


def _sample(source: str, mesh: Any, fields: Mapping[str, bool], points: Points) -> dict[str, np.ndarray]:
    probe, sampled = probe_for(mesh, points), {}
    for name, in_cells in fields.items():
        data = mesh.cell_data if in_cells else mesh.point_data
        if name not in data:
            raise DataError(f"{source} lacks {name}, which other frames have. Leave the frame out with --frames.")
        values = np.asarray(data[name]).reshape(len(data[name]), -1)
        blank = (np.asarray(data.get("vtkGhostType", 0)) & _HIDDEN[in_cells] != 0) | (
            np.asarray(data.get("vtkValidPointMask", 1)) == 0
        )
        values = np.where(blank[:, None], np.nan, values) if blank.any() else values
        sampled[name] = probe.sample(values, in_cells=in_cells)
    return sampled


def _variables(name: str, ends: np.ndarray, handles: Sequence[Handle], grid: tuple[str, ...]) -> dict[str, Stored]:
    """Return a field as a scalar, as a vector along the grid's axes, or as numbered components."""
    count = ends.shape[-1]

    def stored(which: Any, **details: Any) -> Stored:
        shape = ends[0][..., which].shape

        def read(key: Key) -> np.ndarray:
            chosen = handles[key[0]]
            if isinstance(chosen, Handle):
                return chosen.arrays()[name][..., which][key[1:]]
            return np.stack([handle.arrays()[name][..., which][key[1:]] for handle in chosen])

        dims = ("time", *grid, f"component_{shape[-1]}")[: len(shape) + 1]
        return Stored((len(handles), *shape), dtype, read, dims=dims, **details)

    dtype = ends.dtype
    if count == 1:
        return {name: stored(0)}
    if count == 2 == len(grid):
        return {name: stored([sorted(grid).index(axis) for axis in grid], components=grid)}
    if count != 3:
        return {name: stored(slice(None))}
    along = [AXES.index(axis) for axis in grid]
    peaks = np.fmax.reduce(np.abs(ends).reshape(-1, 3))
    across = [axis for axis in range(3) if axis not in along and peaks[axis] > ROUND_OFF * peaks.max()]
    return {name: stored(along, components=grid)} | {f"{name}_{AXES[axis]}": stored(axis) for axis in across}
