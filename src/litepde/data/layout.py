"""Name every axis of every array in a file: the step that all formats share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import prod

from litepde.data import clues, readings
from litepde.data.limits import check_axes, check_values
from litepde.data.naming import canonical, is_placeholder, role_of
from litepde.data.options import Choice, find
from litepde.data.readings import GRID, Evidence, Reading, kind
from litepde.data.schema import Schema
from litepde.data.stored import Contents, Stored
from litepde.errors import DataError, OptionError

_USUAL_INPUTS = ("x", "a", "input", "inputs", "coeff", "f", "k")


class UnclearAxesError(DataError):
    """An array has several readings, or none."""


@dataclass(frozen=True)
class Expectation:
    """What a saved model leads us to expect of the data."""

    schema: Schema
    fields: int
    """How many fields a bare array must hold."""
    timeless: bool
    """A single frame with no axis for time is enough."""


@dataclass(frozen=True)
class Layout:
    """A file's arrays with all their dimensions named, and what each dimension is."""

    arrays: dict[str, Stored]
    main: str
    """The array that sets the grid."""
    roles: dict[str, str]
    """`trajectory`, `time`, `field` or `grid` for each dimension of the main array, in its order."""
    sizes: dict[str, int]
    coordinates: dict[str, Stored]
    made_up: frozenset[str]
    """Grid axes whose names are ours."""
    left_out: dict[str, str]
    """The reason for each array that has no place."""
    note: str | None

    def dims(self, role: str) -> list[str]:
        return [dim for dim, its_role in self.roles.items() if its_role == role]

    def role(self, dim: str | None) -> str:
        """Dimensions that the main array lacks hold fields, or have length 1."""
        return self.roles.get(dim or "", "field")

    def count(self, role: str) -> int:
        """Return the number of trajectories or of frames."""
        return prod(self.sizes[dim] for dim in self.dims(role))

    @cached_property
    def grid(self) -> list[str]:
        """The grid's dimensions. One of length 1, such as a single level, is dropped."""
        return [dim for dim in self.dims("grid") if self.sizes[dim] > 1]

    @property
    def line(self) -> Reading:
        return tuple(dim if role == "grid" else role for dim, role in self.roles.items())


def lay_out(contents: Contents, choice: Choice, axes: Sequence[str] | None, expected: Expectation | None) -> Layout:
    arrays = {
        name: replace(array, dims=None) if any(is_placeholder(d) for d in array.dims or () if d) else array
        for name, array in contents.arrays.items()
    }
    contents = replace(contents, arrays=arrays)
    vectors = clues.coordinates(arrays) if len(arrays) > 1 else {}
    name = _main_array(contents, choice, vectors)
    main, where = arrays[name], f"{_title(contents, name)} in {contents.name}"
    check_axes(where, main.shape)
    evidence = clues.gather_evidence(contents, main, vectors, steady=choice.steady)
    if axes is None and contents.axes and len(contents.axes) == len(main.shape):
        axes = contents.axes
    if axes is not None:
        reading = _stated(contents, name, evidence, axes)
    else:
        reading = _inferred(contents, name, evidence, expected)
    dims, made_up = _dimension_names(reading, main, expected)
    roles = {dim: kind(entry) for dim, entry in zip(dims, reading, strict=True)}
    sizes = dict(zip(dims, main.shape, strict=True))
    check_axes(where, [prod(sizes[dim] for dim in dims if roles[dim] == "trajectory")])
    check_values(f"one frame of {where}", [sizes[dim] for dim in dims if roles[dim] in ("field", "grid")])
    line = [dim for dim in dims if roles[dim] == "grid" and sizes[dim] > 1]
    if not (axes or expected) and len(line) == 1 and clues.is_unstructured(arrays, line[0], sizes[line[0]]):
        raise DataError(
            f"The points of {where} are those of an unstructured mesh or a flattened grid, so neighbours in the array "
            "are not neighbours. Interpolate the fields to a grid, or save the mesh as VTK. If they do follow one "
            "line, name the axes with --axes."
        )
    renamed = {old: new for old, new in zip(main.dims or dims, dims, strict=True) if old}
    found = {dim: _coordinate(dim, roles, sizes, renamed, arrays, vectors) for dim in dims}
    coordinates = {dim: vectors[key][0] if key in vectors else arrays[key] for dim, key in found.items() if key}
    placed, left_out = {}, {}
    for other, array in arrays.items():
        if other in found.values():
            continue
        place = dims if other == name else _place(other, array, roles, sizes, renamed, choice)
        if other in vectors and other not in (*(choice.static or ()), *(choice.parameters or ())):
            left_out[other] = "coordinates that no axis uses"
        elif isinstance(place, str):
            left_out[other] = place
        else:
            placed[other] = replace(array, dims=place)
    note = None
    if axes is None and None in evidence.known:
        note = f"Read {_title(contents, name)} as {', '.join(dims)}. If that is wrong, pass --axes."
    return Layout(placed, name, roles, sizes, coordinates, made_up, left_out, note)


