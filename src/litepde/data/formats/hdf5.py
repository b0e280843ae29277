"""HDF5, and with it NetCDF-4, whose dimensions are HDF5's dimension scales."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from litepde.data.formats import dedalus, mae_pdes, pdebench, pdegym, well
from litepde.data.formats.cf import plain_attributes, scalars
from litepde.data.formats.handles import Handle
from litepde.data.formats.loose import gather
from litepde.data.formats.places import open_hdf5
from litepde.data.stored import Contents, Stored
from litepde.errors import DataError

_LAYOUTS = (well, pdegym, pdebench, dedalus, mae_pdes)
"""Modules with `recognises(file, name)` and `read(name, file, arrays)`, for layouts with rules of their own."""


class _Datasets(dict[str, Any]):
    """A file's datasets, each looked up once, since that costs more than reading a small frame."""

    def __init__(self, path: Path) -> None:
        self._file = open_hdf5(path)

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, self._file[name])


def read(path: Path) -> list[Contents]:
    with open_hdf5(path) as file:
        if "NumMeshBlocks" in file.attrs or "LogicalLocations" in file:
            raise DataError(
                f"{path} is Athena++ output, whose arrays are lists of mesh blocks and not grids. Assemble each "
                "frame on one grid, as Athena++'s athena_read.athdf does, and save those with numpy.savez."
            )
        arrays = stored_arrays(path, file)
        for layout in _LAYOUTS:
            if layout.recognises(file, str(path)):
                return layout.read(str(path), file, arrays)
        groups = {"/".join(name.split("/")[:depth]) for name in arrays for depth in range(name.count("/") + 1)}
        for group in sorted(groups):
            for name, scalar in scalars(file[group or "/"].attrs).items():
                arrays.setdefault(f"{group}/{name}".lstrip("/"), scalar)
    return gather(str(path), arrays)


def stored_arrays(path: Path, file: h5py.File) -> dict[str, Stored]:
    """Return every dataset by its path in the file. They reopen the file when they are read."""
    whole = path.absolute()
    handle = Handle(lambda: _Datasets(whole))
    return _arrays_in(handle, file, "", (file,))


def _arrays_in(handle: Handle, group: h5py.Group, prefix: str, above: tuple[h5py.Group, ...]) -> dict[str, Stored]:
    """A closure that called itself would be a cycle, and keep the file open after its dataset was discarded."""
    arrays = {}
    for name, node in group.items():
        if isinstance(node, h5py.Group) and node not in above:
            arrays |= _arrays_in(handle, node, f"{prefix}{name}/", (*above, node))
        elif isinstance(node, h5py.Dataset) and (array := _stored(handle, prefix + name, node)):
            arrays[prefix + name.removeprefix("_nc4_non_coord_")] = array
    return arrays


def _stored(handle: Handle, name: str, dataset: h5py.Dataset) -> Stored | None:
    attributes = plain_attributes({key: dataset.attrs[key] for key in dataset.attrs if "_LIST" not in key})
    # NetCDF stores a dimension that has no coordinates as a dataset of zeros.
    if dataset.shape is None or str(attributes.get("NAME")).startswith("This is a netCDF dimension but"):
        return None
    # NetCDF gives masked values its default fill value, and states that nowhere else. A small one is a value.
    if dataset.dtype.kind == "f" and abs(dataset.fillvalue) >= 999:
        attributes.setdefault("_FillValue", dataset.fillvalue)
    details = {"dims": _dims(dataset), "attributes": attributes}
    if h5py.check_string_dtype(dataset.dtype) and len(dataset.shape) < 2 and sum(dataset.shape) < 2**12:
        return Stored.of(np.array(dataset.asstr(errors="replace")[()], dtype=str), **details)
    array = handle.stored(name, dataset.shape, dataset.dtype, **details)
    if dataset.dtype.names == ("real", "imag"):
        dtype = np.result_type(dataset.dtype["real"], np.complex64)
        return array.then(lambda block: block["real"] + 1j * block["imag"], dtype)
    return array


def _dims(dataset: h5py.Dataset) -> tuple[str | None, ...] | None:
    def leaf(node: h5py.Dataset) -> str:
        return str(node.name).rpartition("/")[2]

    if dataset.is_scale and dataset.ndim == 1:
        return (leaf(dataset),)
    dims = tuple(leaf(dim[0]) if len(dim) else dim.label or None for dim in dataset.dims)
    return dims if any(dims) else None
