"""Which axis of an array is which: every plausible reading, and the rules for choosing among them.

A reading names each axis, as `--axes` does. Nothing here looks at values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product

from litepde.data.naming import role_of

Reading = tuple[str, ...]

GRID = "?"
"""In a reading, a grid axis that has no name yet."""
MOST_FIELDS = 7
SHORTEST_AXIS = 8
_STANDARD = ("trajectory", "time", "field", "grid")
_FIELDS_LAST = ("trajectory", "time", "grid", "field")


@dataclass(frozen=True)
class Vector:
    """Coordinates stored beside the array."""

    name: str
    fits: tuple[int, ...]
    """The axes of the right length."""
    place: int | None = None
    """Its position among the grid axes, which a mesh of coordinates tells."""
    after: str | None = None
    """A vector of the same values. Swapping the two changes nothing, so only one order is tried."""


@dataclass(frozen=True)
class Evidence:
    """What is known about the axes of an array."""

    shape: tuple[int, ...]
    known: tuple[str | None, ...]
    """For each axis `trajectory`, `time`, `field`, the name of a grid axis, or None."""
    labelled: tuple[bool, ...]
    """Axes that have a name, even if it is not one that we know."""
    vectors: tuple[Vector, ...] = ()
    time: tuple[int, ...] = ()
    """The axes that a vector of times, or a first frame, allows to be time."""
    steady: bool = False


def kind(name: str) -> str:
    """Return the role of an entry of a reading. Any name that means nothing else is a grid axis."""
    return name if name in _STANDARD else "grid"


def as_reading(axes: Sequence[str]) -> Reading:
    """Return the reading that an `--axes` line states."""
    return tuple(role if (role := role_of(name)) and role != "grid" else name for name in axes)


def grid_of(reading: Reading, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for name, size in zip(reading, shape, strict=True) if kind(name) == "grid")


def fields_in(reading: Reading, shape: tuple[int, ...]) -> int:
    return max((size for name, size in zip(reading, shape, strict=True) if name == "field"), default=1)


def _follows(reading: Reading, order: tuple[str, ...]) -> bool:
    return all(order.index(kind(a)) <= order.index(kind(b)) for a, b in pairwise(reading))


def is_customary(reading: Reading) -> bool:
    """Tell whether the axes are in the standard order, or that with the fields last."""
    return _follows(reading, _STANDARD) or _follows(reading, _FIELDS_LAST)


def standard(dimensions: int, *, steady: bool) -> Reading:
    """Return litepde's own order, with every axis present."""
    return ("trajectory", *(() if steady else ("time",)), "field", *(GRID,) * dimensions)


def alike(first: Reading, second: Reading) -> bool:
    """Tell whether two readings give each axis the same role."""
    return list(map(kind, first)) == list(map(kind, second))


@lru_cache(maxsize=256)
def plausible(evidence: Evidence, *, most_fields: int, timeless: bool = False) -> tuple[Reading, ...]:
    """Return the readings that agree with the evidence, the likeliest first.

    With `timeless`, the array may be a single frame with no axis for time.
    """
    shape, vectors = evidence.shape, evidence.vectors
    choices = []
    for axis, (size, known) in enumerate(zip(shape, evidence.known, strict=True)):
        names = ["trajectory", *(vector.name for vector in vectors if axis in vector.fits)]
        if not evidence.steady and (axis in evidence.time or not evidence.time):
            names.append("time")
        if size <= most_fields:
            names.append("field")
        # Whoever saves one axis's coordinates saves the others', unless they are the same.
        if size >= 4 and (not vectors or evidence.labelled[axis] or (len(vectors) == 1 and axis in vectors[0].fits)):
            names.append(GRID)
        choices.append([known] if known else names)
    found = [reading for reading in product(*choices) if _possible(reading, evidence, timeless)]
    found.sort(key=lambda r: (not _follows(r, _STANDARD), not _follows(r, _FIELDS_LAST), r[0] != "trajectory"))
    # Readings that differ only in axes of length 1 give the same data.
    distinct: dict[Reading, Reading] = {}
    for reading in found:
        distinct.setdefault(tuple(name for name, n in zip(reading, shape, strict=True) if n > 1), reading)
    return tuple(distinct.values())


