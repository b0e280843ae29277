"""Masks and stray values. Cells missing throughout a trajectory are a mask; nothing else may be not finite."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from math import prod

import numpy as np

from litepde.data.dataset import Dataset, Source, Trajectory
from litepde.data.schema import Schema, Variable, labels
from litepde.data.sources import Wrapped
from litepde.errors import DataError

Read = Callable[[int, slice], np.ndarray]


def obstacles(schema: Schema, source: Source, index: int) -> np.ndarray | None:
    """Return where the mask that the user named is non-zero."""
    return None if schema.mask is None else source.static(index)[labels(schema.static).index(schema.mask)] != 0


def checked(dataset: Dataset) -> Dataset:
    """Return the dataset with NaN inside obstacles, and with values checked whenever they are read."""
    return dataset.holding(replace(t, source=_Checked(t, dataset.schema)) for t in dataset)


class _Checked(Wrapped):
    """One trajectory, whose mask is what the first and last frames of its span both lack."""

    def __init__(self, trajectory: Trajectory, schema: Schema) -> None:
        super().__init__(trajectory.source)
        self._trajectory, self._schema = trajectory, schema
        self._missing: dict[str, np.ndarray] = {}

    @cached_property
    def _packed_obstacles(self) -> np.ndarray | None:
        inside = obstacles(self._schema, self.source, self._trajectory.index)
        return None if inside is None else np.packbits(inside)

    def _masked(self, values: np.ndarray, variables: tuple[Variable, ...]) -> np.ndarray:
        """Blank the obstacles in (..., variable, *grid)."""
        if self._packed_obstacles is None or not any(variable.gridded for variable in variables):
            return values
        blank = [variable.gridded and variable.name != self._schema.mask for variable in variables]
        inside = _unpacked(self._packed_obstacles, self._schema.grid)
        return np.where(np.multiply.outer(blank, inside), np.nan, values)

    def frames(self, index: int, time: slice) -> np.ndarray:
        return self._series("fields", self.source.frames, time)

    def forcing(self, index: int, time: slice) -> np.ndarray:
        return self._series("forcing", self.source.forcing, time)

    def _series(self, role: str, read: Read, time: slice) -> np.ndarray:
        variables, index = getattr(self._schema, role), self._trajectory.index
        values = self._masked(read(index, time), variables)
        if not variables:
            return values
        finite = np.isfinite(values)
        if role not in self._missing and finite.all():
            return values
        if role not in self._missing:
            span = self._trajectory.span
            ends = [self._masked(read(index, slice(at, at + 1)), variables) for at in (span[0], span[-1])]
            missing = np.isnan(ends[0][0]) & np.isnan(ends[1][0])
            # A variable with no values at all is not masked, but lost.
            missing[missing.reshape(len(missing), -1).all(axis=1)] = False
            self._missing[role] = np.packbits(missing)
        missing = _unpacked(self._missing[role], values.shape[1:])
        if (wrong := (finite == missing) | np.isinf(values)).any():
            frame, channel, *cell = np.unravel_index(wrong.argmax(), wrong.shape)
            number = (time.start or 0) + frame * (time.step or 1)
            raise self._error(variables[channel], f", frame {number}", values[(frame, channel, *cell)], cell)
        return values

    def static(self, index: int) -> np.ndarray:
        variables = self._schema.static
        values = self.source.static(index)
        if self._schema.mask is not None:
            values = self._masked(values, variables)
            mask = labels(variables).index(self._schema.mask)
            values[mask] = np.nan_to_num(values[mask], nan=1)
        if variables and not np.isfinite(values).all():
            for variable, field in zip(variables, values, strict=True):
                if (wrong := np.isinf(field) | np.isnan(field).all()).any():
                    cell = np.unravel_index(wrong.argmax(), wrong.shape)
                    raise self._error(variable, "", field[cell], list(cell))
        return values

    def parameters(self, index: int) -> np.ndarray:
        values = self.source.parameters(index)
        if values.size and not (finite := np.isfinite(values)).all():
            raise self._error(self._schema.parameters[finite.argmin()], "", values[finite.argmin()], [])
        return values

    def _error(self, variable: Variable, when: str, value: np.ndarray, cell: list[np.intp]) -> DataError:
        where = f" at grid index {tuple(map(int, cell))}" if variable.gridded else ""
        found = f"has a value{where}, where other frames have none" if np.isfinite(value) else f"is {value}{where}"
        frames = " leave those frames out with --frames," if when and not self._schema.steady else ""
        return DataError(
            f"In {self._trajectory}{when}, {variable.name} {found}. Values may be missing (NaN) only at the same "
            f"cells throughout a trajectory, and never infinite. Mend the values,{frames} or leave the run out."
        )


def _unpacked(bits: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.unpackbits(bits, count=prod(shape)).view(bool).reshape(shape)