def _title(contents: Contents, name: str) -> str:
    shape = contents.arrays[name].shape
    return f"the array of shape {shape}" if contents.bare else f"{name} {shape}"


def _main_array(contents: Contents, choice: Choice, vectors: Mapping[str, object]) -> str:
    """Return the array with most axes: among those that the user asked for, if any."""
    arrays = contents.arrays
    numeric = [name for name, array in arrays.items() if array.numeric and array.shape and name not in vectors]
    numeric = [name for name in numeric if not arrays[name].auxiliary] or numeric
    others = {*(choice.static or ()), *(choice.parameters or ()), choice.mask}
    for names in (choice.fields, choice.inputs):
        # `velocity_x` is a channel of the array `velocity`.
        asked = [find(n, numeric) or find(n.rpartition("_")[0], numeric) for n in names or ()]
        if pool := [name for name in asked if name]:
            break
    else:
        pool = [name for name in numeric if name not in others] or numeric
    if not pool:
        held = ", ".join(f"{name} {array.shape} of {array.dtype}" for name, array in arrays.items())
        raise DataError(
            f"{contents.name} holds no array of numbers on a grid{f', only {held}' if held else ''}. "
            "litepde needs fields with a time axis and 1 to 3 grid axes."
        )

    def rank(name: str) -> tuple[int, ...]:
        array = arrays[name]
        roles = [role_of(dim) for dim in array.dims or () if dim]
        long = sum(size > 1 for size in array.shape) - roles.count("field")
        return (
            "time" in roles and "grid" in roles,
            name not in (choice.forcing or ()),
            long,
            array.size,
            len(array.shape),
        )

    name = max(pool, key=rank)
    if arrays[name].size == 0 or len(arrays[name].shape) > 8:
        raise DataError(
            f"In {contents.name}, {_title(contents, name)} is empty or has too many axes. litepde needs "
            "fields with a time axis and 1 to 3 grid axes."
        )
    return name


def _stated(contents: Contents, name: str, evidence: Evidence, axes: Sequence[str]) -> Reading:
    """Return the reading that `--axes` gives."""
    main, line = contents.arrays[name], f"--axes {','.join(axes)}"
    if len(axes) != len(main.shape):
        raise DataError(
            f"{line} names {len(axes)} axes, but {_title(contents, name)} in {contents.name} has "
            f"{len(main.shape)}. Name each axis, in the order in which they are stored."
            + _suggestions(contents, name, readings.plausible(evidence, most_fields=16))
        )
    reading = readings.as_reading(axes)
    if evidence.steady:
        reading = tuple("trajectory" if entry == "time" else entry for entry in reading)
    if sorted(map(canonical, reading)) == sorted(canonical(known or "") for known in evidence.known):
        # The file names the same axes, and knows their order best.
        return tuple(known or "" for known in evidence.known)
    grid = [entry for entry in reading if kind(entry) == "grid"]
    long = [size for size in readings.grid_of(reading, main.shape) if size > 1]
    if reading.count("time") > 1 or len(set(grid)) < len(grid) or not 1 <= len(long) <= 3:
        raise OptionError(
            f"{line} does not suit {_title(contents, name)}. Name time at most once, and 1 to 3 different "
            "grid axes. Any name other than trajectory, time and field is taken for a grid axis."
        )
    return tuple(
        known if known and kind(known) == kind(entry) else entry
        for entry, known in zip(reading, evidence.known, strict=True)
    )


