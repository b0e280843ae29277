"""`Dataset`: trajectories that share a `Schema`, read only when asked for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np
from jaxtyping import Float, Inexact

from litepde.data.channels import to_outer
from litepde.data.schema import Schema
from litepde.display import notebook
from litepde.errors import DataError

CHUNK_VALUES = 2**22
"""How many numbers a pass over the data reads at a time."""


class Source(Protocol):
    """Where the numbers of some trajectories come from: a file, or arrays in memory.

    Arrays are real and in the schema's order, float64 if float32 would lose digits and float32
    otherwise, with NaN in masked cells. A value that is not finite and not masked raises `DataError`
    when it is read. Callers never write into what they get.
    """

    @property
    def name(self) -> str:
        """What messages call this source, such as the path as the user gave it."""
        ...

    def frames(self, index: int, time: slice) -> Float[np.ndarray, "time field *grid"]: ...

    def forcing(self, index: int, time: slice) -> Float[np.ndarray, "time forcing *#grid"]:
        """Return the forcing. The grid axes have length 1 when none of it is gridded."""
        ...

    def static(self, index: int) -> Float[np.ndarray, "static *grid"]: ...

    def parameters(self, index: int) -> Float[np.ndarray, " parameter"]: ...

    def times(self, index: int) -> np.ndarray | None:
        """Return every frame's time as stored (numbers, datetime64 or cftime), if there is one."""
        ...


@dataclass(frozen=True)
class Trajectory:
    """Some frames of one trajectory of a source. Frame numbers in its methods count within `span`."""

    source: Source
    index: int
    span: range
    split: Literal["train", "valid", "test"] | None = None
    """The part that the data's own layout puts it in, if it has one."""

    def __len__(self) -> int:
        return len(self.span)

    def __str__(self) -> str:
        return f"{self.source.name}, trajectory {self.index}"

    def cut(self, frames: slice) -> "Trajectory":
        return replace(self, span=self.span[frames])

    def _slice(self, start: int, stop: int | None) -> slice:
        span = self.span[start:stop]
        return slice(span.start, span.stop, span.step)

    def frames(self, start: int = 0, stop: int | None = None) -> Float[np.ndarray, "time field *grid"]:
        return self.source.frames(self.index, self._slice(start, stop))

    def forcing(self, start: int = 0, stop: int | None = None) -> Float[np.ndarray, "time forcing *#grid"]:
        """`stop` may lie past the last frame, since a forecast needs the forcing of frames to come."""
        first, step = self.span.start, self.span.step
        stop = len(self) if stop is None else stop
        return self.source.forcing(self.index, slice(first + start * step, first + stop * step, step))

    def static(self) -> Float[np.ndarray, "static *grid"]:
        return self.source.static(self.index)

    def parameters(self) -> Float[np.ndarray, " parameter"]:
        return self.source.parameters(self.index)

    def times(self) -> np.ndarray | None:
        times = self.source.times(self.index)
        return None if times is None else times[self._slice(0, None)]


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """Trajectories on one grid. `litepde.open_dataset` makes one, and `data[:8]` takes part of one."""

    schema: Schema
    trajectories: tuple[Trajectory, ...]
    notes: tuple[str, ...] = ()
    """What was assumed, left out or found amiss in reading, a sentence each."""

    def __len__(self) -> int:
        return len(self.trajectories)

    def __iter__(self) -> Iterator[Trajectory]:
        return iter(self.trajectories)

    def __getitem__(self, which: int | slice | Sequence[int]) -> "Dataset":
        return self.holding(self.trajectories[i] for i in np.atleast_1d(np.arange(len(self))[which]))

    def __repr__(self) -> str:
        from litepde.data.describing import describe

        return describe(self)

    def _repr_html_(self) -> str:
        from litepde.data.describing import facts

        return notebook(*facts(self))

    def holding(self, trajectories: Iterable[Trajectory]) -> "Dataset":
        """Return a dataset of the same kind with other trajectories."""
        return replace(self, trajectories=tuple(trajectories))

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        return tuple(map(len, self.trajectories))

    @property
    def name(self) -> str:
        """What messages call this data."""
        first, *others = dict.fromkeys(trajectory.source.name for trajectory in self)
        return f"{first} and {len(others)} more" if others else first

    def to_xarray(self) -> Any:
        """Read everything into an `xarray.Dataset`, with a variable for each field."""
        from litepde.data.labelling import whole_dataset

        return whole_dataset(self)

    def to_numpy(self) -> Inexact[np.ndarray, "trajectory time field *grid"]:
        """Read all frames, in physical units. Masked cells are NaN, and complex fields are complex."""
        return to_outer(self.to_channels(), self.schema.fields, axis=2)

    def to_channels(self) -> Float[np.ndarray, "trajectory time channel *grid"]:
        """Read all frames as real channels."""
        if len(set(self.lengths)) > 1:
            raise DataError(
                f"The trajectories of {self.name} have {min(self.lengths)} to {max(self.lengths)} frames, so "
                f"they make no one array. Take one at a time, as in data[0], or pass "
                f"frames=':{min(self.lengths)}'."
            )
        return np.stack([trajectory.frames() for trajectory in self])
