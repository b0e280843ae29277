"""Predictions and datasets as xarray objects, with names, units, coordinates and times."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray
from jaxtyping import Float

from litepde.data.dataset import Dataset
from litepde.data.formats.memory import is_xarray, read_object
from litepde.data.layout import Layout, lay_out
from litepde.data.options import Choice
from litepde.data.roles import channels_of
from litepde.data.schema import Variable
from litepde.data.sources import ROLES
from litepde.data.times import continue_times


def by_name(values: np.ndarray, variables: tuple[Variable, ...], *, axis: int) -> dict[str, np.ndarray]:
    """Split the channels along `axis` into an array for each variable, complex where it is."""
    arrays: dict[str, np.ndarray] = {}
    for variable, channel in zip(variables, np.moveaxis(values, axis, 0), strict=True):
        arrays[variable.name] = arrays[variable.name] + 1j * channel if variable.part == "imag" else channel
    return arrays


def attributes_of(variables: Sequence[Variable], name: str) -> dict[str, str]:
    units = next(variable.units for variable in variables if variable.name == name)
    return {"units": units} if units else {}


def future_times(data: Dataset, last_given: Sequence[int], steps: int) -> np.ndarray | None:
    """Return (trajectory, time) for the frames after the given ones, if the time step is known."""
    clock, rows = data.schema.clock, []
    if clock is None or clock.step is None:
        return None
    for trajectory, last in zip(data, last_given, strict=True):
        times = trajectory.times()
        past = np.arange(len(trajectory)) * clock.step if times is None else times
        rows.append(continue_times(past[: range(len(past))[last] + 1], clock, steps))
    return np.array(rows)


@dataclass(frozen=True)
class Frame:
    """All that goes round the gridded values of a dataset, or of a prediction from it."""

    data: Dataset
    times: np.ndarray | None
    """(trajectory, time)."""

    @property
    def outer(self) -> tuple[str, ...]:
        """The dimension of trajectories, which a lone one that came without it does not get."""
        if len(self.data) == 1 and "trajectory" not in self.data.schema.stored_axes:
            return ()
        return ("sample" if self.data.schema.steady else "trajectory",)

    @property
    def time(self) -> tuple[str, ...]:
        return () if self.data.schema.steady else ("time",)

    @property
    def grid(self) -> tuple[str, ...]:
        """The axes' names, changed where a variable has the same, as `x` and `y` of steady pairs do."""
        taken = {variable.name for role in ROLES for variable in getattr(self.data.schema, role)}
        return tuple(f"{axis.name}_axis" if axis.name in taken else axis.name for axis in self.data.schema.axes)

    def trimmed(self, values: np.ndarray, *, timed: bool) -> np.ndarray:
        """Drop from (trajectory, [time,] ...) the axes that have no dimension."""
        values = values[:, 0] if timed and not self.time else values
        return values if self.outer else values[0]

    def skeleton(self) -> xarray.Dataset:
        """Return the coordinates, parameters and constants."""
        schema = self.data.schema
        coordinates: dict[str, Any] = {}
        for name, axis in zip(self.grid, schema.axes, strict=True):
            if axis.located:
                attributes = {"units": axis.units} if axis.units else {}
                coordinates[name] = (
                    name,
                    np.array(axis.coordinates),
                    attributes | {"boundaries": " ".join(axis.boundaries)},
                )
        if self.times is not None and schema.clock:
            stated = {"units": schema.clock.units} if schema.clock.units and self.times.dtype.kind in "iuf" else {}
            if (self.times == self.times[0]).all():
                coordinates["time"] = (self.time, self.times[0], stated)
            else:
                coordinates["valid_time"] = ((*self.outer, *self.time), self.times, stated)
        table = by_name(np.array([trajectory.parameters() for trajectory in self.data]), schema.parameters, axis=1)
        numbers = {
            name: (self.outer, self.trimmed(values, timed=False), attributes_of(schema.parameters, name))
            for name, values in table.items()
        }
        return xarray.Dataset({**schema.constants, **numbers}, coordinates)

    def labelled(self, values: Float[np.ndarray, "trajectory time field *grid"]) -> xarray.Dataset:
        """Return the skeleton with these fields, and the static ones."""
        schema, variables = self.data.schema, {}
        for name, field in by_name(values, schema.fields, axis=2).items():
            dims = (*self.outer, *self.time, *self.grid)
            variables[name] = (dims, self.trimmed(field, timed=True), attributes_of(schema.fields, name))
        for name, field in by_name(np.stack([t.static() for t in self.data]), schema.static, axis=1).items():
            dims = (*self.outer, *self.grid)
            variables[name] = (dims, self.trimmed(field, timed=False), attributes_of(schema.static, name))
        skeleton = self.skeleton()
        return xarray.Dataset({**variables, **skeleton.data_vars}, skeleton.coords)


def whole_dataset(data: Dataset) -> xarray.Dataset:
    values, times = data.to_channels(), [trajectory.times() for trajectory in data]
    frame = Frame(data, None if any(row is None for row in times) else np.array(times))
    labelled, forcing = frame.labelled(values), data.schema.forcing
    gridded = {variable.name for variable in forcing if variable.gridded}
    for name, series in by_name(np.stack([trajectory.forcing() for trajectory in data]), forcing, axis=2).items():
        series = series if name in gridded else series.reshape(*series.shape[:2], -1)[..., 0]
        dims = (*frame.outer, *frame.time, *(frame.grid if name in gridded else ()))
        labelled[name] = (dims, frame.trimmed(series, timed=True), attributes_of(forcing, name))
    return labelled


