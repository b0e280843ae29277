"""From frames on a grid of any kind to the lines and upright planes that are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from jaxtyping import Float

from litepde.data.describing import describe_step
from litepde.data.naming import canonical
from litepde.data.schema import Axis, Clock, Variable
from litepde.display import counted
from litepde.report.sheets import BLACK, Curve, Panel, Span

_UPWARDNESS: dict[str, int] = {
    **dict.fromkeys(("y", "lat", "rlat", "northing", "row"), 1),
    **dict.fromkeys(("z", "height", "altitude", "depth", "lev", "level", "plev"), 2),
}


def with_units(name: str, units: str | None) -> str:
    return f"{name} ({units})" if units else name


def squared(units: str | None) -> str | None:
    return units and (f"{units}²" if units.isalpha() else f"({units})²")


def lead_time(steps: int, clock: Clock | None) -> str:
    """Return a number of steps in words, with the time that they span if the data tells."""
    if clock is None or not steps or not (clock.step or clock.months) or (clock.step == 1 and not clock.units):
        return counted(steps, "step")
    return f"{counted(steps, 'step')} ({duration(steps, clock)})"


def duration(steps: float, clock: Clock) -> str:
    months = round((clock.months or 0) * steps)
    step = (clock.step or 0) * steps
    step = step if clock.units == "days" and step < 1 else float(f"{step:.4g}")  # Those are told in hours.
    text = describe_step(clock.model_copy(update={"step": step, "months": months}))
    return text if clock.units or months else f"{text} time unit{'s' * (text != '1')}"


def time_axis(clock: Clock | None, first: float, last: float) -> tuple[Span, float]:
    """Return an axis of lead time from one step to another, and the length of a step along it."""
    units, step = "steps", 1
    if clock and clock.months:
        units, step = ("months", clock.months) if clock.months % 12 else ("years", clock.months // 12)
    elif clock and clock.step:
        units, step = clock.units, clock.step
    label = with_units("lead time", units)
    return Span(label=label, low=first * step, high=last * step, whole=float(step).is_integer()), step


@dataclass(frozen=True)
class Quantity:
    """Something to draw: a channel, or the modulus of a complex variable's two."""

    name: str
    units: str | None
    channels: tuple[int, ...]

    @property
    def label(self) -> str:
        return with_units(self.name, self.units)

    def of(self, values: Float[np.ndarray, "time channel *grid"]) -> Float[np.ndarray, "time *grid"]:
        parts = [values[:, channel] for channel in self.channels]
        return np.hypot(*parts) if len(parts) == 2 else parts[0]


def quantities(variables: Sequence[Variable]) -> list[Quantity]:
    found = []
    for i, variable in enumerate(variables):
        if variable.part == "real":
            found.append(Quantity(f"|{variable.name}|", variable.units, (i, i + 1)))
        found.append(Quantity(variable.label, variable.units, (i,)))
    return found


def marked(predicted: np.ndarray, masked: np.ndarray) -> np.ndarray:
    """Tell the two kinds of gap apart: NaN where cells are masked, and infinity where the prediction broke down."""
    return np.where(masked, np.nan, np.where(np.isfinite(predicted), predicted, np.inf))


def _span(axis: Axis) -> Span:
    points = np.sort(axis.coordinates)
    halves = np.diff(points)[[0, -1]] / 2 if axis.size > 1 else (0.5, 0.5)
    label = with_units(axis.name, axis.units if axis.located else "cells")
    return Span(label=label, low=points[0] - halves[0], high=points[-1] + halves[1])


def _cells(axis: Axis, most: int) -> np.ndarray:
    """Return the cell under each pixel, for pixels that are evenly spaced in the axis's rising coordinate."""
    span, order = _span(axis), np.argsort(axis.coordinates)
    count = min(axis.size if axis.even else 4 * axis.size, most)
    centres = span.low + (np.arange(count) + 0.5) * (span.high - span.low) / count
    points = np.array(axis.coordinates)[order]
    return order[np.searchsorted((points[1:] + points[:-1]) / 2, centres)]


@dataclass(frozen=True)
class Plane:
    """A line or a plane through the grid, at a bounded number of points.

    Attributes:
        name: Where a slice of a 3D grid lies.
        axes: The one that runs across, and then any that runs up.
        cells: An index array for each grid axis. They broadcast to (column,) or (row, column).
    """

    name: str
    axes: tuple[Axis, ...]
    cells: tuple[np.ndarray, ...]

    def take(self, values: Float[np.ndarray, "*lead grid"]) -> np.ndarray:
        return values[(..., *self.cells)].astype(np.float64)

    def picture(self, title: str, values: Float[np.ndarray, "frame row column"], colours: Span) -> Panel:
        across, up = map(_span, self.axes)
        alike = len({(axis.units or "").split("_")[0] for axis in self.axes}) == 1  # Such as degrees_east and _north.
        aspect = float(np.clip((up.high - up.low) / (across.high - across.low), 0.25, 1.5)) if alike else 0.75
        return Panel(title=title, across=across, up=up, aspect=aspect, colours=colours, shades=colours.shades(values))

    def space_time(
        self, title: str, values: Float[np.ndarray, "time column"], colours: Span, time: Span, cursor: np.ndarray
    ) -> Panel:
        shades = colours.shades(values[None, ::-1])
        across = _span(self.axes[0])
        return Panel(title=title, across=across, up=time, aspect=0.9, colours=colours, shades=shades, cursor=cursor)

    def profiles(
        self,
        title: str,
        predicted: Float[np.ndarray, "frame column"],
        scale: Span,
        truth: Float[np.ndarray, "frame column"] | None = None,
    ) -> Panel:
        cells, columns = np.unique(self.cells[0], return_index=True)
        x = np.array(self.axes[0].coordinates)[cells]
        curves = [Curve(x=x, y=predicted[:, columns])]
        if truth is not None:
            true = Curve(name="truth", x=x, y=truth[:, columns], colour=BLACK)
            curves = [Curve(name="surrogate", x=x, y=predicted[:, columns], dashed=True), true]
        return Panel(title=title, across=_span(self.axes[0]), up=scale.widened(), aspect=0.9, curves=tuple(curves))


def planes(axes: Sequence[Axis], most: int) -> list[Plane]:
    """Return what to draw of a grid, with at most `most` points a side: all of it, or its three middle slices."""
    if len(axes) == 1:
        return [Plane("", tuple(axes), (_cells(axes[0], most),))]
    found = []
    for pair in combinations(range(len(axes)), 2):
        across, up = sorted(pair, key=lambda i: _UPWARDNESS.get(canonical(axes[i].name), 0))
        cells = [np.array(axis.size // 2) for axis in axes]
        cells[across], cells[up] = _cells(axes[across], most), _cells(axes[up], most)[::-1, None]
        fixed = [axis for i, axis in enumerate(axes) if i not in pair]
        name = "".join(f"{a.name} = {a.coordinates[a.size // 2]:.4g} {a.units or ''}".strip() for a in fixed)
        found.append(Plane(name, (axes[across], axes[up]), tuple(cells)))
    return found