def _possible(reading: Reading, evidence: Evidence, timeless: bool) -> bool:
    guessed = [name for name, known in zip(reading, evidence.known, strict=True) if not known]
    # Named dimensions may sweep several things, such as members and a parameter.
    repeatable = (GRID, "trajectory") if all(evidence.labelled) and "trajectory" in evidence.known else (GRID,)
    if any(reading.count(name) > 1 for name in guessed if name not in repeatable):
        return False
    grid = [axis for axis, name in enumerate(reading) if kind(name) == "grid"]
    names = [reading[axis] for axis in grid]
    if not 1 <= sum(evidence.shape[axis] > 1 for axis in grid) <= 3:
        return False
    if GRID in names and (grid[-1] - grid[0] >= len(grid) or (evidence.vectors and names[0] == GRID)):
        return False
    for vector in evidence.vectors:
        if vector.name not in names or vector.place not in (None, names.index(vector.name)):
            return False
        if vector.after in names[names.index(vector.name) :]:
            return False
    if evidence.steady:
        return "trajectory" in reading or timeless or not guessed or GRID not in names
    all_placed = all(kind(name) == "grid" and name != GRID for name in guessed)
    return "time" in reading or (not evidence.time and (timeless or all_placed))


def decide(evidence: Evidence) -> Reading | None:
    """Return the reading that the evidence or the standard order settles, if there is one."""
    shape = evidence.shape
    found = plausible(evidence, most_fields=MOST_FIELDS) or plausible(evidence, most_fields=32)
    # A dimension with a name of its own is not taken for time without a reason.
    strange = any(labelled and not known for labelled, known in zip(evidence.labelled, evidence.known, strict=True))
    if strange and "time" not in evidence.known and not evidence.time and not evidence.steady:
        return found[0] if len(found) == 1 and "time" not in found[0] else None
    roomy = [r for r in found if all(n >= SHORTEST_AXIS for a, n in zip(r, shape, strict=True) if a == GRID)]
    full = standard(len(shape) - 3 + evidence.steady, steady=evidence.steady)
    for reading in roomy:
        if alike(reading, full) and fields_in(reading, shape) <= MOST_FIELDS:
            return reading
    located = [name for name in evidence.known if name and name != "trajectory"]
    if not (evidence.vectors or evidence.time or evidence.steady or located):
        return None
    if len(found) == 1:
        return found[0]
    if evidence.time and len({reading.index("time") for reading in found}) > 1:
        return None
    for order in (_STANDARD, _FIELDS_LAST):
        if ordered := [reading for reading in roomy if _follows(reading, order)]:
            return ordered[0] if len(ordered) == 1 else None
    return None


def decide_single(evidence: Evidence) -> Reading | None:
    """Return the standard order without its trajectory axis, if that fits."""
    shape = (1, *evidence.shape)
    lifted = Evidence(shape, ("trajectory", *evidence.known), (True, *evidence.labelled), steady=evidence.steady)
    reading = None if evidence.vectors or evidence.time else decide(lifted)
    return reading[1:] if reading and "trajectory" not in reading[1:] else None


def decide_like(
    evidence: Evidence, *, grid: tuple[int, ...], fields: int | None, stored: Reading, bare: bool, timeless: bool
) -> list[Reading]:
    """Return the readings that suit a model: one if that settles it, or else those to choose from.

    Args:
        evidence: What the array itself tells.
        grid: The model's grid.
        fields: How many fields the array must hold, if that is known.
        stored: How the model's training data was laid out.
        bare: The array has no name, so that the standard order comes before all else.
        timeless: A single frame with no axis for time is enough.
    """
    shape = evidence.shape
    full = standard(len(grid), steady=evidence.steady)
    if bare and len(full) == len(shape) and not any(evidence.labelled) and fields_in(full, shape) == fields:
        return [full]
    every = plausible(evidence, most_fields=max(MOST_FIELDS, fields or 0), timeless=timeless)
    found = [reading for reading in every if sum(n > 1 for n in grid_of(reading, shape)) == len(grid)]
    found = [reading for reading in found if fields_in(reading, shape) == fields] or found
    exact = [reading for reading in found if grid_of(reading, shape) == grid]
    found = exact or found

    def matching(layout: Reading) -> list[Reading]:
        if len(layout) != len(shape):
            return []
        long = [axis for axis, size in enumerate(shape) if size > 1]
        same = [r for r in found if all(kind(r[axis]) == kind(layout[axis]) for axis in long)]
        return [r for r in same if all(r[axis] == layout[axis] for axis in long)] or same

    if as_trained := matching(stored) or matching(full):
        return as_trained
    parts = [
        tuple(name for name in layout if name not in absent)
        for layout in (stored, full, (*full[: -len(grid) - 1], *full[-len(grid) :]))
        for absent in (("trajectory",), ("time",), ("trajectory", "time"), ())
    ]
    return list(dict.fromkeys(reading for part in parts for reading in matching(part))) or found
