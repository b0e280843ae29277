"""What names, coordinates and values tell about the axes of an array. Only small samples are read."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from litepde.data.naming import canonical, is_position, locates_points, may_be_swept, role_of
from litepde.data.readings import GRID, MOST_FIELDS, Evidence, Reading, Vector
from litepde.data.stored import Contents, Stored
from litepde.data.times import is_dated

_LARGEST_MESH = 2**24
_WINDING = 8
"""A line is at most this many times as long as the box round it is wide."""
_LEADS = ("step", "leadtime")
"""Beside another axis of time, these count from each forecast's start."""


def is_times(name: str, array: Stored) -> bool:
    """Tell whether an array holds times, by its name, its attributes or its type."""
    if len([size for size in array.shape if size > 1]) > 2 or array.dtype.kind in "bcSUV":
        return False
    stated = array.attributes.get("axis") == "T" or array.attributes.get("standard_name") == "time"
    if array.dims == (name,) and role_of(name) is None and array.size:
        return stated or " since " in (array.units or "") or array.dtype.kind == "m" or is_dated(array.values())
    return stated or role_of(name) == "time"


def time_rank(name: str) -> int:
    """Order the arrays that may be times: `time` before `step`, and last `T`, which is often a temperature."""
    return 2 if name == "T" else int(canonical(name) not in ("time", "t", "tt"))


def _monotonic(values: np.ndarray) -> bool:
    steps = np.diff(values.astype(float))
    return bool((steps > 0).all() or (steps < 0).all())


def coordinates(arrays: Mapping[str, Stored]) -> dict[str, tuple[Stored, int | None]]:
    """Return the vectors of positions and of times, each with its place in the mesh that it came from."""
    found: dict[str, tuple[Stored, int | None]] = {}
    others = [name for name, array in arrays.items() if name != "T" and is_times(name, array)]
    for name, array in arrays.items():
        long = [axis for axis, size in enumerate(array.shape) if size > 1]
        timed = is_times(name, array) and (name != "T" or not others)
        if not timed and not (is_position(name) and array.dtype.kind in "iuf"):
            continue
        if not 1 <= len(long) <= 3 or not 0 < array.size <= _LARGEST_MESH:
            continue
        corner = np.asarray(array.read((slice(2),) * len(array.shape)))
        varying = [axis for axis in long if np.any(corner.take(0, axis) != corner.take(1, axis))]
        if len(long) > 1 and len(varying) != 1:
            continue
        along = varying[0] if len(long) > 1 else long[0]
        values = array.values()
        line = np.moveaxis(values, along, -1).reshape(-1, array.shape[along])
        if (line == line[0]).all() and ((timed and name != "T") or _monotonic(line[0])):
            dims = array.dims and (array.dims[along],)
            vector = replace(array, shape=line[0].shape, read=line[0].__getitem__, dims=dims)
            found[name] = (vector, long.index(along) if len(long) > 1 else None)
    # A mesh that includes time says nothing of the order within the grid.
    if any(place is not None and is_times(name, arrays[name]) for name, (_, place) in found.items()):
        return {name: (vector, None) for name, (vector, _) in found.items()}
    return found


def known_role(dim: str | None, contents: Contents) -> str | None:
    """Return a named dimension's entry in a reading, if its name or its coordinate tells."""
    if dim is None or dim in contents.grid:
        return dim
    if role := role_of(dim):
        return dim if role == "grid" else role
    for name, array in contents.arrays.items():
        if array.dims != (dim,):
            continue
        if is_times(name, array):
            return "time"
        if is_position(name) or array.attributes.get("axis") in ("X", "Y", "Z"):
            return dim
    return None


def gather_evidence(
    contents: Contents, main: Stored, vectors: Mapping[str, tuple[Stored, int | None]], *, steady: bool
) -> Evidence:
    """Collect what the file tells about the axes of its main array."""
    shape, dims = main.shape, main.dims or (None,) * len(main.shape)
    known = [known_role(dim, contents) for dim in dims]
    if known.count("time") > 1:
        # A forecast's start and lead time, say. An axis of length 1 is out of the contest.
        clashing = [axis for axis, name in enumerate(known) if name == "time"]
        long = [axis for axis in clashing if shape[axis] > 1] or clashing[:1]
        durations = [name for name, array in contents.arrays.items() if array.dtype.kind == "m"]
        leads = [axis for axis in long if canonical(dims[axis] or "") in _LEADS or dims[axis] in durations]
        long = leads if len(leads) == 1 and len(long) == 2 else long
        for axis in clashing:
            known[axis] = "trajectory" if axis not in long else "time" if len(long) == 1 else None
    if steady:
        known = ["trajectory" if name == "time" else name for name in known]
    free = [axis for axis, name in enumerate(known) if name is None]
    positions: list[Vector] = []
    time: tuple[int, ...] = ()
    taken = {canonical(name) for name in known if name}
    for name in sorted(vectors, key=lambda name: (time_rank(name), canonical(name), len(contents.arrays[name].shape))):
        vector, place = vectors[name]
        axes = [axis for axis in free if not vector.dims or dims[axis] in (None, vector.dims[0])]
        fits = tuple(axis for axis in axes if shape[axis] == vector.size)
        if is_times(name, vector):
            time = time or fits
        elif canonical(name) not in taken and (fits := fits or tuple(a for a in axes if shape[a] == vector.size - 1)):
            twins = [v.name for v in positions if np.array_equal(vectors[v.name][0].values(), vector.values())]
            positions.append(Vector(name, fits, place, twins[-1] if twins and place is None else None))
            taken.add(canonical(name))
    if steady or "time" in known:
        time = ()
    elif len(time) != 1:
        others = [array for array in contents.arrays.values() if array is not main]
        # A copy of one of a few fields is no first frame.
        series = [axis for axis in free if axis != 2 or len(shape) < 4 or shape[axis] > MOST_FIELDS]
        starts = tuple(axis for axis in time or series if any(is_frame(other, main, axis, 0) for other in others))
        time = starts if len(starts) == 1 else time
    return Evidence(shape, tuple(known), tuple(dim is not None for dim in dims), tuple(positions), time, steady)


