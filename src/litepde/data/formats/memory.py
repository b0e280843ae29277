"""Arrays, tensors, mappings and xarray objects that the user holds."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from litepde.data.formats.cf import decoded, scalars
from litepde.data.formats.loose import as_array, flatten, gather
from litepde.data.stored import BARE, Contents, Stored
from litepde.errors import DataError


def is_xarray(value: Any) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(value, xarray.Dataset | xarray.DataArray)


def read_object(value: Any) -> list[Contents]:
    if is_xarray(value):
        return [_from_xarray(value)]
    if isinstance(value, Mapping):
        return gather("the data", named_arrays(value))
    if not hasattr(value, "shape"):
        raise DataError(
            f"The data is of type {type(value).__name__}. Give a path, an array, a tensor, an xarray "
            "object, a mapping from names to arrays, or a list of one of those."
        )
    return [Contents("the array", {BARE: _stored(value)}, bare=True)]


def named_arrays(mapping: Mapping[Any, Any]) -> dict[str, Stored]:
    arrays: dict[str, Stored] = {}
    for name, value in mapping.items():
        if is_xarray(value):
            arrays |= _from_xarray(value if isinstance(value, Mapping) else value.rename(name)).arrays
        elif hasattr(value, "shape"):
            arrays[str(name)] = _stored(value)
        else:
            arrays |= {path: Stored.of(array) for path, array in flatten(value, str(name)).items()}
    return arrays


def _stored(value: Any) -> Stored:
    if hasattr(value, "chunks"):
        # An h5py, Zarr or Dask array, which may be larger than memory.
        return Stored(
            tuple((0,) if value.shape is None else value.shape), value.dtype, lambda key: as_array(value[key])
        )
    return Stored.of(as_array(value))


def _from_xarray(value: Any) -> Contents:
    bare = not isinstance(value, Mapping) and value.name is None
    dataset: Any = value if isinstance(value, Mapping) else value.to_dataset(name=BARE if bare else value.name)
    arrays = {str(name): _from_variable(variable) for name, variable in dataset.variables.items()}
    for name in map(str, dataset.coords):
        arrays[name] = replace(arrays[name], auxiliary="an auxiliary coordinate")
    return Contents("the xarray object", scalars(dataset.attrs) | decoded(arrays), bare=bare)


def _from_variable(variable: Any) -> Stored:
    details = {"dims": tuple(map(str, variable.dims)), "attributes": variable.attrs}
    if variable._in_memory or variable.size < 2**16:
        return Stored.of(variable.values, **details)
    return Stored(variable.shape, variable.dtype, lambda key: variable[key].values, **details)