def to_xarray(
    data: Dataset,
    values: Float[np.ndarray, "trajectory time field *grid"],
    *,
    last_given: Sequence[int],
    like: Any = None,
) -> Any:
    """Label predictions that follow frame `last_given[i]` of the data's trajectory i.

    Args:
        data: What the predictions were made from.
        values: Real channels. For a steady problem time has length 1, and is dropped.
        last_given: Counted within each trajectory.
        like: The xarray object that `data` was opened from. The result then has its kind, its dimensions in
            their order and direction, and its names.
    """
    frame = Frame(data, future_times(data, last_given, values.shape[1]))
    on_grid = not data.schema.steady or data.schema.static  # A table of parameters has no layout to follow.
    return _shaped_like(frame, values, like) if is_xarray(like) and on_grid else frame.labelled(values)


def _shaped_like(frame: Frame, values: np.ndarray, like: Any) -> Any:
    schema, (contents,) = frame.data.schema, read_object(like)
    fields = {schema.stored_names.get(n, n): field for n, field in by_name(values, schema.fields, axis=2).items()}
    inputs = tuple(variable.name for variable in schema.static) if schema.steady else None
    layout = lay_out(contents, Choice(fields=tuple(fields), inputs=inputs), schema.stored_axes, None)
    single = isinstance(like, xarray.DataArray)

    def source(name: str) -> Any:
        return like if single else like[name]

    homes = {c.variable.name: c for c in channels_of(layout) if not (single and schema.steady)}
    groups: dict[str, dict[int, np.ndarray]] = {}
    for name, field in fields.items():
        array, position = (homes[name].array, homes[name].position) if name in homes else (name, 0)
        groups.setdefault(array, {})[position] = field
    results = {}
    for name, channels in groups.items():
        stored = name in {channel.array for channel in homes.values()}
        model = name if stored else layout.main
        result = _shaped_like_array(frame, layout, model, source(model), channels, stored=stored)
        results[name] = result if stored else result.assign_attrs(attributes_of(schema.fields, name))
    if not single:
        return xarray.Dataset(results)
    if len(results) > 1:
        stacked = xarray.Dataset(results).to_dataarray("field")
        return stacked.transpose(*stacked.dims[1 : -len(schema.axes)], "field", ...)
    name, result = results.popitem()
    return result.rename(name if schema.steady else like.name)


def _shaped_like_array(
    frame: Frame, layout: Layout, name: str, like: xarray.DataArray, channels: dict[int, np.ndarray], *, stored: bool
) -> xarray.DataArray:
    """Lay channels (trajectory, time, *grid) out like an array. Unless `stored`, they are not its own."""
    schema, positions = frame.data.schema, sorted(channels)
    theirs = dict(zip(layout.arrays[name].dims or (), like.dims, strict=True))
    outer = {theirs.get(dim, dim): layout.sizes[dim] for dim in layout.dims("trajectory")}
    time = [theirs.get(dim, dim) for dim in layout.dims("time")] or ([schema.clock.name] if schema.clock else [])
    parts = [own for dim, own in theirs.items() if layout.role(dim) == "field"]
    grid = [theirs[axis.name] for axis in schema.axes]
    if not stored:
        like, parts = like.isel(dict.fromkeys(parts, 0), drop=True).drop_attrs(deep=False), []
    elif len(parts) == 1:
        like = like.isel({parts[0]: positions})
    values = np.stack([channels[position] for position in positions])
    sizes = {**{dim: like.sizes[dim] for dim in parts}, **outer, **dict.fromkeys(time, values.shape[2])}
    sizes |= dict(zip(grid, schema.grid, strict=True))
    sizes |= {dim: 1 for dim in like.dims if dim not in sizes}
    result = xarray.DataArray(values.reshape(list(sizes.values())), dims=list(sizes), attrs=like.attrs)
    for dim, axis in zip(grid, schema.axes, strict=True):
        if stated := layout.coordinates.get(axis.name):
            result = result.assign_coords({dim: np.array(axis.coordinates)})
            points = stated.values().ravel()
            if (points[1] > points[0]) != (axis.coordinates[1] > axis.coordinates[0]):
                result = result.isel({dim: slice(None, None, -1)})
    kept = {
        key: coordinate.variable
        for key, coordinate in like.coords.items()
        if key not in time and all(dim not in time and like.sizes[dim] == sizes[dim] for dim in coordinate.dims)
    }
    result = result.assign_coords(kept)
    if frame.times is not None:
        old = like.coords[time[0]].attrs if time[0] in like.coords else {}
        stated = {key: value for key, value in old.items() if key != "bounds"}
        if (frame.times == frame.times[0]).all():
            result = result.assign_coords({time[0]: (time, frame.times[0], stated)})
        else:
            rows = frame.times.reshape(*outer.values(), -1)
            result = result.assign_coords(valid_time=([*outer, *time], rows, stated))
    order = list(like.dims)
    added = [dim for dim in sizes if dim not in order]
    at = next(place for place, dim in enumerate(order) if dim not in outer)
    return result.transpose(*order[:at], *added, *order[at:])
