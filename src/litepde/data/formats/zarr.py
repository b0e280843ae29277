"""Zarr, versions 2 and 3: one bare array, or groups of arrays with or without xarray's conventions."""

import struct
from base64 import b64decode
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from litepde.data.formats.cf import scalars
from litepde.data.formats.extras import require
from litepde.data.formats.loose import gather
from litepde.data.formats.places import is_remote
from litepde.data.stored import BARE, Contents, Key, Stored
from litepde.errors import DataError

KEPT_BLOCKS, KEPT_BYTES = 24, 2**23
"""How many blocks of unpacked chunks are kept, and the size of each."""


def read(path: Path) -> list[Contents]:
    zarr = require("zarr", "zarr", path)
    root = zarr.open(_remote_store(zarr, path) if is_remote(path) else path.absolute(), mode="r")
    if isinstance(root, zarr.Array):
        return gather(str(path), {BARE: _stored(root)}, bare=True)
    members = sorted(root.members(max_depth=None), key=lambda member: member[0])
    arrays = {name: _stored(node) for name, node in members if isinstance(node, zarr.Array)}
    if not arrays:
        raise DataError(
            f"{path} is a Zarr group in which no arrays can be found. If it is on a server that does not list "
            "folders, run zarr.consolidate_metadata on it."
        )
    for group, node in [("", root), *members]:
        if isinstance(node, zarr.Group):
            arrays = {f"{group}/{name}".lstrip("/"): scalar for name, scalar in scalars(node.attrs).items()} | arrays
    return gather(str(path), arrays)


def _remote_store(zarr: Any, path: Any) -> Any:
    try:
        return zarr.storage.FsspecStore.from_url(str(path), dict(path.storage_options), read_only=True)
    except ImportError as error:
        raise DataError(f"Zarr needs a newer fsspec to read {path}: pip install 'fsspec>=2024.12'.") from error


def _stored(array: Any) -> Stored:
    attributes = dict(array.attrs)
    dims = attributes.pop("_ARRAY_DIMENSIONS", None) or getattr(array.metadata, "dimension_names", None)
    fill = attributes.pop("_FillValue", None)
    if isinstance(fill, str) and array.dtype.kind == "f":
        # JSON has no NaN, so xarray writes a float's bytes.
        fill = struct.unpack("<d", b64decode(fill))[0]
    elif dims and array.metadata.zarr_format == 2 and (array.fill_value or "scale_factor" in attributes):
        # In version 2 xarray marks missing values with the fill value. Zero is only Zarr's default.
        fill = array.fill_value
    if isinstance(fill, int | float | np.number):
        attributes["_FillValue"] = fill
    details = {"dims": tuple(dims) if dims else None, "attributes": attributes}
    if array.dtype.kind in "OT" and array.ndim < 2:
        return Stored.of(np.array(np.asarray(array[...]).tolist(), dtype=str), **details)
    return Stored(array.shape, array.dtype, _Reader(array), **details)


class _Reader:
    """Any read unpacks whole chunks. If it wants only a part of them they are kept, as the next tends to want more."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __call__(self, key: Key) -> np.ndarray:
        array, bounds, inner, wanted = self.array, [], [], 1
        for part, size, side in zip(key, array.shape, array.chunks, strict=True):
            at = range(size)[part]
            if not (points := at if isinstance(at, range) else [at]):
                return np.asarray(array[key])
            first, wanted = points[0] // side * side, wanted * len(points)
            bounds.append((first, min(size, (points[-1] // side + 1) * side)))
            inner.append(slice(at.start - first, at.stop - first, at.step) if isinstance(at, range) else at - first)
        if 2 * wanted < prod(stop - first for first, stop in bounds) <= KEPT_BYTES // array.dtype.itemsize:
            return _unpacked(self, tuple(bounds))[tuple(inner)].copy()
        return np.asarray(array[key])


@lru_cache(maxsize=KEPT_BLOCKS)
def _unpacked(reader: _Reader, bounds: tuple[tuple[int, int], ...]) -> np.ndarray:
    return np.asarray(reader.array[tuple(slice(*ends) for ends in bounds)])