def _inferred(contents: Contents, name: str, evidence: Evidence, expected: Expectation | None) -> Reading:
    main = contents.arrays[name]
    where = f"{_title(contents, name)}{'' if contents.name == 'the array' else f' in {contents.name}'}"
    if None not in evidence.known:
        found = readings.plausible(evidence, most_fields=0, timeless=True)
    elif expected:
        schema = expected.schema
        found = readings.decide_like(
            evidence,
            grid=schema.grid,
            fields=expected.fields if contents.bare else None,
            stored=schema.stored_axes,
            bare=contents.bare,
            timeless=expected.timeless,
        )
        if not found:
            order = [*readings.standard(0, steady=schema.steady), *(axis.name for axis in schema.axes)]
            raise DataError(
                f"The model takes ({', '.join(order)}) with {expected.fields} field(s) on a grid such as "
                f"{schema.grid}, but got {where}. Reshape it, or name its axes with --axes."
            )
    else:
        reading = readings.decide(evidence) or (readings.decide_single(evidence) if contents.single else None)
        single = contents.single and evidence.steady
        if reading and not (
            clues.misnames(contents, main, reading) or clues.contradicts(main, reading, evidence, single=single)
        ):
            return reading
        if reading:
            # The values speak against the guess, so an axis without coordinates may be on the grid after all.
            evidence = replace(evidence, labelled=(True,) * len(main.shape))
        timeless = (bool(main.dims) and None not in (main.dims or ())) or single
        found = readings.plausible(evidence, most_fields=16, timeless=timeless)
        found = found or readings.plausible(evidence, most_fields=256)
    if len(found) == 1 and (expected or None not in evidence.known):
        return found[0]
    if not found:
        stored = f" with dimensions {main.dims}" if main.dims else ""
        raise UnclearAxesError(
            f"{where[0].upper() if contents.bare else where[0]}{where[1:]}{stored} cannot be trajectories: they "
            "need a time axis and 1 to 3 grid axes, as in (trajectory, time, field, x, y). Name the axes with "
            "--axes, or choose another variable with --fields."
        )
    # Many fields are plausible only in a customary order.
    found = [
        r for r in found if readings.fields_in(r, main.shape) <= readings.MOST_FIELDS or readings.is_customary(r)
    ] or found
    pairs = "" if evidence.steady or evidence.time or expected else _steady_hint(contents, name)
    raise UnclearAxesError(
        f"Cannot tell which axis is which for {where}." + _suggestions(contents, name, found) + pairs
    )


def _suggestions(contents: Contents, name: str, found: Sequence[Reading]) -> str:
    main, lines = contents.arrays[name], []
    for reading in found[:12]:
        dims, _ = _dimension_names(reading, main, None)
        line = ",".join(dim if kind(entry) == "grid" else entry for dim, entry in zip(dims, reading, strict=True))
        size = {role: prod(n for n, own in zip(main.shape, reading, strict=True) if own == role) for role in _COUNTED}
        grid = " × ".join(map(str, readings.grid_of(reading, main.shape)))
        counts = [f"{size[role]} {word}" for role, word in _COUNTED.items() if role in reading]
        lines.append(f"\n  --axes {line:<30} {', '.join([*counts, f'grid {grid}'])}")
    return f' Pass the line that is true (in Python, axes="..."):{"".join(lines)}' if lines else ""


_COUNTED = {"trajectory": "trajectories", "time": "frames", "field": "fields"}


def _steady_hint(contents: Contents, name: str) -> str:
    shape = contents.arrays[name].shape
    alike = [n for n, array in contents.arrays.items() if array.shape[:1] + array.shape[-1:] == (shape[0], shape[-1])]
    if len(alike) < 2:
        return ""
    first, *rest = sorted(alike, key=lambda other: other.casefold() not in _USUAL_INPUTS)
    return f"\nIf these are steady pairs with no time, pass --inputs {first} --targets {','.join(rest)} instead."


def _dimension_names(
    reading: Reading, main: Stored, expected: Expectation | None
) -> tuple[tuple[str, ...], frozenset[str]]:
    """Return a distinct name for each axis, keeping the file's own, and the grid's names that are ours."""
    spare = [name for name in "xyz" if name not in map(canonical, reading)]
    if expected and set(filter(lambda entry: kind(entry) == "grid", reading)) == {GRID}:
        stored = [entry for entry in expected.schema.stored_axes if entry in {a.name for a in expected.schema.axes}]
        spare = stored if len(stored) == reading.count(GRID) else spare
    dims, made_up = [], set()
    for entry, own in zip(reading, main.dims or (None,) * len(reading), strict=True):
        if own and (entry == GRID or (kind(entry) != "grid" and role_of(own) in (entry, None))):
            entry = own
        elif entry == GRID:
            made_up.add(entry := spare.pop(0))
        dims.append(entry if entry not in dims else f"{entry}_{len(dims)}")
    return tuple(dims), frozenset(made_up)


