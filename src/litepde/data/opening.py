"""`open_dataset`: from files or arrays to a `Dataset`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from litepde.data import reducing
from litepde.data.assembling import Stated, assemble, join, join_files, settle_constants
from litepde.data.boundaries import infer_boundaries
from litepde.data.checking import checked
from litepde.data.dataset import Dataset
from litepde.data.fills import refuse_fill_values
from litepde.data.formats.memory import named_arrays
from litepde.data.gathering import read_all
from litepde.data.naming import PARTS
from litepde.data.numbering import swept_in
from litepde.data.options import Choice, Given, Names, find, parse_choice, parse_names
from litepde.data.readings import as_reading
from litepde.data.rearranging import rearranged
from litepde.data.stored import BARE, Contents
from litepde.data.supplying import supply
from litepde.errors import DataError, OptionError, choices


def open_dataset(
    data: Any,
    *,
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
    """Open data lazily, inferring whatever is not said. Print the result to see how it was read.

    Names are given as "a,b" or as a sequence, and "none" is no names. `static`, `parameters`, `forcing`,
    `inputs` and `targets` also take a mapping from names to values.

    Args:
        data: A file, folder, array, tensor, xarray object, mapping from names to arrays, or `Dataset`. A list of
            them is one dataset, and in a list of arrays each is one trajectory.
        axes: The stored order of the fields' axes, such as "trajectory,time,x,y".
        fields: The variables to predict, in this order. For a bare array, names for its fields.
        static: Fields that do not change in time, given to the model.
        parameters: Numbers that differ from one trajectory to the next, given to the model.
        forcing: Fields or numbers that vary in time and are given at every step, never predicted.
        periodic: The periodic axes. The others are then not periodic.
        inputs: With `targets`, makes a steady problem that maps these variables to those.
        targets: What a steady problem predicts.
        mask: A variable, or an array, that is non-zero inside obstacles. Values there are ignored.
        frames: The frames to use, such as "10:60:2".
        coarsen: Average blocks of this many cells along each axis.
        files: What each of several files holds: "trajectories", "frames" or "spans" of time.
        table: A CSV file of parameters with a row for each run, or "none". Default: one found in the folder.
        split: Use only this part of the data's own split: "train", "valid" or "test".
        grid: For data on a mesh, the cells to sample it at, such as "64x48".

    Raises:
        DataError: The data cannot be read, or can be read in several ways. Stray NaN are found later, when
            the values are read.
        OptionError: The options conflict.
    """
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
    wrapping = parse_names("periodic", periodic)
    if isinstance(data, list | tuple) and data and all(isinstance(part, Dataset) for part in data):
        data = join(data)
    if isinstance(data, Dataset):
        refuse_for_dataset(choice, axes=axes, inputs=inputs, targets=targets)
        dataset = _with_fields(data, choice.fields)
        stated: Stated = {axis.name: axis.boundaries for axis in dataset.schema.axes}
    else:
        dataset, stated, choice = _read(data, parse_names("axes", axes, repeats=True), choice, inputs, targets)
    if dataset.schema.steady and (forcing or dataset.schema.forcing):
        raise OptionError("--forcing varies in time, and a steady problem has none. Name it in --inputs.")
    dataset = _with_mask(supply(dataset, choice.supplied), choice.mask)
    _check_forcing_lasts(dataset, choice)
    dataset = reducing.select_frames(select_part(dataset, split), frames)
    if not isinstance(data, Dataset):
        refuse_fill_values(dataset)
    if not isinstance(data, Dataset) or wrapping is not None:
        dataset = infer_boundaries(dataset, stated=stated, periodic=wrapping)
    if not isinstance(data, Dataset) or choice.supplied or choice.mask:
        dataset = checked(dataset)
    return dataset if coarsen is None else reducing.coarsen(dataset, coarsen)


def refuse_for_dataset(choice: Choice, **options: Any) -> None:
    """Refuse options that say how to read a file, for a dataset that has been read."""
    options |= {role: getattr(choice, role) for role in ("static", "parameters", "forcing", "files", "table", "grid")}
    if given := [name for name, value in options.items() if value is not None]:
        raise OptionError(
            f"{given[0]}= cannot change a Dataset, which has been read already. Pass it to the "
            "litepde.open_dataset call that made the Dataset."
        )


def select_part(dataset: Dataset, split: str | None) -> Dataset:
    """Keep one part of the data's own split. Data that is all of one part is then split like any other."""
    present = list(dict.fromkeys(trajectory.split for trajectory in dataset if trajectory.split))
    if split is not None:
        if (part := PARTS.get(str(split).casefold())) not in present:
            held = f"only {', '.join(present)}" if present else "no split of its own"
            raise DataError(f"--split asks for {split!r}, but {dataset.name} has {held}. Correct it, or leave it out.")
        dataset = dataset.holding(trajectory for trajectory in dataset if trajectory.split == part)
    if present and len({trajectory.split for trajectory in dataset}) == 1:
        return dataset.holding(replace(trajectory, split=None) for trajectory in dataset)
    return dataset


