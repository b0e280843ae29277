"""Grid axes: making one from coordinates, and telling whether two cover the same domain."""

import numpy as np

from litepde.data.naming import canonical
from litepde.data.schema import Axis, Boundary, Schema
from litepde.data.stored import Stored
from litepde.errors import DataError

_UNEVEN = 0.02
"""Spacings within this share of their mean count as even, since coordinates are often rounded."""


def make_axis(source: str, name: str, size: int, stored: Stored | None, *, named: bool) -> Axis:
    """Return the axis with these coordinates, which may be the edges of its cells."""
    raw = np.zeros(1) if stored is None else stored.values().ravel()
    if stored is None or (raw == raw[0]).all():
        return index_axis(Axis(name=name, coordinates=(0,), named=named), size)
    points = raw.astype(float)
    units = stored.units or ""
    if _is_longitude(name, units):
        points = np.unwrap(points, period=360)
    steps = np.diff(points)
    if len(np.unique(points)) <= len(points) // 2:
        raise DataError(
            f"The {name} coordinates of {source} repeat, as those of a flattened grid do. Reshape the fields so "
            "that each direction has an axis of its own."
        )
    if not ((steps > 0).all() or (steps < 0).all()):
        at = int(np.argmin(steps * np.sign(np.nanmedian(steps)) > 0))
        raise DataError(
            f"The {name} coordinates of {source} are out of order at index {at} ({points[at]:g}, then "
            f"{points[at + 1]:g}). Sort the data along {name}, so that neighbours in the array are neighbours."
        )
    rounding = 2 * float(np.spacing(np.abs(raw).max())) if raw.dtype.kind == "f" else 0
    even = bool(np.abs(steps - steps.mean()).max() <= _UNEVEN * abs(steps.mean()) + rounding)
    if len(points) == size + 1:
        points = (points[1:] + points[:-1]) / 2
    northward = canonical(name) in ("lat", "rlat") or units.casefold().endswith(("north", "_n"))
    latitude = northward and "rad" not in units and bool(np.abs(points).max() <= 90)
    return Axis(
        name=name, coordinates=tuple(points.tolist()), units=stored.units, even=even, latitude=latitude, named=named
    )


def _is_longitude(name: str, units: str) -> bool:
    return (canonical(name) == "lon" and "rad" not in units) or units.casefold().endswith(("east", "_e"))


def index_axis(axis: Axis, size: int) -> Axis:
    """Return the axis with `size` points and no coordinates."""
    return axis.model_copy(update={"coordinates": tuple(map(float, range(size))), "located": False})


def moved(axis: Axis, points: np.ndarray) -> Axis:
    return axis.model_copy(update={"coordinates": tuple(points.tolist())})


def stated_boundaries(axis: Axis, stored: Stored | None) -> tuple[Boundary, Boundary] | None:
    """Return the boundaries that an axis's coordinates or attributes state."""
    attributes = stored.attributes if stored else {}
    words = str(attributes.get("boundaries", "")).split()
    kinds: list[Boundary] = [kind for word in words for kind in ("periodic", "wall", "open") if word == kind]
    if len(kinds) == 2 and kinds.count("periodic") != 1:
        return kinds[0], kinds[1]
    if axis.latitude:
        return "open", "open"
    if axis.located and _is_longitude(axis.name, axis.units or ""):
        span, cell = abs(axis.coordinates[-1] - axis.coordinates[0]), axis.spacing()[-1]
        if min(abs(span + cell - 360), abs(span - 360)) < cell / 4:
            return "periodic", "periodic"
        if axis.units:
            return "open", "open"
    return None


def extent(axis: Axis) -> str:
    return f"{axis.coordinates[0]:.6g} to {axis.coordinates[-1]:.6g}{f' {axis.units}' if axis.units else ''}"


def _ends(axis: Axis) -> np.ndarray:
    return np.array([axis.coordinates[0], axis.coordinates[-1]])


def _step(axis: Axis) -> float:
    return (axis.coordinates[-1] - axis.coordinates[0]) / (axis.size - 1)


def same_points(first: Axis, second: Axis, *, cells: float = 0.05) -> bool:
    """Tell whether two axes have the same points, to within a share of a cell."""
    if first.size != second.size:
        return False
    return bool((np.abs(np.subtract(first.coordinates, second.coordinates)) <= cells * first.spacing()).all())


def _domains(axis: Axis, *, may_repeat: bool) -> np.ndarray:
    """Return the ends that the domain has if the points are nodes, cell centres, or nodes with ends left out."""
    margins = np.array([(0, 0), (-0.5, 0.5), (0, 1), (-1, 0), (-1, 1), *([(-0.5, -0.5)] if may_repeat else [])])
    return _ends(axis) + margins * _step(axis)


def same_domain(model: Axis, data: Axis) -> bool:
    """Tell whether two axes that run the same way cover the same interval, at any resolution."""
    if not (model.even and data.even):
        if model.size == data.size:
            return same_points(model, data, cells=0.25)
        ends = np.abs(np.subtract(_ends(model), _ends(data)))
        return bool((ends <= np.maximum(model.spacing()[[0, -1]], data.spacing()[[0, -1]])).all())
    cells = abs(_step(model)), abs(_step(data))
    if abs(cells[0] - cells[1]) * model.size < 0.1 * cells[0]:
        # At one spacing, another count or a shift of a whole cell is a crop and not a convention.
        shifts = np.abs(np.subtract(_ends(model), _ends(data))) / cells[0]
        if model.periodic:
            return bool(shifts[0] <= 1.05 and data.size - (model.size - model.repeats_end) in (0, 1))
        return bool(shifts.max() <= 0.55)
    gaps = _domains(model, may_repeat=model.repeats_end)[:, None] - _domains(data, may_repeat=model.periodic)
    return bool(np.abs(gaps).max(axis=-1).min() <= 0.1 * min(cells))


def repeats_end(model: Axis, data: Axis) -> bool:
    """Tell whether the last point of `data` is one period of the model's axis from its first."""
    period = abs(_step(model)) * (model.size - model.repeats_end)
    return model.periodic and abs(abs(_step(data)) * (data.size - 1) - period) < abs(_step(data)) / 4


def axes_at(schema: Schema, grid: tuple[int, ...]) -> tuple[Axis, ...]:
    """Return a model's axes at another resolution of the same domain."""
    if len(grid) != len(schema.axes) or min(grid) < 2:
        raise DataError(
            f"The model works on grids like {schema.grid}, with {len(schema.axes)} axes, but got {tuple(grid)}."
        )
    return tuple(axis_at(axis, size) for axis, size in zip(schema.axes, grid, strict=True))


def axis_at(axis: Axis, size: int) -> Axis:
    if size == axis.size:
        return axis
    if not axis.located:
        return index_axis(axis, size)
    if not axis.even:
        raise DataError(
            f"The model's axis {axis.name} has {axis.size} unevenly spaced points, and the data has {size} with "
            "no coordinates. Give data on the model's own points, or with its coordinates."
        )
    first, last, step = axis.coordinates[0], axis.coordinates[-1], _step(axis)
    # Points are cell centres if the domain then begins at zero or, being periodic, is symmetric about it.
    telltales = (first - step / 2, last + step / 2, *([first + last] if axis.periodic else []))
    if not axis.repeats_end and min(map(abs, telltales)) < 0.01 * abs(step):
        return moved(axis, first - step / 2 + (np.arange(size) + 0.5) * step * axis.size / size)
    if axis.periodic and not axis.repeats_end:
        return moved(axis, np.linspace(first, last + step, size, endpoint=False))
    return moved(axis, np.linspace(first, last, size))
