"""Data for a saved model: read as its training data was, and refused if it is not the same problem."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from litepde.data import reducing
from litepde.data.agreement import check_constants, matched_axes, matched_clock
from litepde.data.assembling import assemble, join, join_files
from litepde.data.calendars import with_calendar, without_calendar
from litepde.data.channels import outer
from litepde.data.checking import checked
from litepde.data.dataset import Dataset
from litepde.data.fills import refuse_fill_values
from litepde.data.gathering import read_all
from litepde.data.grids import axes_at
from litepde.data.layout import Expectation
from litepde.data.naming import canonical
from litepde.data.opening import refuse_for_dataset, select_part, with_pairs
from litepde.data.options import Choice, Given, Names, find, parse_choice, parse_names, parse_renames
from litepde.data.rearranging import lacking, rearranged
from litepde.data.schema import Schema, Variable
from litepde.data.sources import ROLES
from litepde.data.stored import BARE, Contents, Stored
from litepde.data.supplying import supply
from litepde.errors import DataError, OptionError, choices

__all__ = ["axes_at", "open_like"]


def open_like(
    schema: Schema,
    data: Any,
    *,
    starts_only: bool = False,
    time_factor: int = 1,
    rename: Names | Mapping[str, str] | None = None,
    date: Any = None,
    axes: Names | None = None,
    fields: Names | None = None,
    static: Given | None = None,
    parameters: Given | None = None,
    forcing: Given | None = None,
    periodic: Names | None = None,
    inputs: Given | None = None,
    targets: Given | None = None,
    mask: Any = None,
    frames: str | slice | None = None,
    coarsen: int | Sequence[int] | None = None,
    files: str | None = None,
    table: Any = None,
    split: str | None = None,
    grid: str | Sequence[int] | None = None,
) -> Dataset:
    """Open data as a model with this schema needs it. Options are those of `open_dataset`, and rarely needed.

    The result has the model's variables and boundaries, and the data's own axes in the model's order and
    direction. Variables match by name; those of a bare array, or named in an option, also by position.

    Args:
        schema: That of the model's training data.
        data: Anything that `open_dataset` reads.
        starts_only: The data is only to predict from: one frame is enough, and targets are not needed.
        time_factor: The data's frames are this many times closer in time than the model's.
        rename: "NAME_IN_FILE=NAME", or such a mapping, for variables that the model knows by another name.
        date: That of the first frame used, or one for each trajectory, if the model is told the time of year or
            of day and the data has no dates.
    """
    whole, schema = schema, without_calendar(schema)
    choice = parse_choice(
        fields=fields,
        static=static,
        parameters=parameters,
        forcing=forcing,
        mask=mask,
        files=files,
        table=table,
        grid=grid,
    )
    renames = parse_renames(rename)
    choice = _checked_options(schema, choice, renames, periodic, pairs=inputs is not None or targets is not None)
    if isinstance(data, list | tuple) and data and all(isinstance(part, Dataset) for part in data):
        data = join(data)
    if isinstance(data, Dataset):
        refuse_for_dataset(choice, axes=axes, inputs=inputs, targets=targets)
        dataset = _as_model_names(schema, data, choice, renames)
    else:
        stated = parse_names("axes", axes, repeats=True)
        found, own = _read(schema, data, stated, choice, inputs, targets)
        dataset = join_files(found, lambda part: _assemble(schema, part, stated, own, renames, starts_only), own)
        choice = own
    _check_kind(schema, dataset)
    dataset = supply(dataset, choice.supplied, schema)
    dataset = _with_parameters(schema, dataset)
    check_constants(schema, dataset)
    _check_present(schema, dataset)
    dataset = rearranged(dataset, axes=schema.axes, **{role: getattr(schema, role) for role in ROLES})
    dataset = reducing.select_frames(select_part(dataset, split), frames)
    clock = matched_clock(schema, dataset, time_factor)
    update = {"axes": matched_axes(schema, dataset), "clock": clock, "mask": schema.mask, "constants": schema.constants}
    dataset = Dataset(dataset.schema.model_copy(update=update), dataset.trajectories, dataset.notes)
    if not isinstance(data, Dataset) and not (schema.steady and starts_only):
        refuse_fill_values(dataset)
    if not isinstance(data, Dataset) or choice.supplied or data.schema.mask != schema.mask:
        dataset = checked(dataset)
    return with_calendar(dataset if coarsen is None else reducing.coarsen(dataset, coarsen), whole, date)


def _names(variables: Sequence[Variable]) -> list[str]:
    return [variable.name for variable in outer(tuple(variables))]


def _checked_options(
    schema: Schema, choice: Choice, renames: dict[str, str], periodic: Names | None, *, pairs: bool
) -> Choice:
    """Refuse options that the model contradicts, and spell supplied names as it does."""
    if pairs and not schema.steady:
        raise OptionError("--inputs and --targets are for steady problems, and this model steps in time.")
    wrapping = [axis.name for axis in schema.axes if axis.periodic]
    if (asked := parse_names("periodic", periodic)) is not None and {*map(canonical, asked)} != {
        *map(canonical, wrapping)
    }:
        raise OptionError(f"The model was fitted with --periodic {','.join(wrapping) or 'none'}, which cannot change.")
    every = [name for role in ROLES for name in _names(getattr(schema, role))]
    for name in renames.values():
        if name not in every:
            raise OptionError(f"--rename gives the name {name!r}, which the model does not use. {choices(name, every)}")
    if choice.mask and schema.mask is None:
        raise OptionError("The model was fitted without --mask. Leave it out, and set the cells to NaN instead.")
    if choice.mask and schema.mask:
        renames[choice.mask] = schema.mask
    supplied: dict[str, dict[str, Any]] = {}
    for role, values in choice.supplied.items():
        known = _names(getattr(schema, role))
        for name, value in values.items():
            found = find(renames.pop(name, name), [*known, *(schema.constants if role == "parameters" else ())])
            if found is None:
                raise DataError(f"The model has no {name!r} among its {role}. {choices(name, known)}")
            supplied.setdefault(role, {})[found] = value
    return replace(choice, supplied=supplied, mask=None)


def _read(
    schema: Schema, data: Any, axes: Sequence[str] | None, choice: Choice, inputs: Any, targets: Any
) -> tuple[list[Contents], Choice]:
    # Files that hold a frame or a variable each are joined as those of the training data were.
    known = {role: getattr(choice, role) or tuple(_names(getattr(schema, role))) for role in ROLES}
    frame_axes = len(schema.stored_axes) - 1 if schema.stored_axes[:1] == ("time",) else None
    hints = replace(
        choice, **known, frame_axes=frame_axes, optional=frozenset(known["fields"]), grid=choice.grid or schema.axes
    )
    if not schema.steady:
        return read_all(data, axes, hints), choice
    files, names = with_pairs({} if data is None else data, axes, hints, inputs, targets)
    return files, replace(choice, fields=names["targets"] or choice.fields, inputs=names["inputs"])


def _assemble(
    schema: Schema,
    contents: Contents,
    axes: Sequence[str] | None,
    choice: Choice,
    renames: dict[str, str],
    starts_only: bool,
) -> Dataset:
    """Read one file, asking for the model's variables under each name that they may have there."""

    def candidates(*roles: str) -> tuple[str, ...]:
        names = [name for role in roles for name in _names(getattr(schema, role)) if not choice.is_supplied(name)]
        renamed = {new: old for old, new in renames.items()}
        known = ((renamed[n],) if n in renamed else (n, schema.stored_names.get(n, n)) for n in names)
        return tuple(dict.fromkeys(name for spellings in known for name in spellings))

    asked = {role: candidates(role) for role in ROLES if getattr(choice, role) is None}
    count = len(outer(schema.fields))
    if schema.steady:
        contents, asked["inputs"] = _steady_inputs(schema, contents, choice, starts_only)
        count = len(candidates("static"))
    typed = {name for role in (*ROLES, "inputs") for name in getattr(choice, role) or ()}
    optional = frozenset(name for names in asked.values() for name in names) - typed
    wanted = replace(choice, **asked, optional=optional)
    dataset, _ = assemble(contents, wanted, axes, Expectation(schema, count, starts_only))
    if not dataset.schema.fields and starts_only:
        dataset = replace(dataset, schema=dataset.schema.model_copy(update={"fields": schema.fields}))
    return _as_model_names(schema, dataset, choice, renames)