def _coordinate(
    dim: str,
    roles: dict[str, str],
    sizes: dict[str, int],
    renamed: dict[str, str],
    arrays: Mapping[str, Stored],
    vectors: Mapping[str, tuple[Stored, int | None]],
) -> str | None:
    """Return the name of the array that holds a dimension's coordinates or labels."""
    role, size = roles[dim], sizes[dim]
    own = next((old for old, new in renamed.items() if new == dim), dim)
    if role == "trajectory":
        return None
    if own in arrays and (array := arrays[own]).dims == (own,) and (role != "grid" or array.numeric):
        return own
    if role == "field":
        labels = [n for n, a in arrays.items() if a.dtype.kind in "SU" and a.shape == (size,)]
        return next(
            (n for n in labels if arrays[n].dims == (own,) or n.endswith(("names", "fields", "channels"))), None
        )
    pool = {**arrays, **{name: vector for name, (vector, _) in vectors.items()}}
    if role == "time":
        # One row of times for each trajectory is allowed, too.
        counts = [sizes[other] for other in roles if roles[other] == "trajectory"]
        shapes = [[n for n in shape if n > 1] for shape in ([size], [*counts, size])]
        timed = [n for n, a in pool.items() if clues.is_times(n, a) and [s for s in a.shape if s > 1] in shapes]
        return min(timed, key=clues.time_rank, default=None)
    for name, array in pool.items():
        lengths = [n for n in array.shape if n > 1]
        belongs = canonical(name) == canonical(dim) or (name in vectors and array.dims == (own,))
        if belongs and array.dtype.kind in "iuf" and lengths in ([size], [size + 1]):
            return name
    return None


def _place(
    name: str, array: Stored, roles: dict[str, str], sizes: dict[str, int], renamed: dict[str, str], choice: Choice
) -> tuple[str, ...] | str:
    """Return the dimensions of an array other than the main one, or the reason that it has none."""
    if not array.numeric or array.size == 0:
        return array.auxiliary or "not numbers"
    if array.dims and None not in array.dims:
        dims = tuple(renamed.get(dim or "", dim or "") for dim in array.dims)
        for dim, size in zip(dims, array.shape, strict=True):
            holds_fields = roles.get(dim, role_of(dim)) == "field"
            if size != sizes.get(dim, 1) and not holds_fields:
                return array.auxiliary or f"its dimension {dim} is not one of the fields'"
        return dims
    long = [axis for axis, size in enumerate(array.shape) if size > 1]
    order = [dim for dim in roles if sizes[dim] > 1 and roles[dim] != "field"]
    grid = {dim for dim in order if roles[dim] == "grid"}
    timed = any(roles[dim] == "time" for dim in order)
    found = []
    # One axis may hold components, and the others are some of the main array's, in the same order.
    for extra in (None, *(axis for axis in long if array.shape[axis] <= 16 or "field" in roles.values())):
        axes = [axis for axis in long if axis != extra]
        for dims in combinations(order, len(axes)):
            fits = all(sizes[dim] == array.shape[axis] for dim, axis in zip(dims, axes, strict=True))
            kinds = {roles[dim] for dim in dims}
            sensible = extra is None or (
                array.shape[extra] <= 32 and ("trajectory" in kinds or ("time" in kinds and grid <= set(dims)))
            )
            if fits and sensible and (grid <= set(dims) or "grid" not in kinds) and _suits(name, kinds, timed, choice):
                named = dict(zip(axes, dims, strict=True))
                found.append(tuple(named.get(axis, f"field_{axis}") for axis in range(len(array.shape))))
        if found:
            break
    if len(found) > 1:
        return f"its shape {array.shape} fits several axes; name it in --static, --parameters or --forcing"
    return found[0] if found else f"its shape {array.shape} does not fit the fields'"


def _suits(name: str, kinds: set[str], timed: bool, choice: Choice) -> bool:
    """Tell whether axes of these kinds suit the role that the user gave an array, which settles ties."""
    if name in (choice.parameters or ()):
        return kinds <= {"trajectory"}
    if name in (choice.static or ()) or name == choice.mask:
        return "grid" in kinds and "time" not in kinds
    if name in (*(choice.forcing or ()), *(choice.fields or ())):
        return "time" in kinds or not timed
    return True
