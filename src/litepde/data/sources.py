"""Reading frames from named arrays, in litepde's axis order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from math import prod
from typing import Any

import numpy as np

from litepde.data.dataset import Dataset, Source, Trajectory
from litepde.data.formats import cause, unreadable
from litepde.data.layout import Layout
from litepde.data.schema import Variable
from litepde.errors import DataError, LitePDEError

ROLES = ("fields", "static", "parameters", "forcing")
"""The attributes of a `Schema` that hold variables."""


@dataclass(frozen=True)
class Channel:
    """Where a variable is stored."""

    variable: Variable
    array: str
    position: int
    """Its index among the array's components."""


def real_type(*dtypes: Any) -> np.dtype:
    """Return float32, or float64 if that would lose digits."""
    widest = np.finfo(np.result_type(np.float32, *dtypes))
    return np.dtype(np.float32 if widest.bits == 32 else np.float64)


class Block:
    """Some channels of one array, read together."""

    def __init__(self, layout: Layout, channels: Sequence[Channel]) -> None:
        array = self._array = layout.arrays[channels[0].array]
        dims, shape = [dim or "" for dim in array.dims or ()], array.shape
        self.dtype, self.count = array.dtype, len(channels)
        at = {role: [] for role in ("trajectory", "time", "field", "grid")}
        for axis, dim in enumerate(dims):
            if shape[axis] > 1 or layout.role(dim) == "time":
                at[layout.role(dim)].append(axis)
        at["grid"].sort(key=lambda axis: layout.grid.index(dims[axis]))
        kept = [*at["time"], *at["field"], *at["grid"]]
        self._key: list[int | slice] = [slice(None) if axis in kept else 0 for axis in range(len(dims))]
        self._order = [sorted(kept).index(axis) for axis in kept]
        self._time = at["time"][0] if at["time"] else None
        outer = layout.dims("trajectory")
        self._trajectory = [
            (axis, prod(layout.sizes[dim] for dim in outer[outer.index(dims[axis]) + 1 :]), shape[axis])
            for axis in at["trajectory"]
        ]
        positions = [channel.position for channel in channels]
        first, width = 0, prod(shape[axis] for axis in at["field"])
        if len(at["field"]) == 1:
            first, width = min(positions), max(positions) - min(positions) + 1
            self._key[at["field"][0]] = slice(first, first + width)
        self._shape = (-1, width, *(layout.sizes[dim] if dim in dims else 1 for dim in layout.grid))
        self._picks = [(channel.position - first, channel.variable.part == "imag") for channel in channels]
        self._whole = array.dtype.kind != "c" and positions == list(range(first, first + width))

    def read(self, index: int, time: slice) -> np.ndarray:
        """Return (time, component, *grid) in the stored type, with length 1 for axes that the array lacks."""
        key = self._key.copy()
        for axis, stride, size in self._trajectory:
            key[axis] = index // stride % size
        if self._time is not None:
            key[self._time] = time
        return np.asarray(self._array.read(tuple(key))).transpose(self._order).reshape(self._shape)

    def read_into(self, out: np.ndarray, index: int, time: slice) -> None:
        block = self.read(index, time)
        if self._whole:
            out[...] = block
            return
        for channel, (position, imaginary) in enumerate(self._picks):
            out[:, channel] = (np.imag if imaginary else np.real)(block[:, position])


class ArraySource:
    """The trajectories of one file's arrays. Values are not checked: `checking` adds that."""

    def __init__(self, name: str, layout: Layout, channels: dict[str, list[Channel]], times: np.ndarray | None) -> None:
        """`times` has one row, or one for each trajectory. Frames stored latest first are turned round."""
        self.name, self._length = name, layout.count("time")
        self._backwards = times is not None and self._length > 1 and bool((times[:, 1:] < times[:, :-1]).all())
        self._times = None if times is None else list(times[:, ::-1] if self._backwards else times)
        self._count, self._readers = layout.count("trajectory"), {}
        grid = tuple(layout.sizes[dim] for dim in layout.grid)
        for role in ROLES:
            blocks = [Block(layout, list(run)) for _, run in groupby(channels[role], lambda c: c.array)]
            gridded = role == "static" or any(channel.variable.gridded for channel in channels[role])
            shape = (len(channels[role]), *(grid if gridded else (1,) * len(grid)))
            self._readers[role] = (blocks, shape, real_type(*(block.dtype for block in blocks)))

    def _read(self, role: str, index: int, time: slice) -> np.ndarray:
        blocks, shape, dtype = self._readers[role]
        frames = range(self._length)[::-1][time][::-1] if self._backwards else range(self._length)[time]
        out = np.empty((len(frames), *shape), dtype)
        target, first = out[::-1] if self._backwards else out, 0
        try:
            for block in blocks if frames else ():
                part = target[:, first : first + block.count]
                block.read_into(part, index, slice(frames.start, frames.stop, frames.step))
                first += block.count
        except (LitePDEError, MemoryError):
            raise
        except Exception as error:
            raise unreadable(self.name, error) from cause(self.name, error)
        return out

    def frames(self, index: int, time: slice) -> np.ndarray:
        if not self._readers["fields"][0]:
            raise DataError(f"{self.name} holds inputs only, and none of the targets that this needs.")
        return self._read("fields", index, time)

    def forcing(self, index: int, time: slice) -> np.ndarray:
        return self._read("forcing", index, time)

    def static(self, index: int) -> np.ndarray:
        return self._read("static", index, slice(1))[0]

    @cached_property
    def _parameters(self) -> list[np.ndarray | None]:
        return [None] * self._count

    def parameters(self, index: int) -> np.ndarray:
        if (values := self._parameters[index]) is None:
            values = self._parameters[index] = self._read("parameters", index, slice(1)).ravel()
        return values

    def times(self, index: int) -> np.ndarray | None:
        return None if self._times is None else self._times[index % len(self._times)]


class Wrapped:
    """A source that passes everything on to another, for those that change a part to build on."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @property
    def name(self) -> str:
        return self.source.name

    def frames(self, index: int, time: slice) -> np.ndarray:
        return self.source.frames(index, time)

    def forcing(self, index: int, time: slice) -> np.ndarray:
        return self.source.forcing(index, time)

    def static(self, index: int) -> np.ndarray:
        return self.source.static(index)

    def parameters(self, index: int) -> np.ndarray:
        return self.source.parameters(index)

    def times(self, index: int) -> np.ndarray | None:
        return self.source.times(index)


def wrap_sources(dataset: Dataset, wrap: Callable[[Source], Source]) -> tuple[Trajectory, ...]:
    """Return the trajectories with each of their sources wrapped, once."""
    wrapped = {key: wrap(source) for key, source in {id(t.source): t.source for t in dataset}.items()}
    return tuple(replace(trajectory, source=wrapped[id(trajectory.source)]) for trajectory in dataset)
