"""How a dataset was read, for people and for programs."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from litepde.data.channels import outer
from litepde.data.dataset import Dataset
from litepde.data.grids import extent
from litepde.data.sampling import sample
from litepde.data.schema import Axis, Clock, Schema, Variable
from litepde.display import table


def describe(dataset: Dataset) -> str:
    """Return what `inspect` and `fit` print. No values are read."""
    heading, rows = facts(dataset)
    return f"{heading}\n{table([('', *row) for row in rows])}".rstrip()


def facts(dataset: Dataset) -> tuple[str, list[tuple[str, str]]]:
    """Return the heading and the rows of `describe`."""
    schema = dataset.schema
    if not len(dataset):
        return "No trajectories.", []
    if schema.clock is None:
        title, rows = f"{len(dataset)} steady sample{'s' * (len(dataset) != 1)}", []
    else:
        low, high = min(dataset.lengths), max(dataset.lengths)
        frames = f"{low if low == high else f'{low} to {high}'} frame{'s' * (high != 1)}"
        title = f"{len(dataset)} trajector{'y' if len(dataset) == 1 else 'ies'} of {frames}"
        rows = [("time", _time(dataset, schema.clock))]
    rows += _contents(schema)
    if parts := _parts(dataset):
        rows.append(("own split", ", ".join(f"{count} {part}" for part, count in parts.items())))
    rows += [("note", note) for note in dataset.notes]
    return f"{dataset.name}: {title} on {' × '.join(map(str, schema.grid))} points", rows


def schema_facts(schema: Schema) -> list[tuple[str, str]]:
    """Return those rows of `describe` that a saved model knows without its data."""
    return [*([("time", f"step {describe_step(schema.clock)}")] if schema.clock else []), *_contents(schema)]


def _contents(schema: Schema) -> list[tuple[str, str]]:
    if schema.steady:
        roles = {"targets": schema.fields, "inputs": schema.static, "parameters": schema.parameters}
    else:
        roles = {role: getattr(schema, role) for role in ("fields", "static", "parameters", "forcing")}
    rows = [(f"axis {axis.name}", _axis(axis)) for axis in schema.axes]
    rows += [(role, ", ".join(map(_variable, outer(variables)))) for role, variables in roles.items() if variables]
    if schema.constants:
        rows.append(("constants", ", ".join(f"{name} = {value:.6g}" for name, value in schema.constants.items())))
    if schema.mask:
        rows.append(("mask", f"cells where {schema.mask} is not zero are left out"))
    return rows


def _parts(dataset: Dataset) -> dict[str, int]:
    counts = Counter(trajectory.split for trajectory in dataset)
    return {part: counts[part] for part in ("train", "valid", "test") if counts[part]}


def describe_step(clock: Clock) -> str:
    """Return a time step in words, such as "0.01 s" or "3 months"."""
    if clock.months:
        count, unit = (clock.months, "month") if clock.months % 12 else (clock.months // 12, "year")
        return f"{count} {unit}{'s' * (count != 1)}"
    if clock.step is None:
        return "not stated"
    if clock.units == "days" and clock.step < 1:
        return "1 hour" if (hours := f"{clock.step * 24:.6g}") == "1" else f"{hours} hours"
    return f"{clock.step:.6g} {clock.units or ''}".strip()


def _time(dataset: Dataset, clock: Clock) -> str:
    parts = [f"step {describe_step(clock)}"]
    if (times := dataset.trajectories[0].times()) is not None:
        ends = [f"{time:.6g}" if times.dtype.kind in "iuf" else str(time)[:10] for time in times[[0, -1]]]
        if times.dtype.kind == "m":
            ends = [f"{time / np.timedelta64(1, 'D'):.6g}" for time in times[[0, -1]]]
            ends[1] += " days"
        parts.append(f"from {ends[0]} to {ends[1]}{' in the first' * (len(dataset) > 1)}")
    if clock.calendar not in (None, "standard"):
        parts.append(f"{clock.calendar} calendar")
    return ", ".join(parts)


def _axis(axis: Axis) -> str:
    low, high = axis.boundaries
    sides = {"periodic": "periodic", "wall": "walls at both ends", "open": "not periodic"}[low]
    parts = [f"{axis.size} {'' if axis.even else 'uneven '}points", *([extent(axis)] if axis.located else [])]
    parts.append(sides if low == high else f"{low} at the start, {high} at the end")
    return ", ".join(parts + ["last point repeats the first"] * axis.repeats_end)


def _variable(variable: Variable) -> str:
    details = ", ".join(filter(None, [variable.units, variable.part and "complex"]))
    return f"{variable.name} ({details})" if details else variable.name


def summary(dataset: Dataset) -> dict[str, Any]:
    """Return what `describe` says, as plain data for JSON."""
    schema = dataset.schema

    def listed(variables: tuple[Variable, ...]) -> list[dict[str, Any]]:
        return [{"name": v.name, "units": v.units, "complex": v.part is not None} for v in outer(variables)]

    return {
        "name": dataset.name,
        "steady": schema.steady,
        "trajectories": len(dataset),
        "frames": {"fewest": min(dataset.lengths), "most": max(dataset.lengths)},
        "time": schema.clock and schema.clock.model_dump(),
        "grid": list(schema.grid),
        "axes": [
            {
                "name": axis.name,
                "size": axis.size,
                "extent": [axis.coordinates[0], axis.coordinates[-1]] if axis.located else None,
                "periodic": axis.periodic,
                **axis.model_dump(mode="json", include={"units", "boundaries", "repeats_end", "even"}),
            }
            for axis in schema.axes
        ],
        **{role: listed(getattr(schema, role)) for role in ("fields", "static", "parameters", "forcing")},
        "constants": dict(schema.constants),
        "mask": schema.mask,
        "split": _parts(dataset),
        "notes": list(dataset.notes),
    }


def examine(dataset: Dataset) -> Dataset:
    """Add notes on the values: ranges, missing cells and fields that never change.

    Small data is read whole, and large data sampled. Stray values among those read raise `DataError`.
    """
    schema = dataset.schema
    seen: dict[str, list[np.ndarray]] = {role: [] for role in ("fields", "forcing", "static", "parameters")}
    changing, read = np.zeros(len(schema.fields), bool), 0
    for trajectory, frames in sample(dataset, most_frames=50_000, most_values=2**24):
        cuts = [(0, None)] if len(frames) == len(trajectory) else [(frame, frame + 1) for frame in frames]
        values = np.concatenate([trajectory.frames(*cut) for cut in cuts])
        forcing = np.concatenate([trajectory.forcing(*cut) for cut in cuts])
        changing |= _by_channel(np.abs(values - values[0]) > 0).any(axis=1)
        blocks = (values, forcing, trajectory.static()[None], trajectory.parameters()[None])
        for ranges, block in zip(seen.values(), blocks, strict=True):
            if block.size:
                rows = _by_channel(block)
                ranges.append(np.stack([np.fmin.reduce(rows, 1), np.fmax.reduce(rows, 1), np.isnan(rows).mean(1)]))
        read += len(frames)
    notes = []
    if read < sum(dataset.lengths):
        notes.append(f"The ranges below are from {read} of the {sum(dataset.lengths)} frames.")
    for role, ranges in seen.items():
        for channel, variable in enumerate(getattr(schema, role)):
            lows, highs, missing = np.array(ranges)[..., channel].T
            low, high = np.fmin.reduce(lows), np.fmax.reduce(highs)
            note = f"{variable.label} " + (
                f"is {low:.6g} everywhere" if low == high else f"lies in {low:.6g} to {high:.6g}"
            )
            if missing.any():
                note += f", with {missing.mean():.0%} of cells masked"
            if role == "fields" and low != high and not changing[channel] and max(dataset.lengths) > 1:
                note += ", and never changes in time"
            notes.append(f"{note}.")
    if max(dataset.lengths) == 1 and not schema.steady:
        notes.append(
            "One frame is enough to predict from but not to fit. For steady pairs, pass --inputs and --targets."
        )
    return replace(dataset, notes=(*dataset.notes, *notes))


def _by_channel(block: np.ndarray) -> np.ndarray:
    return block.swapaxes(0, 1).reshape(block.shape[1], -1)
