"""Whether new data has a model's domain, time step and constants."""

import numpy as np

from litepde.data.dataset import Dataset
from litepde.data.describing import describe_step
from litepde.data.grids import axis_at, extent, repeats_end, same_domain
from litepde.data.naming import same_units
from litepde.data.options import find
from litepde.data.schema import Axis, Clock, Schema, labels
from litepde.data.times import JITTER, elapsed, faster
from litepde.errors import DataError


def check_unswapped(model: Schema, grid: tuple[int, ...], name: str) -> None:
    """Refuse a bare grid that is far likelier to be transposed than to be another resolution."""
    if grid != model.grid and sorted(grid) == sorted(model.grid):
        raise DataError(
            f"{name} has a grid of {grid}, which is the model's {model.grid} with its axes swapped. "
            f"Transpose it to the order {', '.join(axis.name for axis in model.axes)}."
        )


def matched_axes(model: Schema, dataset: Dataset) -> tuple[Axis, ...]:
    """Return the data's axes, which are in the model's order, with the model's boundaries."""
    grid, axes = dataset.schema.grid, []
    placed = all(ours.located and theirs.located for ours, theirs in zip(model.axes, dataset.schema.axes, strict=True))
    by_name = all(axis.named for axis in (*model.axes, *dataset.schema.axes))
    if not (placed or by_name):
        check_unswapped(model, grid, dataset.name)
    for ours, theirs in zip(model.axes, dataset.schema.axes, strict=True):
        if not theirs.located:
            axes.append(axis_at(ours, theirs.size).model_copy(update={"name": theirs.name}))
            continue
        if ours.located and not (same_units(ours.units, theirs.units) and same_domain(ours, theirs)):
            raise DataError(
                f"In {dataset.name}, {theirs.name} runs from {extent(theirs)} in {theirs.size} points, but the model "
                f"knows {extent(ours)} in {ours.size}. It works on its own domain only, at any resolution: convert "
                "the coordinates if only their units or origin differ, or else fit a model to this domain."
            )
        if ours.even != theirs.even and ours.located:
            even, uneven = ("the model's", "the data's") if ours.even else ("the data's", "the model's")
            raise DataError(
                f"Along {theirs.name} in {dataset.name}, {even} points are evenly spaced and {uneven} are not. "
                "Interpolate the data to the model's points."
            )
        repeated = repeats_end(ours, theirs) if ours.located and ours.size != theirs.size else ours.repeats_end
        axes.append(theirs.model_copy(update={"boundaries": ours.boundaries, "repeats_end": repeated}))
    return tuple(axes)


def matched_clock(model: Schema, dataset: Dataset, time_factor: int) -> Clock | None:
    """Return the data's clock with the model's step, which its own must be."""
    ours, theirs = model.clock, dataset.schema.clock
    if ours is None or theirs is None:
        return None
    if ours.step is None:
        return theirs
    needed = faster(ours, time_factor)
    months = needed.months
    if not same_units(ours.units, theirs.units):
        raise DataError(
            f"Time in {dataset.name} is in {theirs.units}, but the model's is in {ours.units}. Convert the times."
        )
    if theirs.step and needed.step and not (months and months == theirs.months):
        ratio = needed.step / theirs.step
        if abs(ratio - 1) > _tolerance(dataset):
            fix = "Interpolate the data to that step, or fit a model to this one."
            if round(ratio) > 1 and abs(ratio / round(ratio) - 1) < 0.03:
                fix = f"Pass --frames ::{round(ratio) * theirs.stride} to use only the frames that far apart."
            raise DataError(
                f"The time step of {dataset.name} is {describe_step(theirs)}, but the model needs "
                f"{describe_step(needed)}. {fix}"
            )
    return theirs.model_copy(update={"step": needed.step, "months": months, "units": theirs.units or ours.units})


def _tolerance(dataset: Dataset) -> float:
    """A mean over few or jittering steps is known less well."""
    times = max(dataset, key=len).times()
    steps = np.ones(1) if times is None else np.diff(elapsed(times))
    return 0.02 if len(steps) > 1 and np.ptp(steps) < 1e-3 * steps.mean() else JITTER


def check_constants(model: Schema, dataset: Dataset) -> None:
    """Refuse data that states another value for something that never varied in training."""
    names = labels(dataset.schema.parameters)
    for name, value in model.constants.items():
        if found := find(name, names):
            stated = np.array([trajectory.parameters()[names.index(found)] for trajectory in dataset])
        elif found := find(name, list(dataset.schema.constants)):
            stated = np.array([dataset.schema.constants[found]])
        else:
            continue
        if (other := stated[~np.isclose(stated, value, rtol=1e-5, atol=0)]).size:
            raise DataError(
                f"{dataset.name} has {name} = {other[0]:.6g}, but all of the model's training data had {value:.6g}, so "
                f"it cannot know what {name} does. Fit a model to data in which {name} varies, or has this value."
            )
