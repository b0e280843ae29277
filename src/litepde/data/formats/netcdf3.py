"""Classic NetCDF, memory-mapped by SciPy."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import netcdf_file

from litepde.data.formats.cf import plain_attributes, scalars
from litepde.data.formats.handles import Handle
from litepde.data.formats.loose import gather
from litepde.data.stored import Contents, Stored
from litepde.errors import DataError


def _load(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    # SciPy warns that the map outlives the file, which is the intention.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning), path.open("rb") as opened:
        if opened.read(4) == b"CDF\x05":
            raise DataError(f"{path} is in NetCDF's CDF-5 variant. Convert it with `nccopy -k nc4`.")
        opened.seek(0)
        file: Any = netcdf_file(opened, mmap=True)
        with file:
            return dict(file.variables), file._attributes


def read(path: Path) -> list[Contents]:
    whole = path.absolute()
    handle = Handle(lambda: {name: variable.data for name, variable in _load(whole)[0].items()})
    variables, attributes = _load(path)
    arrays = {}
    for name, variable in variables.items():
        data, dims = variable.data, variable.dimensions
        if data.dtype.kind == "S" and data.ndim:
            texts = np.ascontiguousarray(data).view(f"S{data.shape[-1]}")[..., 0]
            arrays[name] = Stored.of(texts, dims=dims[:-1])
        else:
            details = {"dims": dims, "attributes": plain_attributes(variable._attributes)}
            arrays[name] = handle.stored(name, data.shape, data.dtype, **details)
    return gather(str(path), scalars(attributes) | arrays)
