"""Dedalus's snapshot sets: `tasks` that are labelled by axis, and their `scales`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from litepde.data.stored import Contents, Stored, text
from litepde.errors import DataError


def recognises(file: Any, name: str) -> bool:
    return "tasks" in file and "scales/sim_time" in file


def read(name: str, file: Any, stored: Mapping[str, Stored]) -> list[Contents]:
    tasks = {key: file["tasks"][key] for key in file["tasks"] if f"tasks/{key}" in stored}
    for key, task in tasks.items():
        if (whole := task.attrs.get("global_shape")) is not None and tuple(whole) != task.shape[1:]:
            raise DataError(
                f"{name} holds one process's share of {key}. Give the set files, which end in _s1.h5 and so on. If "
                "there are none, make them with dedalus.tools.post."
            )
    spectral = [key for key, task in tasks.items() if not np.all(task.attrs.get("grid_space", True))]
    if len(spectral) == len(tasks):
        raise DataError(f"{name} holds no task on the grid, as in a checkpoint. Save tasks with layout='g'.")
    times = stored["scales/sim_time"].values()
    arrays = {"time": Stored.of(times, dims=("time",))}
    grids = {key: _grid(task) for key, task in tasks.items() if key not in spectral}
    shapes = [tuple(points.shape for points in grid.values()) for grid in grids.values()]
    usual = max(zip(grids.values(), shapes, strict=True), key=lambda pair: (len(pair[1]), shapes.count(pair[1])))[0]
    others = []
    for key, grid in grids.items():
        if any(dim not in usual or usual[dim].shape != points.shape for dim, points in grid.items()):
            others.append(key)
        else:
            arrays[key] = _task(stored[f"tasks/{key}"], tasks[key], tuple(usual))
    boundaries: Any = {}
    for dim, scale in usual.items():
        points = scale[()].ravel()
        arrays[dim] = Stored.of(points, dims=(dim,))
        # From version 3, which names scales by a hash, only a Fourier basis has even points.
        if "_hash_" in scale.name and np.allclose(np.diff(points), points[1] - points[0]):
            boundaries[dim] = ("periodic", "periodic")
    reasons = {"spectral coefficients, not values on the grid": spectral, "saved at another scale": others}
    notes = tuple(f"Left out {', '.join(keys)}: {reason}." for reason, keys in reasons.items() if keys)
    # A run that was stopped leaves a set with no writes.
    contents = Contents(name, arrays, grid=tuple(usual), boundaries=boundaries, notes=notes, source="Dedalus")
    return [contents] if len(times) else []


def _grid(task: Any) -> dict[str, Any]:
    """Return the coordinates of each axis that a task varies along."""
    axes = list(zip(task.dims, task.shape, strict=True))[1:]
    return {text(dim.label): dim[0] for dim, size in axes if dim.label and len(dim) and size > 1}


def _task(array: Stored, task: Any, grid: tuple[str, ...]) -> Stored:
    """Name a task's axes. Those of a vector's or tensor's components have no label."""
    labels = [text(dim.label) for dim in task.dims][1:]
    dims = [label if label in grid else f"component_{at}" for at, label in enumerate(labels)]
    sizes = [size for label, size in zip(labels, array.shape[1:], strict=True) if not label]
    array = replace(array, dims=("time", *dims), components=grid if set(sizes) == {len(grid)} else ())
    for at in reversed(range(len(labels))):
        if labels[at] and labels[at] not in grid:
            array = array.part(at + 1, 0)
    return array
