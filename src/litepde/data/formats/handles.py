"""A bound on the files that are open, and on the memory held by those that cannot be read in part."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from litepde.data.stored import Stored

MOST_FILES = 64
MOST_BYTES = 2**30

_lock = threading.RLock()
_recent: OrderedDict[weakref.ref["Handle"], int] = OrderedDict()


class Handle:
    """A file's arrays by name, opened when needed and let go when other files have been used since.

    Letting go only drops a reference. The file closes when the last thread reading it has finished, or
    when the dataset is discarded.
    """

    def __init__(self, load: Callable[[], Mapping[str, Any]], *, resident: int = 0) -> None:
        """`resident` is how many bytes stay in memory while the file is open."""
        self._load, self._resident = load, resident
        self._arrays: Mapping[str, Any] | None = None

    def arrays(self) -> Mapping[str, Any]:
        with _lock:
            key: weakref.ref[Handle] = weakref.ref(self)
            if self._arrays is None:
                self._arrays = self._load()
                _recent[key] = self._resident
                _trim()
            _recent.move_to_end(key)
            return self._arrays

    def stored(self, name: str, shape: tuple[int, ...], dtype: np.dtype, **details: Any) -> Stored:
        return Stored(shape, dtype, lambda key: self.arrays()[name][key], **details)

    def all_stored(self) -> dict[str, Stored]:
        return {name: self.stored(name, array.shape, array.dtype) for name, array in self.arrays().items()}


def _trim() -> None:
    for key in [key for key in _recent if key() is None]:
        del _recent[key]
    while len(_recent) > MOST_FILES or (len(_recent) > 1 and sum(_recent.values()) > MOST_BYTES):
        if handle := _recent.popitem(last=False)[0]():
            handle._arrays = None
