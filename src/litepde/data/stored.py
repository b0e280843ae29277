"""Lazy named arrays: what every format yields, and all that the rest of the package sees of it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Literal

import numpy as np

from litepde.data.schema import Boundary

Key = tuple[int | slice, ...]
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
        return np.asarray(self.read((slice(None),) * len(self.shape)))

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
    split: Literal["train", "valid", "test"] | None = None
    notes: tuple[str, ...] = ()


def short_names(paths: Iterable[str]) -> dict[str, str]:
    """Map paths such as `results/flow/u` to their last parts, where that keeps them apart."""
    leaves = {path: path.rpartition("/")[2] for path in paths}
    counts = Counter(leaves.values())
    return {path: leaf if counts[leaf] == 1 else path for path, leaf in leaves.items()}


def text(value: Any) -> str:
    """Return a name or attribute as text, however the file's writer stored it."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
