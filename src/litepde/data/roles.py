"""Which of a file's arrays are fields, static fields, parameters and forcing, and which are left out."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import product
from math import prod

import numpy as np

from litepde.data.clues import is_frame, is_times
from litepde.data.layout import Layout
from litepde.data.naming import is_bookkeeping
from litepde.data.options import Choice, find
from litepde.data.schema import Variable
from litepde.data.sources import ROLES, Block, Channel
from litepde.data.stored import Contents, text
from litepde.errors import DataError, choices

ROUND_OFF = 1e-5
"""An imaginary part below this share of the real part's peak is dropped."""


@dataclass
class Casting:
    """The channels of each role. Every scalar is a parameter here, until all files have been seen."""

    channels: dict[str, list[Channel]]
    stored_names: dict[str, str]
    named: bool
    notes: list[str]


def cast(contents: Contents, layout: Layout, choice: Choice) -> Casting:
    """Give each channel the role that the options name, or else the one that its axes suggest."""
    every = channels_of(layout)
    unlabelled = not any(dim in layout.coordinates for dim in layout.dims("field"))
    casting = Casting({role: [] for role in ROLES}, {}, not (contents.bare and unlabelled), [])
    own = [channel for channel in every if channel.array == layout.main]
    asked = choice.fields or ()
    if set(asked) - choice.optional and unlabelled and not _chooses(asked, every, own, bare=contents.bare):
        if len(asked) == len(own) and (contents.bare or len(own) > 1):
            casting.stored_names = {name: c.variable.name for name, c in zip(asked, own, strict=True)}
            renamed = [replace(c, variable=_with(c, name=name)) for name, c in zip(asked, own, strict=True)]
            every, casting.named = renamed + [c for c in every if c not in own], True
        elif contents.bare:
            raise DataError(
                f"--fields gives {len(asked)} names, but {contents.name} has {len(own)} field(s) when read as "
                f"{', '.join(layout.line)}. Give one name for each, or correct the axes with --axes."
            )
    taken, lacking = _take_named(contents, layout, choice, every, casting)
    left_out = dict(layout.left_out)
    for channel in every:
        if channel in taken or channel.variable.name in choice.supplied.get("forcing", ()):
            continue
        role = _usual_role(channel, layout, choice)
        if role != "fields" and choice.is_supplied(channel.variable.name):
            continue
        wanted = role == "parameters" and (choice.optional or not _has(layout, channel, "trajectory"))
        if role in ROLES and (getattr(choice, role) is None or wanted or (role == "fields" and lacking)):
            casting.channels[role].append(channel)
        elif role:
            left_out[channel.variable.name] = "not asked for" if role in ROLES else role
    for reason in dict.fromkeys(left_out.values()):
        names = [name for name in left_out if left_out[name] == reason]
        casting.notes.append(f"Left out {', '.join(names)}: {reason}.")
    for role, channels in casting.channels.items():
        casting.channels[role] = [part for c in channels for part in _real_parts(c, layout, casting.notes)]
    return casting


def _chooses(asked: tuple[str, ...], every: list[Channel], own: list[Channel], *, bare: bool) -> bool:
    """Tell whether `--fields` picks stored variables, as opposed to naming the main array's channels."""
    found = [bool(_select(name, every)) for name in asked]
    if len(asked) != len(own) or len(own) == 1:
        return any(found)
    # A new name may happen to be the array's own, or one that we made up.
    if bare:
        return all(find(name, [channel.variable.name for channel in own]) for name in asked)
    return (
        all(found)
        or any(_select(name, [c for c in every if c not in own]) for name in asked)
        or any(find(name, [channel.variable.name for channel in own]) for name in asked)
    )


def _with(channel: Channel, **changes: object) -> Variable:
    return channel.variable.model_copy(update=changes)


def _has(layout: Layout, channel: Channel, role: str) -> bool:
    """Tell whether the channel's array has an axis of this role. Length 1 counts only for time."""
    dims = [dim for dim in layout.arrays[channel.array].dims or () if dim and layout.role(dim) == role]
    return any(role == "time" or layout.sizes[dim] > 1 for dim in dims)


def channels_of(layout: Layout) -> list[Channel]:
    """Return a named channel for each component of each array, before complex ones are split."""
    channels = []
    for name, array in layout.arrays.items():
        parts = {d: n for d, n in zip(array.dims or (), array.shape, strict=True) if layout.role(d) == "field"}
        count = prod(parts.values())
        names = [name] if count == 1 else [f"{name}_{position}" for position in range(count)]
        along: list[tuple[str, ...]] = [array.along] * count
        if array.components:
            order = len(parts) if count == len(array.components) ** len(parts) else 2
            along = list(product(array.components, repeat=order))
            names = [f"{name}_{''.join(axes)}" for axes in along]
        elif len(parts) == 1 and (labels := layout.coordinates.get(next(iter(parts)) or "")):
            texts = [text(label).strip() for label in labels.values().ravel().tolist()]
            if labels.dtype.kind in "SUOT" and len(set(texts)) == count:
                names = texts if name == layout.main else [f"{name}_{label}" for label in texts]
        gridded = any(dim in layout.grid for dim in array.dims or ())
        for position, (label, axes) in enumerate(zip(names, along, strict=True)):
            axes = axes if set(axes) <= set(layout.grid) else ()
            channels.append(
                Channel(Variable(name=label, units=array.units, along=axes, gridded=gridded), name, position)
            )
    counts = Counter(channel.variable.name for channel in channels)
    return [
        replace(c, variable=_with(c, name=f"{c.array}[{c.position}]"))
        if counts[c.variable.name] > 1 and c.variable.name != c.array
        else c
        for c in channels
    ]


