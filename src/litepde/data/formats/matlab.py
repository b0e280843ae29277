"""MATLAB's `.mat`. Up to version 7 SciPy reads it whole; version 7.3 is HDF5 with every axis reversed."""

from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from litepde.data.formats import fno
from litepde.data.formats.handles import Handle
from litepde.data.formats.loose import flatten, gather
from litepde.data.formats.places import open_binary, open_hdf5
from litepde.data.limits import check_unpacked
from litepde.data.stored import Contents, Stored


def read(path: Path) -> list[Contents]:
    with open_binary(path) as file:
        hdf5 = file.read(10) == b"MATLAB 7.3"
    arrays = _read_hdf5(path) if hdf5 else _read_classic(path.absolute())
    return [contents] if (contents := fno.read(str(path), arrays)) else gather(str(path), arrays)


def _read_classic(path: Path) -> dict[str, Stored]:
    from scipy.io import loadmat, whosmat

    def plain(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return None
        if value.dtype.names:
            structs = [{name: plain(struct[name]) for name in value.dtype.names} for struct in value.flat]
            return structs[0] if len(structs) == 1 else structs
        return [plain(cell) for cell in value.flat] if value.dtype == object else value

    def load() -> dict[str, np.ndarray]:
        with open_binary(path) as file:
            return flatten({name: plain(value) for name, value in loadmat(file, spmatrix=False).items()})

    with open_binary(path) as file:
        resident = sum(8 * prod(map(int, shape)) for _, shape, kind in whosmat(file) if kind != "sparse")
    check_unpacked(str(path), resident)
    return Handle(load, resident=resident).all_stored()


def _read_hdf5(path: Path) -> dict[str, Stored]:
    from litepde.data.formats.hdf5 import stored_arrays

    with open_hdf5(path) as file:
        arrays = stored_arrays(path, file)
    return {
        name: _as_in_matlab(array)
        for name, array in arrays.items()
        if not name.startswith("#") and not array.attributes.get("MATLAB_empty")
    }


def _as_in_matlab(array: Stored) -> Stored:
    if array.attributes.get("MATLAB_class") == "char":
        return Stored.of(np.array("".join(map(chr, array.values().ravel()))))
    return replace(array, shape=array.shape[::-1], read=lambda key: np.transpose(array.read(key[::-1])))
