"""What a dataset is, apart from its numbers. A model saves the schema of its training data."""

from functools import reduce
from typing import Literal

import numpy as np
from jaxtyping import Float
from pydantic import BaseModel, ConfigDict, Field

Boundary = Literal["periodic", "wall", "open"]


class Record(BaseModel):
    """An immutable, validated record that rejects unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Axis(Record):
    """One axis of the grid."""

    name: str
    coordinates: tuple[float, ...] = Field(min_length=1)
    located: bool = True
    """False when the data gave no coordinates, and they are just 0, 1, 2, ..."""
    units: str | None = None
    boundaries: tuple[Boundary, Boundary] = ("open", "open")
    """At the first and at the last point."""
    repeats_end: bool = False
    """The axis is periodic, and its last point is a copy of its first."""
    even: bool = True
    latitude: bool = False
    """Coordinates are degrees north, so cells shrink towards the poles."""
    named: bool = True
    """False when the name is ours, so that the axis matches those of other data by position."""

    @property
    def size(self) -> int:
        return len(self.coordinates)

    @property
    def periodic(self) -> bool:
        return self.boundaries[0] == "periodic"

    def spacing(self) -> Float[np.ndarray, " point"]:
        """Return the width of each cell, in the axis's units."""
        if self.size == 1:
            return np.ones(1)
        widths = np.abs(np.gradient(self.coordinates))
        return np.full(self.size, widths.mean()) if self.even else widths

    def weights(self) -> Float[np.ndarray, " point"]:
        """Return each cell's share of the axis. A repeated end point has none."""
        weights = self.spacing()
        if self.latitude:
            weights = weights * np.cos(np.radians(self.coordinates)).clip(1e-6)
        if self.repeats_end:
            weights[-1] = 0
        return weights / weights.sum()


class Variable(Record):
    """One real channel: a field, a component of one, or a parameter."""

    name: str
    units: str | None = None
    part: Literal["real", "imag"] | None = None
    """A complex variable is two channels of one name, the real part and then the imaginary one."""
    along: tuple[str, ...] = ()
    """For a component of a vector or tensor, the axes that it points along."""
    gridded: bool = True
    """False for a parameter, and for forcing that is one number per frame."""

    @property
    def label(self) -> str:
        """The name, made unique for the two parts of a complex variable."""
        return f"{self.name}.{self.part}" if self.part else self.name


class Clock(Record):
    """The time axis."""

    name: str = "time"
    step: float | None = None
    """Mean time between frames, in days for dated data. None when the data does not say."""
    units: str | None = None
    calendar: str | None = None
    """The CF calendar of dated data."""
    months: int | None = None
    """The step in calendar months, when it is a whole number of them."""
    stride: int = 1
    """How many stored frames make one step, after `frames` has skipped some."""


class Schema(Record):
    """The grid, the variables by role, and the time step.

    A steady problem has no clock. Each sample is then a trajectory of one frame: its targets are the
    `fields`, and its inputs are the `static` fields and `parameters`.
    """

    axes: tuple[Axis, ...] = Field(min_length=1, max_length=3)
    fields: tuple[Variable, ...] = Field(min_length=1)
    static: tuple[Variable, ...] = ()
    parameters: tuple[Variable, ...] = ()
    forcing: tuple[Variable, ...] = ()
    clock: Clock | None = Clock()
    constants: dict[str, float] = {}
    """Scalars that are the same throughout the data. New data may not state other values."""
    mask: str | None = None
    """The static field that is non-zero where cells are left out, if the user named one."""
    named: bool = True
    """False when the fields came as a bare array, so that their names are ours and match by position."""
    stored_axes: tuple[str, ...] = ()
    """The `--axes` line of the data as it was stored, by which files laid out like it are read."""
    stored_names: dict[str, str] = {}
    """What the data called the fields that the user named."""

    @property
    def steady(self) -> bool:
        return self.clock is None

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    def weights(self) -> Float[np.ndarray, "*grid"]:
        """Return each cell's share of the domain, by which every mean over the grid is weighted."""
        return reduce(np.multiply.outer, (axis.weights() for axis in self.axes))


def labels(variables: tuple[Variable, ...]) -> list[str]:
    """Return the unique name of each channel."""
    return [variable.label for variable in variables]