def _select(name: str, every: list[Channel]) -> list[Channel]:
    """Return the channel of this name, or all those of the array of this name."""
    found = find(name, [c.variable.name for c in every] + [c.array for c in every])
    return [c for c in every if c.variable.name == found] or [c for c in every if c.array == found]


def _take_named(
    contents: Contents, layout: Layout, choice: Choice, every: list[Channel], casting: Casting
) -> tuple[set[Channel], bool]:
    """Cast the channels that options name. Return them, and whether any field that was named is missing."""
    options = {"targets" if choice.steady else "fields": choice.fields, "inputs": choice.inputs}
    options |= {role: getattr(choice, role) for role in ROLES[1:]} | {"mask": [choice.mask] if choice.mask else ()}
    taken: dict[Channel, str] = {}
    lacking = False
    for option, names in options.items():
        for name in names or ():
            if choice.is_supplied(name):
                continue
            selected = _select(name, every)
            if not selected and name not in choice.optional:
                if reason := layout.left_out.get(name):
                    raise DataError(f"--{option} names {name}, which in {contents.name} cannot be used: {reason}.")
                known = dict.fromkeys(channel.variable.name for channel in every)
                raise DataError(f"--{option} names {name!r}, which {contents.name} lacks. {choices(name, known)}")
            lacking |= not selected and option == "fields"
            for channel in selected:
                role = {"targets": "fields", "mask": "static"}.get(option, option)
                if option == "inputs":
                    role = "static" if channel.variable.gridded else "parameters"
                if taken.get(channel, role) != role:
                    raise DataError(
                        f"{name} is named both in --{option} and as one of the {taken[channel]}. Choose one."
                    )
                if problem := _unfit(channel, layout, role):
                    raise DataError(f"{name} in {contents.name} {problem}, so it does not belong in --{option}.")
                if channel not in taken:
                    taken[channel] = role
                    gridded = role == "static" or channel.variable.gridded
                    casting.channels[role].append(replace(channel, variable=_with(channel, gridded=gridded)))
    return set(taken), lacking


def _unfit(channel: Channel, layout: Layout, role: str) -> str | None:
    timed, series = _has(layout, channel, "time"), layout.count("time") > 1
    if role == "fields" and not channel.variable.gridded:
        return "is not on the grid"
    if role == "parameters" and channel.variable.gridded:
        return "is on the grid (that is --static or --forcing)"
    if role in ("fields", "forcing") and series and not timed:
        return "has no time axis (that is --static or --parameters)"
    if role in ("static", "parameters") and series and timed:
        return "varies in time (that is --forcing)"
    return None


def _usual_role(channel: Channel, layout: Layout, choice: Choice) -> str | None:
    """Return the role of a channel that no option names, or why it has none, or None if nobody cares."""
    array, main = layout.arrays[channel.array], layout.arrays[layout.main]
    timed = _has(layout, channel, "time")
    if not channel.variable.gridded:
        scalar = array.size == 1
        if array.auxiliary and array.auxiliary != "an auxiliary coordinate":
            return None if array.auxiliary == "an attribute" else array.auxiliary
        counts = scalar and channel.array in ("n", "N", "M") and array.values().item() in layout.sizes.values()
        if array.dims == (channel.array,) and array.dtype.kind in "iu" and array.size > 1:
            # A dimension's own coordinate that runs 0, 1, 2 only numbers the trajectories.
            counts = np.array_equal(array.values(), np.arange(array.size))
        if counts or is_bookkeeping(channel.array) or (is_times(channel.array, array) and channel.array != "T"):
            return None if scalar else "a label, not a physical quantity"
        if timed and layout.count("time") > 1:
            return array.auxiliary or "varies in time but is not on the grid; name it in --forcing to use it"
        return "not asked for" if choice.steady and not scalar else "parameters"
    if array.auxiliary and channel.array != layout.main:
        return array.auxiliary
    if choice.steady:
        return "not asked for"
    if timed or not layout.dims("time"):
        whole = set(layout.grid) <= set(array.dims or ())
        return "fields" if whole else "on only part of the grid; name it in --forcing to use it"
    for other in layout.arrays.values():
        dims = other.dims or ()
        if layout.count("time") > 1 and (time := layout.dims("time")[0]) in dims and other.size >= main.size // 32:
            for index, which in ((0, "first"), (layout.count("time") - 1, "last")):
                if is_frame(array, other, dims.index(time), index):
                    return f"a copy of the {which} frame"
    return "static"


def _real_parts(channel: Channel, layout: Layout, notes: list[str]) -> list[Channel]:
    if layout.arrays[channel.array].dtype.kind != "c":
        return [channel]
    block, frames = Block(layout, [channel]), layout.count("time")
    real = imaginary = 0.0
    for index in np.unique(np.linspace(0, layout.count("trajectory") - 1, 8, dtype=int)):
        # Counted back from the last frame, since a start is often real.
        step = frames // 4 + 1
        values = block.read(int(index), slice((frames - 1) % step, None, step))
        values = values[np.isfinite(values)]
        real = max(real, np.abs(np.real(values)).max(initial=0))
        imaginary = max(imaginary, np.abs(np.imag(values)).max(initial=0))
    if imaginary > ROUND_OFF * real:
        return [replace(channel, variable=_with(channel, part=part)) for part in ("real", "imag")]
    notes.append(f"Dropped the imaginary part of {channel.variable.name}, which is only round-off.")
    return [channel]
