"""PyTorch's `.pt`: a tensor, or dictionaries and lists of them, loaded with the restricted unpickler."""

import pickle
import zipfile
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import torch

from litepde.data.formats.handles import Handle
from litepde.data.formats.loose import flatten, gather
from litepde.data.stored import BARE, Contents
from litepde.errors import DataError

MOST_MAPPED = 2**26
"""Pages count as the process's memory once read, so files are mapped anew after so many bytes."""

_read_through: WeakKeyDictionary[Handle, int] = WeakKeyDictionary()


def _counted(handle: Handle, block: np.ndarray) -> np.ndarray:
    # The system maps a large page's worth around each place that is read.
    _read_through[handle] = _read_through.get(handle, 0) + max(block.nbytes, 2**19)
    if sum(_read_through.values()) > MOST_MAPPED:
        for used in list(_read_through):
            used.release()
        _read_through.clear()
    return block


def read(path: Path) -> list[Contents]:
    whole, mapped = path.absolute(), zipfile.is_zipfile(path)

    def load() -> dict[str, np.ndarray]:
        return flatten(torch.load(whole, map_location="cpu", weights_only=True, mmap=mapped))

    handle = Handle(load, resident=0 if mapped else path.stat().st_size, closes=not mapped)
    try:
        arrays = handle.all_stored()
    except pickle.UnpicklingError as error:
        raise DataError(
            f"{path} holds Python objects other than tensors, which could run any code if they were loaded. "
            "If you trust it, load it yourself and save a dictionary of tensors."
        ) from error
    if mapped:
        arrays = {name: array.then(partial(_counted, handle), array.dtype) for name, array in arrays.items()}
    if "" in arrays:
        return [Contents(str(path), {BARE: arrays[""]}, bare=True)]
    return gather(str(path), arrays)
