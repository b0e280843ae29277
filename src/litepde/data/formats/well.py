"""The Well's layout of HDF5, which states its fields, coordinates, parameters and boundaries."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from litepde.data.schema import Boundary
from litepde.data.stored import Contents, Key, Stored, text
from litepde.errors import DataError

SOURCE = "The Well"
_KINDS: dict[str, Boundary] = {"periodic": "periodic", "wall": "wall", "open": "open"}


def recognises(file: Any, name: str) -> bool:
    return "t0_fields" in file and "dimensions" in file and "spatial_dims" in file["dimensions"].attrs


def _names(attribute: Any) -> list[str]:
    """Read a list of names, which may be stored as one bare string or, when empty, as no floats."""
    return [text(name) for name in np.atleast_1d(attribute)]


def _leading(array: Stored) -> tuple[str, ...]:
    flags = {"trajectory": "sample_varying", "time": "time_varying"}
    return tuple(dim for dim, flag in flags.items() if array.attributes.get(flag))


def read(name: str, file: Any, stored: Mapping[str, Stored]) -> list[Contents]:
    grid = tuple(_names(file["dimensions"].attrs["spatial_dims"]))
    arrays = {dim: _coordinate(name, dim, stored[f"dimensions/{dim}"]) for dim in grid}
    sizes = {dim: arrays[dim].size for dim in grid}
    if time := stored.get("dimensions/time"):
        arrays["time"] = replace(time, dims=("trajectory", "time")[-len(time.shape) :])
    for order in range(3):
        for field in _listed(file, f"t{order}_fields"):
            arrays[field] = _field(f"{field} in {name}", stored[f"t{order}_fields/{field}"], sizes, order)
    for scalar in _listed(file, "scalars"):
        array = stored[f"scalars/{scalar}"]
        dims = _leading(array)
        arrays.setdefault(scalar, replace(array, dims=dims) if dims else Stored.of(array.values().reshape(())))
    for parameter in _names(file.attrs.get("simulation_parameters", [])):
        if (value := np.asarray(file.attrs.get(parameter))).size == 1 and value.dtype.kind in "biuf":
            arrays.setdefault(parameter, Stored.of(value.reshape(())))
    contents = Contents(name, arrays, grid=grid, boundaries=_boundaries(file, grid), source=SOURCE, whole=True)
    return [_as_steady(contents) if file.attrs.get("steady") else contents]


def _as_steady(contents: Contents) -> Contents:
    """Take the fields that vary in time as targets, at their last time, and those that do not as inputs."""
    arrays = {name: array for name, array in contents.arrays.items() if name != "time"}
    targets = tuple(name for name, array in arrays.items() if "time" in (array.dims or ()))
    inputs = tuple(name for name, array in arrays.items() if array.dims and name not in targets + contents.grid)
    arrays |= {name: arrays[name].part((arrays[name].dims or ()).index("time"), -1) for name in targets}
    return replace(contents, arrays=arrays, pairs=(inputs, targets))


def _listed(file: Any, group: str) -> list[str]:
    return _names(file[group].attrs.get("field_names", [])) if group in file else []


def _coordinate(name: str, dim: str, array: Stored) -> Stored:
    rows = np.atleast_2d(array.values())
    if not np.allclose(rows, rows[0], rtol=0, atol=1e-5 * np.ptp(rows)):
        raise DataError(
            f"The trajectories of {name} have different {dim} coordinates, and a model works on one grid. "
            "Resample them onto the same one."
        )
    return Stored.of(rows[0], dims=(dim,), attributes=array.attributes)


def _field(name: str, array: Stored, sizes: dict[str, int], order: int) -> Stored:
    """Give a field all of the grid's axes: one that it does not vary along is absent or has length 1."""
    leading = _leading(array)
    varying = np.broadcast_to(array.attributes.get("dim_varying", True), len(sizes))
    # The specification flattens a tensor's two axes into one, which real files do not.
    flat = order == 2 and len(sizes) > 1 and array.shape[-1] == len(sizes) ** 2
    components = (len(sizes) ** 2,) if flat else (len(sizes),) * order
    shape = (*array.shape[: len(leading)], *sizes.values(), *components)
    repeated = [len(leading) + axis for axis, varies in enumerate(varying) if not varies]
    absent = repeated if len(array.shape) < len(shape) else []
    kept = [axis for axis in range(len(shape)) if axis not in absent]
    if array.shape != shape and array.shape != tuple(1 if i in repeated else shape[i] for i in kept):
        raise DataError(
            f"{name} has shape {array.shape}, but its attributes and the file's dimensions call for {shape}. "
            "Correct its sample_varying, time_varying and dim_varying attributes."
        )

    def spread(key: Key) -> np.ndarray:
        block = array.read(tuple(0 if axis in repeated else key[axis] for axis in kept))
        sliced = {axis: part for axis, part in enumerate(key) if isinstance(part, slice)}
        block = np.expand_dims(block, tuple(at for at, axis in enumerate(sliced) if axis in repeated))
        return np.broadcast_to(block, [len(range(shape[axis])[part]) for axis, part in sliced.items()])

    return replace(
        array,
        shape=shape,
        read=array.read if array.shape == shape else spread,
        dims=(*leading, *sizes, *(f"component_{i}" for i in range(len(components)))),
        components=tuple(sizes) if order else (),
    )


def _boundaries(file: Any, grid: tuple[str, ...]) -> dict[str, tuple[Boundary, Boundary]]:
    if not len(file.get("boundary_conditions", ())):
        return {}
    sides: dict[str, list[Boundary]] = {dim: ["open", "open"] for dim in grid}
    for condition in file["boundary_conditions"].values():
        kind = _KINDS.get(text(condition.attrs["bc_type"]).lower(), "open")
        dims, mask = _names(condition.attrs["associated_dims"]), condition["mask"][()]
        for axis, dim in enumerate(dims, start=mask.ndim - len(dims)):
            for side in (0, -1):
                face = mask.take(side, axis)
                if face.all() if kind == "wall" else face.any():
                    sides[dim][side] = kind
    return {
        dim: ("periodic", "periodic") if "periodic" in (low, high) else (low, high)
        for dim, (low, high) in sides.items()
    }
