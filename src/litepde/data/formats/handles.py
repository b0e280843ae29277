"""A bound on the files that are open, and on the memory held by those that cannot be read in part."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from litepde.data.stored import Stored

MOST_FILES = 64
MOST_BYTES = 2**30
MOST_HELD = 4096

_lock = threading.RLock()
_files: OrderedDict[weakref.ref["Handle"], int] = OrderedDict()
_held: OrderedDict[weakref.ref["Handle"], int] = OrderedDict()


class Handle:
    """A file's arrays by name, opened when needed and let go when other files have been used since.

    Letting go only drops a reference. The file closes when the last thread reading it has finished, or
    when the dataset is discarded. Another process opens the file for itself.
    """

    def __init__(self, load: Callable[[], Mapping[str, Any]], *, resident: int = 0, closes: bool = False) -> None:
        """`resident` is how many bytes stay in memory after loading, and `closes` says that no file stays open."""
        self._load, self._resident, self._closes = load, resident, closes
        self._arrays: Mapping[str, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_arrays": None}

    def arrays(self) -> Mapping[str, Any]:
        with _lock:
            key: weakref.ref[Handle] = weakref.ref(self)
            recent = _held if self._closes else _files
            if self._arrays is None:
                arrays = self._load()
                _trim(_files, MOST_FILES - 1, self._resident)
                if self._resident:
                    _trim(_held, MOST_HELD - 1, self._resident)
                self._arrays, recent[key] = arrays, self._resident
            recent.move_to_end(key)
            return self._arrays

    def release(self) -> None:
        with _lock:
            self._arrays = None
            (_held if self._closes else _files).pop(weakref.ref(self), None)

    def stored(self, name: str, shape: tuple[int, ...], dtype: np.dtype, **details: Any) -> Stored:
        return Stored(shape, dtype, lambda key: self.arrays()[name][key], **details)

    def all_stored(self) -> dict[str, Stored]:
        return {name: self.stored(name, array.shape, array.dtype) for name, array in self.arrays().items()}


def _trim(recent: OrderedDict[weakref.ref[Handle], int], most: int, wanted: int) -> None:
    """Let go of the oldest until no more than `most` are left, with room for `wanted` more bytes."""
    for key in [key for key in recent if key() is None]:
        del recent[key]
    total = sum(recent.values())
    while len(recent) > most or (wanted and total and total + wanted > MOST_BYTES):
        key, size = recent.popitem(last=False)
        total -= size
        if handle := key():
            handle._arrays = None


def _after_fork() -> None:
    """Close the parent's files in a worker, since the two would share one position in each."""
    global _lock
    _lock = threading.RLock()
    _trim(_files, 0, 0)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
