"""From the named arrays of any format to a dataset, and from several of those to one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from litepde.data.clues import is_times
from litepde.data.dataset import Dataset, Trajectory
from litepde.data.grids import extent, make_axis, same_points, stated_boundaries
from litepde.data.layout import Expectation, Layout, UnclearAxesError, lay_out
from litepde.data.naming import same_units
from litepde.data.options import Choice
from litepde.data.readings import as_reading
from litepde.data.rearranging import lacking, rearranged
from litepde.data.roles import cast
from litepde.data.schema import Boundary, Clock, Schema, labels
from litepde.data.sources import ROLES, ArraySource
from litepde.data.splicing import splice
from litepde.data.stored import Contents, Stored
from litepde.errors import DataError

Stated = dict[str, tuple[Boundary, Boundary]]
"""The boundaries that metadata gives, by axis."""


def assemble(
    contents: Contents, choice: Choice, axes: Sequence[str] | None, expected: Expectation | None = None
) -> tuple[Dataset, Stated]:
    """Return one file's trajectories, unchecked, with no time step and no boundaries yet."""
    if contents.stacked and axes is not None and "time" not in as_reading(axes):
        axes = ("time", *axes)
    layout = _with_rows(contents, lay_out(contents, choice, axes, expected))
    casting = cast(contents, layout, choice)
    variables = {role: tuple(channel.variable for channel in casting.channels[role]) for role in ROLES}
    if not variables["fields"] and not (expected and choice.steady):
        raise DataError(
            f"{contents.name} has no field left to predict: one needs a time axis and the whole grid. Name the "
            "fields with --fields, or for a steady problem pass --inputs and --targets."
        )
    grid = tuple(
        make_axis(contents.name, dim, layout.sizes[dim], layout.coordinates.get(dim), named=dim not in layout.made_up)
        for dim in layout.grid
    )
    clock, times = (None, None) if choice.steady else _time_axis(contents, layout)
    # A steady problem's inputs may come without targets, so `fields` may be empty for now.
    schema = Schema.model_construct(
        axes=grid,
        clock=clock,
        named=casting.named,
        stored_axes=layout.line,
        stored_names=casting.stored_names,
        **variables,  # pyright: ignore[reportArgumentType]
    )
    source = ArraySource(contents.name, layout, casting.channels, times)
    span = range(layout.count("time"))
    count = layout.count("trajectory")
    parts = contents.split if isinstance(contents.split, tuple) else (contents.split,) * count
    trajectories = tuple(Trajectory(source, index, span, parts[index]) for index in range(count))
    stated = {
        axis.name: sides
        for axis in grid
        if (sides := contents.boundaries.get(axis.name) or stated_boundaries(axis, layout.coordinates.get(axis.name)))
    }
    notes = (*contents.notes, *filter(None, [layout.note]), *casting.notes)
    return Dataset(schema, trajectories, notes), stated


def _with_rows(contents: Contents, layout: Layout) -> Layout:
    """Add the parameters that a table gives, in place of any that the file has under those names."""
    arrays, dims = dict(layout.arrays), tuple(layout.dims("trajectory"))
    for name, values in contents.rows.items():
        if len(values) not in (1, count := layout.count("trajectory")):
            raise DataError(
                f"The table has {len(values)} rows for {contents.name}, which holds {count} "
                f"trajector{'y' if count == 1 else 'ies'}. Give one row for the file, or one for each trajectory."
            )
        if name in arrays and set(arrays[name].dims or ()) & set(layout.grid):
            raise DataError(f"{name} is both a column of the table and a field of {contents.name}. Rename the column.")
        own = dims if len(values) > 1 else ()
        arrays[name] = Stored.of(values.reshape([layout.sizes[dim] for dim in own]), dims=own)
    return replace(layout, arrays=arrays) if contents.rows else layout


def _time_axis(contents: Contents, layout: Layout) -> tuple[Clock, np.ndarray | None]:
    """Return the clock, and the times as one row or one for each trajectory."""
    name = next(iter(layout.dims("time")), "time")
    stored = layout.coordinates.get(name)
    if not layout.dims("time"):
        # A frame taken out of a series keeps its time as a scalar.
        instants = {n: a for n, a in contents.arrays.items() if a.size == 1 and n != "T" and is_times(n, a)}
        name, stored = min(instants.items(), key=lambda item: item[0] != "time", default=(name, None))
    if stored is None or stored.dtype.kind not in "iufMmO":
        return Clock(name=name), None
    times, frames = stored.values(), layout.count("time")
    time_first = stored.dims[0] == name if stored.dims else times.shape[-1:] != (frames,)
    times = (times.T if time_first else times).reshape(-1, frames)
    if times.dtype == object and not hasattr(times.flat[0], "month"):
        return Clock(name=name), None
    if times.dtype.kind in "iuf" and frames > 1 and not times.any():
        return Clock(name=name), None
    units = "days" if times.dtype.kind in "MmO" else stored.units and stored.units.partition(" since ")[0]
    return Clock(name=name, units=units), times


