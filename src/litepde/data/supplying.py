"""Static fields, parameters and forcing that come with the call, as mappings from name to values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from litepde.data.dataset import Dataset, Trajectory
from litepde.data.formats.loose import as_array
from litepde.data.formats.memory import is_xarray
from litepde.data.naming import canonical, role_of
from litepde.data.rearranging import rearranged
from litepde.data.schema import Schema, Variable
from litepde.data.sources import Wrapped, real_type
from litepde.errors import DataError


class _Supplied(Wrapped):
    """One trajectory, with more channels after its own. Supplied forcing begins at its first frame."""

    def __init__(self, trajectory: Trajectory, extra: Mapping[str, list[np.ndarray]]) -> None:
        super().__init__(trajectory.source)
        self._span, self._extra = trajectory.span, extra

    def _joined(self, role: str, own: np.ndarray) -> np.ndarray:
        if not (extra := self._extra.get(role)):
            return own
        return np.concatenate([own, extra], dtype=real_type(own.dtype, *(part.dtype for part in extra)))

    def static(self, index: int) -> np.ndarray:
        return self._joined("static", self.source.static(index))

    def parameters(self, index: int) -> np.ndarray:
        return self._joined("parameters", self.source.parameters(index))

    def forcing(self, index: int, time: slice) -> np.ndarray:
        own = self.source.forcing(index, time)
        if not (extra := self._extra.get("forcing")):
            return own
        first, stride = self._span.start, self._span.step
        start, stop = (None if at is None else -((first - at) // stride) for at in (time.start, time.stop))
        parts = [own] if own.shape[1] else []
        parts += [series[start : stop : max(1, (time.step or 1) // stride), None] for series in extra]
        length, grid = min(map(len, parts)), np.broadcast_shapes(*(part.shape[2:] for part in parts))
        parts = [np.broadcast_to(part[:length], (length, part.shape[1], *grid)) for part in parts]
        return np.concatenate(parts, axis=1, dtype=real_type(*(part.dtype for part in parts)))


def supply(dataset: Dataset, supplied: Mapping[str, Mapping[str, Any]], model: Schema | None = None) -> Dataset:
    """Add values by role and name, in place of any that the data has under those names.

    Each may be shared by all trajectories, or have a first axis with an entry for each. `model` tells
    forcing that is one number per frame from forcing on a 1D grid, where the shape does not.
    """
    if not supplied:
        return dataset
    names = [name for values in supplied.values() for name in values]
    taken = [*names, *dict.fromkeys(variable.name for variable in dataset.schema.fields)]
    if twice := [name for name in names if taken.count(name) > 1]:
        raise DataError(f"{twice[0]} is given two roles. Give each variable a name of its own.")
    kept = {role: tuple(v for v in getattr(dataset.schema, role) if v.name not in names) for role in supplied}
    dataset = rearranged(dataset, axes=None, **kept)
    extra: list[dict[str, list[np.ndarray]]] = [{role: [] for role in supplied} for _ in dataset]
    for role, mapping in supplied.items():
        for name, given in mapping.items():
            expected = next((v.gridded for v in model.forcing if v.name == name), None) if model else None
            rows, gridded = _rows(dataset, role, name, given, expected)
            complex_valued = any(row.dtype.kind == "c" for row in rows)
            for part in ("real", "imag") if complex_valued else (None,):
                kept[role] += (Variable(name=name, part=part, gridded=gridded),)
                for channels, row in zip(extra, rows, strict=True):
                    channels[role].append(np.imag(row) if part == "imag" else np.real(row))
    constants = {name: value for name, value in dataset.schema.constants.items() if name not in names}
    schema = dataset.schema.model_copy(update={**kept, "constants": constants})
    trajectories = (replace(t, source=_Supplied(t, channels)) for t, channels in zip(dataset, extra, strict=True))
    return replace(dataset, schema=schema, trajectories=tuple(trajectories))


def _numbers(name: str, given: Any, schema: Schema) -> np.ndarray:
    if is_xarray(given):
        place = {canonical(axis.name): 2 + position for position, axis in enumerate(schema.axes)}
        leading = {"trajectory": 0, "time": 1}
        given = given.transpose(
            *sorted(given.dims, key=lambda d: place.get(canonical(d), leading.get(role_of(d) or "", 0)))
        )
        for axis in schema.axes:
            if axis.located and axis.name in given.coords and given.sizes.get(axis.name, 0) > 1:
                points = given[axis.name].values
                if (points[-1] > points[0]) != (axis.coordinates[-1] > axis.coordinates[0]):
                    given = given.isel({axis.name: slice(None, None, -1)})
    values = as_array(given)
    if values.dtype.kind not in "biufc":
        raise DataError(f"The values given for {name} must be numbers, but got {given!r:.60}.")
    return values


def _rows(
    dataset: Dataset, role: str, name: str, given: Any, gridded: bool | None
) -> tuple[Sequence[np.ndarray], bool]:
    """Return the values for each trajectory, and whether they are on the grid."""
    schema, count = dataset.schema, len(dataset)
    if isinstance(given, list | tuple) and len(given) == count and all(hasattr(row, "shape") for row in given):
        alone = [_rows(dataset.holding([t]), role, name, row, gridded) for t, row in zip(dataset, given, strict=True)]
        return [rows[0] for rows, _ in alone], alone[0][1]
    values, grid = _numbers(name, given, schema), schema.grid
    on_grid = {"static": [True], "parameters": [False]}.get(role, [False, True] if gridded is None else [gridded])
    found = []
    for spatial in on_grid:
        tail = grid if spatial else ()
        lead = values.shape[: max(0, values.ndim - len(tail))]
        if values.shape[len(lead) :] != tail:
            continue
        # A field axis of length 1, as the standard order has, says nothing.
        lead = lead[:-1] if len(lead) == 2 + (role == "forcing") and lead[-1] == 1 else lead
        outer, series = (lead[:-1], lead[-1:]) if role == "forcing" else (lead, ())
        if outer in ((), (1,), (count,)) and (role != "forcing" or series):
            shape = (*series, *(tail or (1,) * len(grid) * (role == "forcing")))
            found.append((np.broadcast_to(values.reshape(-1, *shape), (count, *shape)), spatial))
    if len(found) != 1:
        shapes = {
            "static": f"{grid}, or {(count, *grid)} to differ by trajectory",
            "parameters": f"() for one number, or ({count},) for one in each trajectory",
            "forcing": f"(time,) or (time, *{grid}), with a first axis of {count} to differ by trajectory",
        }
        problem = "which can be read in two ways; give it every axis" if found else "which does not fit"
        raise DataError(f"{role}[{name!r}] has shape {values.shape}, {problem}. It needs shape {shapes[role]}.")
    return list(found[0][0]), found[0][1]
