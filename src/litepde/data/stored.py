"""Lazy named arrays: what every format yields, and all that the rest of the package sees of it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Literal

import numpy as np

from litepde.data.limits import check_values
from litepde.data.schema import Boundary

Key = tuple[int | slice, ...]
Part = Literal["train", "valid", "test"]
BARE = "u"
"""What we call an array that has no name."""


@dataclass(frozen=True, eq=False)
class Stored:
    """One array of a file, not yet read."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Key], np.ndarray]
    """Takes an integer or a forward slice for each axis. The result may be a view of the user's array."""
    dims: tuple[str | None, ...] | None = None
    """The name of each axis, where the file gives one."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    auxiliary: str | None = None
    """What it is, if it describes other arrays. It is then used only as a coordinate or on request."""
    components: tuple[str, ...] = ()
    """For a vector or tensor, the axes that its components point along."""
    along: tuple[str, ...] = ()
    """For one component of a vector, stored by itself, the axis that it points along."""

    @classmethod
    def of(cls, array: np.ndarray, **details: Any) -> "Stored":
        return cls(array.shape, array.dtype, array.__getitem__, **details)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def numeric(self) -> bool:
        return self.dtype.kind in "biufc"

    @property
    def units(self) -> str | None:
        return str(self.attributes.get("units", "")).strip() or None

    def values(self) -> np.ndarray:
        check_values(f"an array of shape {self.shape} that has to be read whole", self.shape)
        return np.asarray(self.read((slice(None),) * len(self.shape)))

    def part(self, axis: int, which: int | slice) -> "Stored":
        """Return the array at one index along an axis, which it then lacks, or over a range of them."""
        chosen = range(self.shape[axis])[which]
        if isinstance(chosen, int):
            return replace(
                self,
                shape=self.shape[:axis] + self.shape[axis + 1 :],
                dims=self.dims and self.dims[:axis] + self.dims[axis + 1 :],
                read=lambda key: self.read((*key[:axis], chosen, *key[axis:])),
            )

        def read(key: Key) -> np.ndarray:
            inner = chosen[key[axis]]
            at = inner if isinstance(inner, int) else slice(inner.start, inner.stop, inner.step)
            return self.read((*key[:axis], at, *key[axis + 1 :]))

        return replace(self, shape=(*self.shape[:axis], len(chosen), *self.shape[axis + 1 :]), read=read)

    def then(self, convert: Callable[[np.ndarray], np.ndarray], dtype: Any) -> "Stored":
        """Return the array with `convert` applied to each block that is read."""
        return replace(self, dtype=np.dtype(dtype), read=lambda key: convert(np.asarray(self.read(key))))


@dataclass(frozen=True)
class Contents:
    """The arrays of one file, or of one object in memory, that share a grid."""

    name: str
    arrays: Mapping[str, Stored]
    bare: bool = False
    """There is one array, and its name is ours."""
    axes: tuple[str, ...] | None = None
    """The file's own statement of `--axes`."""
    grid: tuple[str, ...] = ()
    """Dimensions that the layout declares to be the grid, whatever they are called."""
    boundaries: Mapping[str, tuple[Boundary, Boundary]] = field(default_factory=dict)
    pairs: tuple[tuple[str, ...], tuple[str, ...]] | None = None
    """The file's own statement of `--inputs` and `--targets`."""
    split: Part | tuple[Part, ...] | None = None
    """The part of the data's own split that all its trajectories belong to, or that each does."""
    notes: tuple[str, ...] = ()
    mask: str | None = None
    """The file's own statement of `--mask`."""
    source: str | None = None
    """The published layout that it follows."""
    whole: bool = False
    """Its trajectories are complete, and never pieces to join with other files."""
    single: bool = False
    """It is one of several files, which likely hold one trajectory or sample each."""
    stacked: bool = False
    """It is a series of files, and its first axis, time, is in none of them."""
    rows: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Parameters from a table: one value, or one for each trajectory."""

    def noting(self, *notes: str) -> "Contents":
        return replace(self, notes=(*self.notes, *notes))


def short_names(paths: Iterable[str]) -> dict[str, str]:
    """Map paths such as `results/flow/u` to their last parts, where that keeps them apart."""
    leaves = {path: path.rpartition("/")[2] for path in paths}
    counts = Counter(leaves.values())
    return {path: leaf if counts[leaf] == 1 else path for path, leaf in leaves.items()}


def text(value: Any) -> str:
    """Return a name or attribute as text, however the file's writer stored it."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
