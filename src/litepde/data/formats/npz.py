"""NumPy's `.npz`. Plain members are memory-mapped; a compressed one is unpacked whole when first used."""

import struct
import zipfile
from functools import partial
from pathlib import Path

import numpy as np

from litepde.data.formats.handles import Handle
from litepde.data.formats.loose import gather
from litepde.data.formats.npy import header
from litepde.data.stored import Contents, Stored
from litepde.errors import DataError


def _load(path: Path, member: zipfile.ZipInfo) -> dict[str, np.ndarray]:
    if member.compress_type != zipfile.ZIP_STORED or member.file_size < 2**16:
        with np.load(path) as archive:
            return {member.filename: archive[member.filename]}
    with path.open("rb") as file:
        # The member's own header ends with the lengths of two texts, which the data follows.
        file.seek(member.header_offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        shape, fortran, dtype = header(file)
        mapped = np.memmap(path, dtype, "r", file.tell(), shape, "F" if fortran else "C")
    return {member.filename: np.asarray(mapped)}


def read(path: Path) -> list[Contents]:
    arrays: dict[str, Stored] = {}
    pickled = []
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                continue
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                shape, _, dtype = header(file)
            if dtype.hasobject:
                pickled.append(name)
                continue
            resident = member.file_size if member.compress_type != zipfile.ZIP_STORED else 0
            handle = Handle(partial(_load, path.absolute(), member), resident=resident)
            arrays[name] = handle.stored(member.filename, shape, dtype)
    refusal = f"{', '.join(pickled)}: pickled Python objects, which could run any code if they were loaded."
    if pickled and not any(len(array.shape) > 1 for array in arrays.values()):
        raise DataError(f"{path} holds {refusal} Save arrays of numbers instead.")
    if not arrays:
        raise DataError(f"{path} is a zip archive with no NumPy arrays. Unpack it, and give the files in it.")
    notes = (f"Left out {refusal}",) if pickled else ()
    return gather(str(path), arrays, bare=list(arrays) == ["arr_0"], notes=notes)