def _steady_inputs(
    schema: Schema, contents: Contents, choice: Choice, starts_only: bool
) -> tuple[Contents, tuple[str, ...]]:
    """Return the contents, and the names to read as inputs beyond those that the model has."""
    arrays, grid = dict(contents.arrays), tuple(axis.name for axis in schema.axes)
    gridded = any(sum(size > 1 for size in a.shape) > 1 or a.shape == schema.grid for a in arrays.values())
    if starts_only and not gridded and all(choice.is_supplied(variable.name) for variable in schema.static):
        # No input is stored on a grid, so blank targets on the model's own stand in.
        shapes = [array.shape for array in arrays.values()]
        shapes += [np.shape(values) for values in choice.supplied.get("parameters", {}).values()]
        shapes += [np.shape(values)[: -len(grid)] for values in choice.supplied.get("static", {}).values()]
        blank = np.broadcast_to(np.float32(0), (max(map(prod, shapes), default=1), *schema.grid))
        own = [a.dims[0] for a in arrays.values() if a.dims and a.dims[0] and a.shape == blank.shape[:1]]
        arrays |= {field.name: Stored.of(blank, dims=([*own, "trajectory"][0], *grid)) for field in schema.fields}
        return replace(contents, arrays=arrays, grid=grid), choice.inputs or ()
    if contents.bare and choice.inputs is None and starts_only:
        return replace(contents, arrays={"input": arrays[BARE]}), ("input",)
    return contents, choice.inputs or ()


