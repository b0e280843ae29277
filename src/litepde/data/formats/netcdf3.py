"""Classic NetCDF, whose header SciPy reads."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import netcdf_file

from litepde.data.formats.cf import plain_attributes, scalars
from litepde.data.formats.loose import gather
from litepde.data.formats.raw import RawFile
from litepde.data.stored import Contents, Stored
from litepde.errors import DataError


def _load(path: Path) -> tuple[dict[str, Any], dict[str, Any], int]:
    """Return the variables, the attributes, and the address at which the file is mapped."""
    # SciPy warns that the map outlives the file, which is the intention.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning), path.open("rb") as opened:
        if opened.read(4) == b"CDF\x05":
            raise DataError(f"{path} is in NetCDF's CDF-5 variant. Convert it with `nccopy -k nc4`.")
        opened.seek(0)
        file: Any = netcdf_file(opened, mmap=True)
        with file:
            return dict(file.variables), file._attributes, file._mm_buf.ctypes.data


def read(path: Path) -> list[Contents]:
    variables, attributes, mapped_at = _load(path)
    raw, arrays = RawFile(path), {}
    for name, variable in variables.items():
        data, dims = variable.data, variable.dimensions
        if data.dtype.kind == "S" and data.ndim:
            texts = np.ascontiguousarray(data).view(f"S{data.shape[-1]}")[..., 0].copy()
            arrays[name] = Stored.of(texts, dims=dims[:-1])
        else:
            details = {"dims": dims, "attributes": plain_attributes(variable._attributes)}
            arrays[name] = raw.stored(data.ctypes.data - mapped_at, data.shape, data.dtype, data.strides, **details)
    return gather(str(path), scalars(attributes) | arrays)
