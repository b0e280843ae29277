"""The even, cell-centred grid on which every family is solved and stored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, prod

import numpy as np
from jaxtyping import Float

from litepde.data.schema import Axis, Boundary
from litepde.errors import OptionError

Sides = tuple[Boundary, Boundary]
PERIODIC: Sides = ("periodic", "periodic")
OPEN: Sides = ("open", "open")
WALLS: Sides = ("wall", "wall")

SMALLEST = 8
"""The fewest cells along an axis."""


@dataclass(frozen=True)
class Grid:
    """A box cut into equal cells. Values belong to cell centres, so a finer grid averages down exactly."""

    shape: tuple[int, ...]
    limits: tuple[tuple[float, float], ...]
    boundaries: tuple[Sides, ...]

    @classmethod
    def cube(cls, shape: tuple[int, ...], low: float, high: float, sides: Sides = PERIODIC) -> "Grid":
        """Return a grid with the same limits and boundaries on every axis."""
        return cls(shape, ((low, high),) * len(shape), (sides,) * len(shape))

    @property
    def dimensions(self) -> int:
        return len(self.shape)

    @property
    def cells(self) -> int:
        return prod(self.shape)

    @property
    def lengths(self) -> tuple[float, ...]:
        return tuple(high - low for low, high in self.limits)

    @property
    def spacing(self) -> tuple[float, ...]:
        return tuple(length / size for length, size in zip(self.lengths, self.shape, strict=True))

    @cached_property
    def points(self) -> tuple[Float[np.ndarray, "*#grid"], ...]:
        """The coordinates of the cell centres, one array per axis, shaped to broadcast together."""
        lines = (
            low + (np.arange(size) + 0.5) * step
            for (low, _), size, step in zip(self.limits, self.shape, self.spacing, strict=True)
        )
        return np.meshgrid(*lines, indexing="ij", sparse=True)

    def axes(self) -> tuple[Axis, ...]:
        return tuple(
            Axis(name=name, coordinates=tuple(points.ravel().tolist()), boundaries=sides)
            for name, points, sides in zip("xyz", self.points, self.boundaries, strict=False)
        )

    def refined(self, factors: int | Sequence[int]) -> "Grid":
        return replace(self, shape=tuple(np.multiply(self.shape, factors).tolist()))

    def sampling(self) -> "Grid":
        """Return a refinement on which to draw an initial state with jumps, before averaging it down."""
        return self.refined([ceil(256 / size) for size in self.shape])

    def average(self, values: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
        """Average values whose last axes lie on a refined copy of this grid over this grid's cells."""
        for axis, size in enumerate(self.shape, start=values.ndim - self.dimensions):
            if (factor := values.shape[axis] // size) > 1:
                blocks = values.reshape(*values.shape[:axis], size, factor, *values.shape[axis + 1 :])
                # Adding slices fixes the order of the sum, which `mean` chooses from the array's shape.
                values = np.asarray(sum(np.moveaxis(blocks, axis + 1, 0))) / factor
        return values

    def bump(self, centre: Float[np.ndarray, " axis"], width: float) -> Float[np.ndarray, "*grid"]:
        """Return exp(-r² / 2 width²) about a point, wrapped round the periodic axes."""
        bump = np.ones(())
        for points, middle, length, sides in zip(self.points, centre, self.lengths, self.boundaries, strict=True):
            images = (-length, 0, length) if sides == PERIODIC else (0,)
            bump = bump * sum(np.exp(-0.5 * ((points - middle + shift) / width) ** 2) for shift in images)
        return bump


def parse_shape(given: int | str | Sequence[int]) -> int | tuple[int, ...]:
    """Return the cells per axis from 64, "64", "64x48" or (64, 48). A lone number suits any dimension."""
    parts = re.split(r"[x×,]", given.lower()) if isinstance(given, str) else np.ravel(given).tolist()
    sizes = [str(part).strip() for part in parts]
    if not 1 <= len(sizes) <= 3 or not all(size.isdecimal() and int(size) >= SMALLEST for size in sizes):
        raise OptionError(
            f"--grid {given!r} is not a grid. Give one to three whole numbers of cells, each at least "
            f"{SMALLEST}, as in 64, 64x48 or 32x32x32."
        )
    return int(sizes[0]) if len(sizes) == 1 and np.ndim(given) == 0 else tuple(map(int, sizes))


def shape_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))