def _read(
    data: Any, axes: Sequence[str] | None, choice: Choice, inputs: Any, targets: Any
) -> tuple[Dataset, Stated, Choice]:
    """Also return the options, completed by what the files state for themselves."""
    if inputs is None and targets is None:
        files = read_all(data, axes, choice)
        if (pairs := files[0].pairs) and "time" not in as_reading(axes or ()):
            choice = replace(choice, inputs=pairs[0], fields=choice.fields or pairs[1])
    else:
        files, choice = _steady(data, axes, choice, inputs, targets)
    if choice.mask is None and files[0].mask not in (choice.fields or ()):
        choice = replace(choice, mask=files[0].mask)
    stated: list[Stated] = []

    def read(contents: Contents) -> Dataset:
        dataset, boundaries = assemble(contents, choice, axes)
        stated.append(boundaries)
        return dataset

    dataset = settle_constants(join_files(files, read, choice), (*(choice.parameters or ()), *(choice.inputs or ())))
    if not dataset.schema.parameters and len(dataset) >= len(files) and (swept := swept_in([f.name for f in files])):
        note = f"The model is not told the number after {swept!r} in the names. If it matters, list it in a --table."
        dataset = replace(dataset, notes=(*dataset.notes, note))
    return dataset, stated[0], choice


def with_pairs(
    data: Any, axes: Sequence[str] | None, choice: Choice, inputs: Any, targets: Any
) -> tuple[list[Contents], dict[str, Any]]:
    """Read the data with any values given as `inputs` or `targets` beside it, and return the names of those."""
    names, arrays = {}, {}
    for option, given in {"inputs": inputs, "targets": targets}.items():
        if hasattr(given, "shape"):
            given = {option.removesuffix("s"): given}
        if isinstance(given, Mapping):
            arrays |= named_arrays(given)
            given = [str(name) for name in given]
        names[option] = parse_names(option, given)
    choice = replace(choice, inputs=names["inputs"] or (), fields=names["targets"] or choice.fields)
    files = [Contents("the data", {})] if data is None and arrays else read_all(data, axes, choice)
    if not arrays:
        return files, names
    if len(files) > 1:
        raise OptionError("Values for inputs= or targets= go with one array or file, not with a list of them.")
    own = dict(files[0].arrays)
    if files[0].bare:
        # The array is whichever side was not given as values.
        option = "inputs" if set(names["targets"] or [None]) <= set(arrays) else "targets"
        names[option] = names[option] or (option.removesuffix("s"),)
        own = {names[option][0]: own[BARE]}
    return [replace(files[0], arrays=own | arrays, bare=False)], names


def _steady(
    data: Any, axes: Sequence[str] | None, choice: Choice, inputs: Any, targets: Any
) -> tuple[list[Contents], Choice]:
    if choice.fields is not None:
        raise OptionError("--fields is for trajectories. In a steady problem, --targets names what to predict.")
    files, names = with_pairs(data, axes, choice, inputs, targets)
    if not names["targets"] or not (names["inputs"] or choice.supplied or choice.parameters or choice.static):
        raise OptionError("A steady problem needs both --inputs and --targets, as in --inputs a --targets u.")
    return files, replace(choice, fields=names["targets"], inputs=names["inputs"] or ())


def _with_fields(dataset: Dataset, names: Sequence[str] | None) -> Dataset:
    """Choose fields by name, or name those of a bare array."""
    if names is None:
        return dataset
    schema = dataset.schema
    own = list(dict.fromkeys(variable.name for variable in schema.fields))
    found = [find(name, own) for name in names]
    if not schema.named and len(names) == len(own) and not any(found):
        fields = tuple(v.model_copy(update={"name": names[own.index(v.name)]}) for v in schema.fields)
        return replace(dataset, schema=schema.model_copy(update={"fields": fields, "named": True}))
    if None in found:
        name = names[found.index(None)]
        raise DataError(f"--fields names {name!r}, which {dataset.name} lacks. {choices(name, own)}")
    return rearranged(dataset, fields=tuple(v for name in found for v in schema.fields if v.name == name))


def _with_mask(dataset: Dataset, mask: str | None) -> Dataset:
    if mask is None:
        return dataset
    names = [variable.label for variable in dataset.schema.static]
    if (found := find(mask, names)) is None:
        raise DataError(f"--mask names {mask!r}, which is not one real static field. {choices(mask, names)}")
    return replace(dataset, schema=dataset.schema.model_copy(update={"mask": found}))


def _check_forcing_lasts(dataset: Dataset, choice: Choice) -> None:
    for trajectory in dataset if "forcing" in choice.supplied else ():
        if not len(trajectory.forcing(len(trajectory) - 1)):
            raise DataError(
                f"The forcing given ({', '.join(choice.supplied['forcing'])}) ends before the {len(trajectory)} "
                f"frames of {trajectory} do. Give a value for every frame."
            )