def is_frame(other: Stored, main: Stored, axis: int, index: int) -> bool:
    """Tell whether `other` is a copy of `main` at `index` along `axis`, and not just as uniform."""
    shape = main.shape[:axis] + main.shape[axis + 1 :]
    long = [size for size in shape if size > 1]
    if not other.numeric or not long or [size for size in other.shape if size > 1] != long:
        return False

    def sample(sizes: tuple[int, ...]) -> tuple[slice, ...]:
        return tuple(slice(0, None, size // 12 + 1) for size in sizes)

    key = sample(shape)
    frame = np.ravel(main.read((*key[:axis], index, *key[axis:]))).astype(complex)
    copy = np.ravel(other.read(sample(other.shape))).astype(complex)
    valid = frame[np.isfinite(frame)]
    spread = np.abs(valid - valid.mean()).max() if valid.size else 0
    return bool(spread > 0 and np.allclose(copy, frame, rtol=2e-7, atol=1e-5 * spread, equal_nan=True))


def is_unstructured(arrays: Mapping[str, Stored], dim: str, size: int) -> bool:
    """Tell whether the points along the only grid axis wander through a plane or a volume, and make no line."""
    places = [
        array.values().astype(float)
        for name, array in arrays.items()
        if array.shape == (size,) and array.dims in (None, (dim,)) and array.dtype.kind == "f" and locates_points(name)
    ]
    if len(places) < 2 or any(map(_monotonic, places)):
        return False
    path, across = np.linalg.norm(np.diff(places), axis=0).sum(), np.linalg.norm(np.ptp(places, axis=1))
    return bool(path > _WINDING * across)


def _sweeps_fields(contents: Contents, main: Stored, reading: Reading) -> bool:
    """Tell whether a vector such as `Re` has a value for each supposed field, in an array with no axis of runs."""
    sizes = dict(zip(reading, main.shape, strict=True))
    if (count := sizes.get("field", 1)) < 2 or "trajectory" in sizes or any(main.dims or ()):
        return False
    return any(
        array.numeric and array.size == count and may_be_swept(name) and len(np.unique(array.values())) == count
        for name, array in contents.arrays.items()
    )


def misnames(contents: Contents, main: Stored, reading: Reading) -> bool:
    """Tell whether a reading puts a time on the grid, or takes a sweep of numbers such as `Re` for fields."""
    for entry, dim in zip(reading, main.dims or (), strict=False):
        role, labels = role_of(dim or ""), contents.arrays.get(dim or "")
        if entry == GRID and role == "time":
            return True
        swept = (
            labels is not None and labels.numeric and labels.dims == (dim,) and (np.diff(labels.values()) != 1).any()
        )
        if entry == "field" and role is None and swept:
            return True
    return _sweeps_fields(contents, main, reading)


def contradicts(main: Stored, reading: Reading, evidence: Evidence, *, single: bool) -> bool:
    """Tell whether the values speak against a reading that was reached by elimination.

    Neighbours along a grid axis are alike, and neighbouring trajectories are not. Those along the first axis may
    be sorted, and count only if the file is likely a `single` sample.
    """
    key = tuple(slice(max(0, size // 2 - 8), size // 2 + 8) for size in main.shape)
    block = np.real(main.read(key)).astype(float)
    block = np.where(np.isfinite(block), block, 0)
    roughness = {}
    for axis, size in enumerate(block.shape):
        if size >= 6 and (variance := block.var(axis).mean()) > 0:
            # About 1 for independent values, and near 0 for smooth ones.
            roughness[axis] = np.mean(np.diff(block, axis=axis) ** 2) / (2 * variance)
    guessed = {axis: value for axis, value in roughness.items() if not evidence.known[axis]}
    smooth = [axis for axis, value in roughness.items() if value < 0.25 and reading[axis] != "time"]
    if smooth and any(reading[axis] == GRID and value > 0.8 for axis, value in guessed.items()):
        return True
    inner = [axis for axis in guessed if reading[axis] == "trajectory" and (axis > 0 or single)]
    return any(axis in smooth for axis in inner)
