"""Arrays that lie in a file as they would in memory, read a block at a time.

They are not simply memory-mapped: mapped pages count as the process's memory, for which a scheduler kills
jobs, a file that shrinks under a map crashes the process, and a remote file has no map.
"""

import threading
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from litepde.data.formats import handles
from litepde.data.formats.handles import Handle
from litepde.data.formats.places import is_remote, open_binary
from litepde.data.stored import Key, Stored

GAP_BYTES = 2**14
"""Reading through a gap of this size costs less than skipping it."""
BUFFER_BYTES = 2**24


class RawFile:
    """The arrays of one file, which share a handle."""

    def __init__(self, path: Path) -> None:
        whole, size = path.absolute(), path.stat().st_size
        self._size = size
        self._open = Handle(lambda: {"file": open_binary(whole), "lock": threading.Lock()})
        small = size <= handles.MOST_BYTES and not is_remote(path)
        self._mapped = Handle(lambda: {"bytes": np.memmap(whole, mode="r")}, resident=size) if small else None

    def stored(
        self, offset: int, shape: tuple[int, ...], dtype: np.dtype, strides: Sequence[int], **details: Any
    ) -> Stored:
        """Return the array whose first value is `offset` bytes into the file."""
        if (end := offset + _span(shape, strides, dtype)) > self._size and prod(shape):
            raise EOFError(f"it has {self._size} bytes of at least {end}")

        def read(key: Key) -> np.ndarray:
            start, counts, steps = offset, [], []
            for part, size, stride in zip(key, shape, strides, strict=True):
                at = range(size)[part]
                start += stride * (at.start if isinstance(at, range) else at)
                if isinstance(at, range):
                    counts.append(len(at))
                    steps.append(stride * at.step)
            if not prod(counts):
                return np.empty(counts, dtype)
            if self._mapped and _scattered(counts, steps, dtype):
                return np.ndarray(counts, dtype, self._mapped.arrays()["bytes"], start, steps)
            return self._block(start, counts, steps, dtype)

        return Stored(shape, dtype, read, **details)

    def _block(self, start: int, counts: list[int], steps: list[int], dtype: np.dtype) -> np.ndarray:
        span = _span(counts, steps, dtype)
        if span > 2 * prod(counts) * dtype.itemsize:
            step, axis = max((step, axis) for axis, step in enumerate(steps) if counts[axis] > 1)
            # Values far apart are read one index of the slowest axis at a time, and close ones a buffer at a time.
            gap = counts[axis] * step - span
            size = 1 if gap > GAP_BYTES else max(1, BUFFER_BYTES // step)
            if size < counts[axis]:
                out = np.empty(counts, dtype)
                for first in range(0, counts[axis], size):
                    part = out[(slice(None),) * axis + (slice(first, first + size),)]
                    part[...] = self._block(start + first * step, list(part.shape), steps, dtype)
                return out
        buffer, opened = np.empty(span, np.uint8), self._open.arrays()
        with opened["lock"]:
            opened["file"].seek(start)
            if opened["file"].readinto(buffer.data) != span:
                raise EOFError("it has become shorter since it was opened")
        return np.ndarray(counts, dtype, buffer, 0, steps)


def dense_strides(shape: Sequence[int], dtype: np.dtype, *, fortran: bool = False) -> list[int]:
    return [dtype.itemsize * prod(shape[:axis] if fortran else shape[axis + 1 :]) for axis in range(len(shape))]


def _span(counts: Sequence[int], steps: Sequence[int], dtype: np.dtype) -> int:
    return dtype.itemsize + sum((count - 1) * step for count, step in zip(counts, steps, strict=True))


def _scattered(counts: list[int], steps: list[int], dtype: np.dtype) -> bool:
    """Tell whether the values come a few at a time from all over, as when trajectories are the last axis."""
    wanted = span = dtype.itemsize
    if _span(counts, steps, dtype) < 2**20:
        return False
    for step, count in sorted(zip(steps, counts, strict=True)):
        span += (count - 1) * step
        if span > 8 * wanted * count:
            return wanted < 1024
        wanted *= count
    return False