def _as_model_names(schema: Schema, dataset: Dataset, choice: Choice, renames: dict[str, str]) -> Dataset:
    """Give the data's variables the model's names: as `rename` says, as in training, or by position."""
    own = dataset.schema
    present = [name for role in ROLES for name in _names(getattr(own, role))]
    names = {old: new for new, old in schema.stored_names.items() if new not in present}
    for old, new in renames.items():
        if (found := find(old, present)) is None:
            raise DataError(f"--rename names {old!r}, which {dataset.name} lacks. {choices(old, present)}")
        names |= {new: f"{new} (as stored)", found: new}
    for role in ROLES:
        have = [name for name in _names(getattr(own, role)) if not choice.is_supplied(name)]
        need = [name for name in _names(getattr(schema, role)) if not choice.is_supplied(name)]
        typed = getattr(choice, role) or (choice.inputs if role in ("static", "parameters") else None)
        nameless = (
            not (own.named and schema.named)
            if role == "fields"
            else role == "static" and schema.steady and not own.named
        )
        if role == "parameters" and typed:
            have = [name for name in have if name in typed]
        known = [find(names.get(name, name), need) for name in have]
        if (
            (typed or nameless)
            and len(have) == len(need)
            and (not any(known) or (role == "fields" and not own.named and not renames))
        ):
            names |= dict(zip(have, need, strict=True))
        else:
            names |= {name: found for name, found in zip(have, known, strict=True) if found}
    renamed = {
        role: tuple(v.model_copy(update={"name": names.get(v.name, v.name)}) for v in getattr(own, role))
        for role in ROLES
    }
    stored_names = {names.get(name, name): own.stored_names.get(name, name) for name in _names(own.fields)}
    return replace(dataset, schema=own.model_copy(update={**renamed, "stored_names": stored_names}))


def _check_kind(schema: Schema, dataset: Dataset) -> None:
    own = dataset.schema
    if own.steady != schema.steady:
        kinds = ["trajectories", "steady pairs"]
        raise DataError(f"The model is for {kinds[schema.steady]}, but {dataset.name} holds {kinds[own.steady]}.")
    if len(own.axes) != len(schema.axes):
        raise DataError(
            f"The model's grid has the axes {', '.join(a.name for a in schema.axes)}, but {dataset.name} has "
            f"{', '.join(a.name for a in own.axes)}. Give it data with as many, or correct --axes."
        )


def _with_parameters(schema: Schema, dataset: Dataset) -> Dataset:
    """A dataset that is open already holds a parameter as a constant, if it has only one value of it."""
    constants = dataset.schema.constants
    found = {name: find(name, list(constants)) for name in lacking(dataset.schema.parameters, schema.parameters)}
    values = {name: constants[stored] for name, stored in found.items() if stored}
    return supply(dataset, {"parameters": values} if values else {})


def _check_present(schema: Schema, dataset: Dataset) -> None:
    for role in ROLES:
        own, needed = getattr(dataset.schema, role), getattr(schema, role)
        if not (missing := lacking(own, needed)):
            continue
        kind = {"fields": "targets", "static": "inputs"}.get(role, role) if schema.steady else role
        fix = f"If only the name differs, pass --rename NAME_IN_FILE={missing[0]}."
        if role == "parameters":
            fix = f"Pass --set {missing[0]}=VALUE, or parameters={{{missing[0]!r}: ...}} in Python. {fix}"
        elif role != "fields":
            fix = f"In Python, pass {role}={{{missing[0]!r}: ...}}. {fix}"
        elif own and not (schema.named and dataset.schema.named):
            fix = f"Fields without names match by position, so give {len(outer(needed))}, or choose with --fields."
        raise DataError(
            f"{dataset.name} lacks {', '.join(missing)}, which the model needs among its {kind}. It has: "
            f"{', '.join(_names(own)) or 'none'}. {fix}"
        )
