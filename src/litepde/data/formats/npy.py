"""NumPy's `.npy`: one bare array, memory-mapped."""

from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from litepde.data.formats.handles import Handle
from litepde.data.stored import BARE, Contents
from litepde.errors import DataError


def header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return the shape, whether the order is Fortran's, and the type, leaving `file` at the first value."""
    major, _ = npy.read_magic(file)
    return npy.read_array_header_1_0(file) if major == 1 else npy.read_array_header_2_0(file)


def read(path: Path) -> list[Contents]:
    with path.open("rb") as file:
        _, _, dtype = header(file)
    if dtype.hasobject:
        raise DataError(
            f"{path} holds pickled Python objects, which could run any code if they were loaded. Save "
            "arrays of numbers instead: by name with numpy.savez, or one file for each trajectory."
        )
    whole = path.absolute()
    handle = Handle(lambda: {BARE: np.asarray(np.load(whole, mmap_mode="r"))})
    return [Contents(str(path), handle.all_stored(), bare=True)]
