"""Checking the bare arrays and tensors given to a model, without cutting their gradients."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from litepde.data import calendars
from litepde.data.agreement import check_unswapped
from litepde.data.channels import outer, to_inner
from litepde.data.fills import is_customary
from litepde.data.schema import Clock, Schema, Variable
from litepde.data.statistics import Scale, scales_of
from litepde.data.times import faster
from litepde.data.windows import Conditions
from litepde.errors import DataError, choices
from litepde.evaluation.ranges import limits

Named = Mapping[str, Any] | None

FILL_DISTANCE = 1.0
"""A customary fill value is taken for one if it lies beyond the trained range by this many times its width."""


def is_bare(data: object) -> bool:
    return isinstance(data, np.ndarray | Tensor)


def as_tensor(values: Any, what: str) -> Tensor:
    """Return floating-point or complex values of at least single precision, with NaN where masked."""
    if isinstance(values, Tensor):
        exact = values.dtype in (torch.int32, torch.int64)
        return values.to(torch.float64 if exact else torch.promote_types(values.dtype, torch.float32))
    try:
        array = np.ma.asarray(values)
        array = array.astype(np.result_type(array.dtype, np.float32).newbyteorder("="), order="C")
        return torch.from_numpy(np.ma.filled(array, np.nan))
    except (TypeError, ValueError):
        raise DataError(f"{what} must be an array of numbers, not {values!r:.60}.") from None


def channels(values: Any, variables: tuple[Variable, ...], leading: Sequence[str], schema: Schema) -> Tensor:
    """Check an array of (*leading, field, *grid), and split its complex fields."""
    tensor, names = as_tensor(values, "The input"), [variable.name for variable in outer(variables)]
    expected = ", ".join([*leading, "field", *(axis.name for axis in schema.axes)])
    if tensor.ndim != len(leading) + 1 + len(schema.axes) or tensor.shape[len(leading)] != len(names):
        sizes = ", ".join([*leading, *map(str, (len(names), *schema.grid))])
        raise DataError(
            f"Expected the axes ({expected}), as in ({sizes}) with the fields {', '.join(names)}, and received "
            f"the shape {tuple(tensor.shape)}. Add or move axes to match, or pass labelled data."
        )
    if not tensor.numel():
        raise DataError(f"The input, of shape {tuple(tensor.shape)} for ({expected}), is empty.")
    check_unswapped(schema, tuple(tensor.shape[len(leading) + 1 :]), "The input")
    return _real(tensor, variables, len(leading))


def _real(values: Tensor, variables: tuple[Variable, ...], axis: int) -> Tensor:
    if any(variable.part for variable in variables):
        return to_inner(values if values.is_complex() else values + 0j, variables, axis=axis)
    if values.is_complex() and values.imag.abs().max() > 1e-5 * values.real.abs().max():
        names = ", ".join(variable.name for variable in variables)
        raise DataError(f"The values of {names} are complex, and the model was trained on real ones.")
    return values.real


def _role(role: str, variables: tuple[Variable, ...], given: Named, batch: int, grid: Sequence[int]) -> list[Tensor]:
    """Return a (batch, [time,] channel, *#grid) tensor for each variable of one role."""
    if given is not None and not isinstance(given, Mapping):
        raise DataError(f"{role}= takes a mapping from names to values, not a {type(given).__name__}.")
    given, names = given or {}, [variable.name for variable in outer(variables)]
    if missing := [name for name in names if name not in given]:
        raise DataError(f"This model needs {', '.join(missing)}. Pass {role}={{{missing[0]!r}: values}}.")
    if unknown := [name for name in given if name not in names]:
        raise DataError(f"This model takes no {unknown[0]!r} in {role}=. {choices(str(unknown[0]), names)}")
    tensors, timed = [], role == "forcing"
    for variable in outer(variables):
        values = as_tensor(given[variable.name], variable.name)
        cells = tuple(grid) if variable.gridded and role != "parameters" else ()
        shaped = values[None] if values.ndim == timed + len(cells) else values
        if shaped.ndim != 1 + timed + len(cells) or len(shaped) not in (1, batch) or shaped.shape[1 + timed :] != cells:
            wanted = ", ".join([str(batch), *["time"] * timed, *map(str, cells)])
            raise DataError(
                f"{variable.name} has the shape {tuple(values.shape)}. Give ({wanted}), or leave the first axis "
                "out to use the same values for every trajectory."
            )
        parts = tuple(part for part in variables if part.name == variable.name)
        tensors.append(_real(shaped.expand(batch, *shaped.shape[1:]).unsqueeze(1 + timed), parts, 1 + timed))
    return tensors


def conditions(schema: Schema, frames: Tensor, static: Named, parameters: Named, forcing: Named) -> Conditions:
    """Gather the mappings that go with `frames`, on their device."""
    batch, grid = len(frames), frames.shape[3:]

    def joined(tensors: list[Tensor], axis: int, empty: Sequence[int]) -> Tensor:
        return torch.cat([t.to(frames.device) for t in tensors], axis) if tensors else frames.new_empty(*empty)

    drives = _role("forcing", schema.forcing, forcing, batch, grid)
    times = min((drive.shape[1] for drive in drives), default=0)
    cells = grid if any(variable.gridded for variable in schema.forcing) else [1] * len(grid)
    drives = [
        drive[(slice(None), slice(times), ..., *[None] * (frames.ndim - drive.ndim))].expand(-1, -1, -1, *cells)
        for drive in drives
    ]
    return Conditions(
        joined(_role("static", schema.static, static, batch, grid), 1, (batch, 0, *grid)),
        joined(_role("parameters", schema.parameters, parameters, batch, grid), 1, (batch, 0)),
        joined(drives, 2, (batch, 0, 0, *cells)),
    )


def _without_fills(values: Tensor, scales: Sequence[Scale], axis: int) -> Tensor:
    for channel, scale in enumerate(scales):
        if not (scale.masked and values.numel()):
            continue
        own, (low, high) = values.detach().select(axis, channel), limits(scale, FILL_DISTANCE)
        finite = own.nan_to_num(scale.low, scale.low, scale.low)
        for fill in (float(finite.min()), float(finite.max())):
            if not low <= fill <= high and is_customary(fill):
                filled = torch.zeros_like(values, dtype=torch.bool)
                filled.select(axis, channel).copy_(own == fill)
                values = values.masked_fill(filled, torch.nan)
    return values


def without_fills(
    frames: Tensor, given: Conditions, schema: Schema, scales: dict[str, Scale]
) -> tuple[Tensor, Conditions]:
    """Turn a fill value such as -9999 into NaN, in the channels that had missing cells in training."""
    return _without_fills(frames, scales_of(scales, schema.fields), 2), given._replace(
        static=_without_fills(given.static, scales_of(scales, schema.static), 1),
        forcing=_without_fills(given.forcing, scales_of(scales, schema.forcing), 2),
    )


def with_calendar(given: Conditions, schema: Schema, date: Any, count: int, time_factor: int) -> Conditions:
    """Add the time of year and of day for `count` frames from `date` on, if the model is told them."""
    cycles, own = calendars.cycles_given(schema), given.forcing
    if not cycles and date is None:
        return given
    firsts = calendars.first_dates(date, schema, len(own), "a bare array")
    clock = faster(schema.clock or Clock(), time_factor)
    count = min(count, own.shape[1]) if own.shape[2] else count
    series = {
        first: calendars.phases(calendars.extended(np.array([first]), clock, count), clock, cycles)
        for first in set(firsts)
    }
    added = torch.from_numpy(np.stack([series[first] for first in firsts])).to(own)
    added = added[(..., *[None] * len(schema.axes))].expand(-1, -1, -1, *own.shape[3:])
    return given._replace(forcing=torch.cat([own[:, :count], added], 2) if own.shape[2] else added)
