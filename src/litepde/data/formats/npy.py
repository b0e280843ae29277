"""NumPy's `.npy`: one array, bare unless it is of records."""

from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from litepde.data.formats.loose import gather
from litepde.data.formats.places import open_binary
from litepde.data.formats.raw import RawFile, dense_strides
from litepde.data.stored import BARE, Contents
from litepde.errors import DataError


def header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return the shape, whether the order is Fortran's, and the type, leaving `file` at the first value."""
    major, _ = npy.read_magic(file)
    return npy.read_array_header_1_0(file) if major == 1 else npy.read_array_header_2_0(file)


def read(path: Path) -> list[Contents]:
    with open_binary(path) as file:
        shape, fortran, dtype = header(file)
        offset = file.tell()
    if dtype.hasobject:
        raise DataError(
            f"{path} holds pickled Python objects, which could run any code if they were loaded. Save "
            "arrays of numbers instead: by name with numpy.savez, or one file for each trajectory."
        )
    array = RawFile(path).stored(offset, shape, dtype, dense_strides(shape, dtype, fortran=fortran))
    return gather(str(path), {BARE: array}) if dtype.names else [Contents(str(path), {BARE: array}, bare=True)]
