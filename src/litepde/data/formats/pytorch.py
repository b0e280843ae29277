"""PyTorch's `.pt`: a tensor, or dictionaries and lists of them, loaded with the restricted unpickler."""

import pickle
import zipfile
from pathlib import Path

import numpy as np
import torch

from litepde.data.formats.handles import Handle
from litepde.data.formats.loose import flatten, gather
from litepde.data.stored import BARE, Contents
from litepde.errors import DataError


def read(path: Path) -> list[Contents]:
    whole, mapped = path.absolute(), zipfile.is_zipfile(path)

    def load() -> dict[str, np.ndarray]:
        return flatten(torch.load(whole, map_location="cpu", weights_only=True, mmap=mapped))

    try:
        arrays = Handle(load, resident=0 if mapped else path.stat().st_size).all_stored()
    except pickle.UnpicklingError as error:
        raise DataError(
            f"{path} holds Python objects other than tensors, which could run any code if they were loaded. "
            "If you trust it, load it yourself and save a dictionary of tensors."
        ) from error
    if "" in arrays:
        return [Contents(str(path), {BARE: arrays[""]}, bare=True)]
    return gather(str(path), arrays)
