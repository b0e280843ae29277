"""Showing a dataset with other variables, or with its axes in another order or direction."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from litepde.data.dataset import Dataset, Source
from litepde.data.grids import moved
from litepde.data.naming import canonical, same_units
from litepde.data.options import find
from litepde.data.schema import Axis, Variable
from litepde.data.sources import ROLES, Wrapped, wrap_sources
from litepde.errors import DataError

Picks = list[int | None]
"""The channel that each new one is taken from. None is an imaginary part that the data lacks: zero."""


class _Rearranged(Wrapped):
    def __init__(
        self, source: Source, picks: Mapping[str, Picks], order: list[int], flips: list[int], scalar_forcing: bool
    ) -> None:
        super().__init__(source)
        self._picks, self._scalar_forcing = picks, scalar_forcing
        self._order, self._flips = [0, 1, *(axis + 2 for axis in order)], tuple(axis + 2 for axis in flips)
        self._turned = bool(flips) or order != sorted(order)

    def _pick(self, role: str, values: np.ndarray) -> np.ndarray:
        if (picks := self._picks.get(role)) is None:
            return values
        values = values.take(np.array([pick or 0 for pick in picks], int), axis=1)
        if None in picks:
            # Multiplying keeps the NaN of masked cells.
            values[:, [pick is None for pick in picks]] *= 0
        return values

    def _turn(self, values: np.ndarray) -> np.ndarray:
        return np.flip(values.transpose(self._order), self._flips).copy() if self._turned else values

    def frames(self, index: int, time: slice) -> np.ndarray:
        return self._turn(self._pick("fields", self.source.frames(index, time)))

    def forcing(self, index: int, time: slice) -> np.ndarray:
        values = self._turn(self._pick("forcing", self.source.forcing(index, time)))
        return values[(..., *[slice(1)] * (values.ndim - 2))] if self._scalar_forcing else values

    def static(self, index: int) -> np.ndarray:
        return self._turn(self._pick("static", self.source.static(index)[None]))[0]

    def parameters(self, index: int) -> np.ndarray:
        return self._pick("parameters", self.source.parameters(index)[None])[0]


def rearranged(dataset: Dataset, *, axes: Sequence[Axis] | None = None, **wanted: tuple[Variable, ...]) -> Dataset:
    """Return the dataset with these variables of its own, found by name, and turned to run like `axes`.

    Args:
        dataset: It must have every variable that is wanted, and as many axes.
        axes: Matched by name if both sides name the same axes, and else by position.
        **wanted: New variables for any of `fields`, `static`, `parameters` and `forcing`.
    """
    schema, picks = dataset.schema, {}
    for role in ROLES:
        own: tuple[Variable, ...] = getattr(schema, role)
        chosen = _picks(dataset.name, own, wanted.get(role, own))
        if chosen != list(range(len(own))):
            picks[role] = chosen
    order = _axis_order(schema.axes, axes or schema.axes)
    turned = [schema.axes[axis] for axis in order]
    flips = [i for i, pair in enumerate(zip(turned, axes or turned, strict=True)) if _opposed(*pair)]
    for axis in flips:
        flipped = moved(turned[axis], np.flip(turned[axis].coordinates))
        turned[axis] = flipped.model_copy(update={"boundaries": flipped.boundaries[::-1]})
    schema = schema.model_copy(update={"axes": tuple(turned), **wanted})
    if not picks and not flips and order == sorted(order):
        return replace(dataset, schema=schema)
    scalar_forcing = not any(variable.gridded for variable in schema.forcing)
    trajectories = wrap_sources(dataset, lambda source: _Rearranged(source, picks, order, flips, scalar_forcing))
    return replace(dataset, schema=schema, trajectories=trajectories)


def lacking(own: Sequence[Variable], wanted: Sequence[Variable]) -> list[str]:
    """Return the names of the wanted variables that are not among `own`."""
    names = [variable.name for variable in own]
    return list(dict.fromkeys(variable.name for variable in wanted if find(variable.name, names) is None))


def _picks(source: str, own: Sequence[Variable], wanted: Sequence[Variable]) -> Picks:
    names, picks = [variable.name for variable in own], []
    for variable in wanted:
        at = names.index(find(variable.name, names) or variable.name)
        if not same_units(own[at].units, variable.units):
            raise DataError(
                f"{variable.name} is in {own[at].units} in {source}, but {variable.units} is needed. Convert it."
            )
        if own[at].part and not variable.part:
            raise DataError(f"{variable.name} is complex in {source}, but must be real. Give its real part.")
        if own[at].gridded and not variable.gridded:
            raise DataError(f"{variable.name} is a field in {source}, but must be one number for each frame.")
        picks.append(at if variable.part != "imag" else at + 1 if own[at].part else None)
    return picks


def _axis_order(own: Sequence[Axis], wanted: Sequence[Axis]) -> list[int]:
    if all(axis.named for axis in (*own, *wanted)):
        names, targets = ([canonical(axis.name) for axis in axes] for axes in (own, wanted))
        if len(set(names)) == len(names):
            # Axes that both sides know go by name, and the others keep their order.
            others = iter(axis for axis, name in enumerate(names) if name not in targets)
            return [names.index(name) if name in names else next(others) for name in targets]
    return list(range(len(own)))


def _opposed(first: Axis, second: Axis) -> bool:
    rising = [axis.coordinates[-1] > axis.coordinates[0] for axis in (first, second)]
    return first.located and second.located and rising[0] != rising[1]
