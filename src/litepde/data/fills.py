"""Numbers such as -9999 that stand for missing values, in data that does not say so."""

import numpy as np

from litepde.data.checking import obstacles
from litepde.data.dataset import Dataset
from litepde.errors import DataError

_CUSTOMARY = (999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 32767, 32768, 65535, 1e10, 9.99e8)
_ENORMOUS = 1e19


def is_customary(value: float) -> bool:
    """Say whether this is one of the numbers that people write in place of a missing value."""
    return abs(value) >= _ENORMOUS or bool(np.isclose(abs(value), _CUSTOMARY, rtol=1e-7).any())


def refuse_fill_values(dataset: Dataset) -> None:
    """Refuse a field whose first frame repeats a customary fill value, far from all its other values."""
    trajectory = dataset.trajectories[0]
    inside = obstacles(dataset.schema, trajectory.source, trajectory.index)
    for variable, field in zip(dataset.schema.fields, trajectory.frames(0, 1)[0], strict=True):
        values = field[np.isfinite(field) if inside is None else np.isfinite(field) & ~inside].astype(float)
        fill = values[np.abs(values).argmax()] if values.size else 0
        if not is_customary(fill):
            continue
        others = values[values != fill]
        # A start of two levels, such as a hot patch in a cold plate, is no fill value however large.
        if values.size - others.size < 2 or len(np.unique(others)) < 8:
            continue
        if np.abs(others - fill).min() > max(0.5 * abs(fill), 3 * np.ptp(others)):
            raise DataError(
                f"In {trajectory}, {variable.name} is {fill:g} in {values.size - others.size} cells, and otherwise "
                f"lies in {others.min():.6g} to {others.max():.6g}. That looks like a mark for missing values. Set "
                "those cells to NaN, give the variable a _FillValue attribute, or name a mask of them in --mask."
            )
