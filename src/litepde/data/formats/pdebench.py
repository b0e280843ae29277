"""PDEBench's HDF5 files: arrays beside `x-coordinate`, or a group for each trajectory."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from litepde.data.formats.cf import scalars
from litepde.data.stored import Contents, Stored
from litepde.errors import DataError

_FIELDS = ("tensor", "density", "pressure", "Vx", "Vy", "Vz")
"""In the order of PDEBench's loader."""


def recognises(file: Any, name: str) -> bool:
    if "x-coordinate" in file:
        return any(field in file for field in _FIELDS)
    first = next((key for key in file if key.isdecimal()), None)
    return first is not None and all(f"{first}/{key}" in file for key in ("data", "grid/x", "grid/t"))


def read(name: str, file: Any, stored: Mapping[str, Stored]) -> list[Contents]:
    if "x-coordinate" in file:
        return [_from_arrays(name, file, stored)]
    return [_from_group(name, file, key, stored) for key in sorted(filter(str.isdecimal, file), key=int)]


def _from_arrays(name: str, file: Any, stored: Mapping[str, Stored]) -> Contents:
    grid = tuple(dim for dim in "xyz" if (own := stored.get(f"{dim}-coordinate")) and own.size > 1)
    arrays = {dim: replace(stored[f"{dim}-coordinate"], dims=(dim,)) for dim in grid} | scalars(file.attrs)
    details: dict[str, Any] = {"source": "PDEBench", "whole": True}
    if "nu" in stored and "tensor" in stored:
        # Darcy flow. The solution's axis of length 1 is not time.
        solution = stored["tensor"].part(1, 0) if len(stored["tensor"].shape) > len(grid) + 1 else stored["tensor"]
        arrays |= {key: replace(a, dims=("sample", *grid)) for key, a in (("nu", stored["nu"]), ("tensor", solution))}
        return Contents(name, arrays, pairs=(("nu",), ("tensor",)), **details)
    for field in filter(stored.__contains__, _FIELDS):
        array = stored[field]
        if len(array.shape) - len(grid) not in (1, 2):
            raise DataError(
                f"{field} in {name} has shape {array.shape}, which does not suit PDEBench's layout on the axes "
                f"{', '.join(grid)}. Check that the file has a coordinate for each axis."
            )
        # Files of a single case have no axis for the trajectory.
        dims = ("sample", "time", *grid)[-len(array.shape) :]
        arrays[field] = replace(array, dims=dims, along=(field[1],) if field.startswith("V") else ())
        if times := stored.get("t-coordinate"):
            # There is one more time than there are frames.
            arrays["time"] = Stored.of(times.values()[: array.shape[dims.index("time")]], dims=("time",))
    notes = ()
    if "tensor" in stored and grid == ("x",) and {"beta", "Nu"} & set(file.attrs):
        details["boundaries"] = {"x": ("periodic", "periodic")}
        notes = ("PDEBench's Burgers solver used a viscosity of Nu / π.",) if "burgers" in name.casefold() else ()
    return Contents(name, arrays, notes=notes, **details)


def _from_group(name: str, file: Any, key: str, stored: Mapping[str, Stored]) -> Contents:
    data = stored[f"{key}/data"]
    grid = tuple(dim for dim in "xyz" if f"{key}/grid/{dim}" in stored)
    arrays = {dim: replace(stored[f"{key}/grid/{dim}"], dims=(dim,)) for dim in grid}
    arrays["time"] = Stored.of(stored[f"{key}/grid/t"].values()[: data.shape[0]], dims=("time",))
    arrays["data"] = replace(data, dims=("time", *grid, "channel")[: len(data.shape)])
    fields = ("u", "v") if "react" in name.casefold() else ("depth",) if re.search(r"(?i)rdb|swe", name) else ()
    if len(data.shape) == len(grid) + 2 and data.shape[-1] == len(fields):
        data = arrays.pop("data")
        arrays |= {field: data.part(len(grid) + 1, at) for at, field in enumerate(fields)}
    arrays = scalars(file.attrs) | scalars(file[key].attrs) | arrays
    return Contents(f"{name}, {key}", arrays, source="PDEBench", whole=True)
