"""Shifted, flipped and rotated copies of a batch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from litepde.data.schema import Schema, Variable, labels
from litepde.data.windows import Conditions
from litepde.errors import OptionError
from litepde.plan import Stage, Symmetry
from litepde.stepping.stepper import Stepper


def _roles(schema: Schema) -> tuple[tuple[Variable, ...], ...]:
    return schema.fields, schema.static, schema.parameters, schema.forcing


def _partners(variables: tuple[Variable, ...], names: dict[str, str]) -> list[int] | None:
    """Return the channel that each one comes from when two axes trade names, if all have one."""
    order = []
    for number, variable in enumerate(variables):
        along = tuple(names.get(name, name) for name in variable.along)
        own, others = ([i for i, v in enumerate(variables) if v.along == kind] for kind in (variable.along, along))
        if len(own) != len(others):
            return None
        order.append(others[own.index(number)])
    return order


def obstacle(schema: Schema, symmetry: Symmetry) -> str | None:
    """Say why the grid or the variables do not allow a symmetry, if they do not."""
    if max(symmetry.axes) >= len(schema.axes) or len(set(symmetry.axes)) < len(symmetry.axes):
        return "the data has no such axes"
    axes = [schema.axes[number] for number in symmetry.axes]
    if any(not axis.even or axis.latitude for axis in axes):
        return "the cells differ in size"
    if unknown := set(symmetry.negate).difference(*map(labels, _roles(schema))):
        return f"there is no variable {min(unknown)!r}"
    if len({(axis.size, axis.periodic, axis.repeats_end) for axis in axes}) > 1:
        return "the axes differ in length or boundaries"
    names = {one.name: other.name for one, other in zip(axes, axes[::-1], strict=True)}
    return "a vector lacks a component" if any(_partners(role, names) is None for role in _roles(schema)) else None


class Reflection:
    """Applies one symmetry to frames and their conditions."""

    def __init__(self, schema: Schema, symmetry: Symmetry) -> None:
        if fault := obstacle(schema, symmetry):
            raise OptionError(f"The plan's symmetry of axes {list(symmetry.axes)} cannot be used: {fault}.")
        self.dims, names = [n - len(schema.axes) for n in symmetry.axes], [schema.axes[n].name for n in symmetry.axes]
        self.cell, self.channels = [1] * len(schema.axes), []
        for variables in _roles(schema):
            turns = [(v.label in symmetry.negate) + v.along.count(names[0]) * (len(names) == 1) for v in variables]
            signs = torch.tensor([(-1.0) ** count for count in turns]) if any(count % 2 for count in turns) else None
            order = _partners(variables, dict(zip(names, names[::-1], strict=True)))
            self.channels.append((None if order == list(range(len(variables))) else order, signs))

    def __call__(self, frames: Tensor, conditions: Conditions) -> tuple[Tensor, Conditions]:
        results = []
        for values, axis, (order, signs) in zip((frames, *conditions), (2, 1, 1, 2), self.channels, strict=True):
            gridded = values.ndim > 2
            if gridded and values.numel():
                values = values.flip(self.dims) if len(self.dims) == 1 else values.transpose(*self.dims).contiguous()
            if order is not None:
                values = values.index_select(axis, torch.tensor(order))
            results.append(values if signs is None else values * signs.view(-1, *self.cell * gridded))
        return results[0], Conditions(*results[1:])


class Augmenter:
    """Moves a whole batch alike, by the shifts and symmetries of a stage."""

    def __init__(self, stepper: Stepper, stage: Stage) -> None:
        self.axes = stepper.blueprint.data.axes
        wrapping = [number for number, axis in enumerate(self.axes) if axis.periodic and axis.even]
        self.shifts = [number for number in stage.shifts if number in wrapping]
        if (self.shifts or stage.symmetries) and stepper.holes is not None:
            raise OptionError("The data has a fixed mask, which cannot move. Remove the plan's shifts and symmetries.")
        self.reflections = [Reflection(stepper.blueprint.data, symmetry) for symmetry in stage.symmetries]

    def _shifted(self, values: Tensor, distances: list[int]) -> Tensor:
        if values.ndim < 3 or not values.numel():
            return values
        for number, distance in zip(self.shifts, distances, strict=True):
            axis, dim = self.axes[number], number - len(self.axes)
            if values.shape[dim] > 1:
                values = values.narrow(dim, 0, axis.size - axis.repeats_end).roll(distance, dim)
                values = torch.cat([values, values.narrow(dim, 0, 1)], dim) if axis.repeats_end else values
        return values

    def __call__(
        self, frames: Tensor, conditions: Conditions, random: np.random.Generator
    ) -> tuple[Tensor, Conditions]:
        distances = [int(random.integers(self.axes[number].size)) for number in self.shifts]
        frames, *others = (self._shifted(values, distances) for values in (frames, *conditions))
        conditions = Conditions(*others)
        for reflection in self.reflections:
            if random.random() < 0.5:
                frames, conditions = reflection(frames, conditions)
        return frames, conditions


def augmenters(steppers: Sequence[Stepper], stage: Stage) -> list[Augmenter]:
    """Return one for each dataset, refusing a shift that none of them can take."""
    made = [Augmenter(stepper, stage) for stepper in steppers]
    if idle := set(stage.shifts).difference(*(each.shifts for each in made)):
        raise OptionError(f"The plan shifts axis {min(idle)}, which is no even, periodic axis of the data.")
    return made
