"""NumPy's `.npz`. Plain members are read in part; a compressed one is unpacked whole when first used."""

import struct
import zipfile
from functools import partial
from math import prod
from pathlib import Path
from typing import IO

import numpy as np

from litepde.data.formats.handles import Handle
from litepde.data.formats.loose import gather
from litepde.data.formats.npy import header
from litepde.data.formats.places import open_binary
from litepde.data.formats.raw import RawFile, dense_strides
from litepde.data.limits import check_unpacked
from litepde.data.stored import Contents, Stored
from litepde.errors import DataError


def _unpack(path: Path, name: str) -> dict[str, np.ndarray]:
    with open_binary(path) as file, np.load(file) as archive:
        return {name: archive[name]}


def _first_value(file: IO[bytes], member: zipfile.ZipInfo) -> int:
    # The member's own header ends with the lengths of two texts, which the data follows.
    file.seek(member.header_offset + 26)
    file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
    header(file)
    return file.tell()


def read(path: Path) -> list[Contents]:
    arrays: dict[str, Stored] = {}
    pickled, raw = [], RawFile(path)
    with open_binary(path) as opened, zipfile.ZipFile(opened) as archive:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                continue
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                shape, fortran, dtype = header(file)
            if dtype.hasobject:
                pickled.append(name)
            elif member.compress_type == zipfile.ZIP_STORED:
                strides = dense_strides(shape, dtype, fortran=fortran)
                arrays[name] = raw.stored(_first_value(opened, member), shape, dtype, strides)
            else:
                check_unpacked(f"{name} in {path}", max(member.file_size, prod(shape) * dtype.itemsize))
                load = partial(_unpack, path.absolute(), member.filename)
                handle = Handle(load, resident=member.file_size, closes=True)
                arrays[name] = handle.stored(member.filename, shape, dtype)
    refusal = f"{', '.join(pickled)}: pickled Python objects, which could run any code if they were loaded."
    if pickled and not any(len(array.shape) > 1 for array in arrays.values()):
        raise DataError(f"{path} holds {refusal} Save arrays of numbers instead.")
    if not arrays:
        raise DataError(f"{path} is a zip archive with no NumPy arrays. Unpack it, and give the files in it.")
    notes = (f"Left out {refusal}",) if pickled else ()
    return gather(str(path), arrays, bare=list(arrays) == ["arr_0"], notes=notes)