def join_files(files: Sequence[Contents], read: Callable[[Contents], Dataset], choice: Choice) -> Dataset:
    """Return what `read` makes of each file as one dataset, with pieces of a run joined in time."""
    try:
        dataset = join([read(contents) for contents in files])
    except UnclearAxesError as error:
        if len(files) < 2 or choice.files or files[0].single or files[0].stacked or _is_timed(files[0]):
            raise
        raise DataError(f"{error}\nIf each file is one frame, pass --files frames instead.") from error
    return dataset if any(contents.whole for contents in files) else splice(dataset, choice.files)


def _is_timed(contents: Contents) -> bool:
    return any(array.size > 1 and is_times(name, array) for name, array in contents.arrays.items())


def join(parts: Sequence[Dataset]) -> Dataset:
    """Return datasets as one, with the first one's order of axes and variables."""
    first = parts[0]
    if len(parts) == 1:
        return first
    wanted = {role: max((getattr(part.schema, role) for part in parts), key=len) for role in ROLES}
    partial = {name for part in parts for name in lacking(part.schema.parameters, wanted["parameters"])}
    wanted["parameters"] = tuple(v for v in wanted["parameters"] if v.name not in partial)
    notes = [f"Left out {', '.join(sorted(partial))}: not in every file."] if partial else []
    trajectories: list[Trajectory] = []
    for part in parts:
        for role in ROLES:
            if missing := lacking(getattr(part.schema, role), wanted[role]):
                raise DataError(
                    f"{part.name} lacks {', '.join(missing)}, which other files have as {role}. It has: "
                    f"{', '.join(labels(getattr(part.schema, role))) or 'none'}. Name what they share with --{role}."
                )
        if len(part.schema.axes) == len(first.schema.axes):
            part = rearranged(part, axes=first.schema.axes, **wanted)
        _check_alike(first, part)
        trajectories += part.trajectories
    # What the first file's notes say of its shape would be said again, with other numbers, for each.
    notes += [note for part in parts[1:] for note in part.notes if not note.startswith("Read ")]
    schema = first.schema.model_copy(update=wanted)
    return Dataset(schema, tuple(trajectories), tuple(dict.fromkeys((*first.notes, *notes))))


def _check_alike(first: Dataset, other: Dataset) -> None:
    if other.schema.grid != first.schema.grid:
        raise DataError(
            f"{other.name} has a grid of {other.schema.grid}, but {first.name} has {first.schema.grid}. One "
            "dataset has one grid: fit on one resolution, and give the other to evaluate."
        )
    for ours, theirs in zip(first.schema.axes, other.schema.axes, strict=True):
        if ours.located and theirs.located and not (same_points(ours, theirs) and same_units(ours.units, theirs.units)):
            raise DataError(
                f"The points of {ours.name} differ: {extent(ours)} in {first.name}, and {extent(theirs)} in "
                f"{other.name}. One dataset has one grid, so resample them to the same points."
            )
    units = [data.schema.clock and data.schema.clock.units for data in (first, other)]
    if not same_units(*units):
        raise DataError(f"Time is in {units[0]} in {first.name} but in {units[1]} in {other.name}. Convert one.")


def settle_constants(dataset: Dataset, keep: Sequence[str]) -> Dataset:
    """Turn the parameters that never differ into constants, except those named in `keep`."""
    schema = dataset.schema
    kept = {name.casefold() for name in keep}
    if all(variable.name.casefold() in kept for variable in schema.parameters):
        return dataset
    table = np.array([trajectory.parameters() for trajectory in dataset])
    same = [np.allclose(column, column[0], rtol=1e-7, atol=0, equal_nan=True) for column in table.T]
    varying = {
        v.name for v, fixed in zip(schema.parameters, same, strict=True) if not fixed or v.name.casefold() in kept
    }
    constants: Mapping[str, float] = {
        variable.label: float(value)
        for variable, value in zip(schema.parameters, table[0], strict=True)
        if variable.name not in varying and np.isfinite(value)
    }
    dataset = rearranged(dataset, parameters=tuple(v for v in schema.parameters if v.name in varying))
    return replace(dataset, schema=dataset.schema.model_copy(update={"constants": constants}))
