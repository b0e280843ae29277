"""Files that hold a variable each, and the odd files that lie among a numbered series."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, repeat
from pathlib import PurePosixPath

import numpy as np

from litepde.data.clues import is_times
from litepde.data.naming import is_position
from litepde.data.numbering import abridged, numbered
from litepde.data.options import Choice, find
from litepde.data.stored import BARE, Contents, Stored

_QUANTITY = re.compile(
    r"[uvwphT]|[uvUVB]_?[xyz]|(?i:rho|omega|psi|phi|eta|theta|temp|temperature|pressure|density|energy|vorticity"
    r"|buoyancy|concentration|(velocity|momentum)(_?[xyz])?)"
)
"""Names of bare files that stand for a variable. `a.npy` and `b.npy` are more likely two runs."""


def is_coordinate(name: str, array: Stored) -> bool:
    return is_position(name) or array.dims == (name,) or (name != "T" and is_times(name, array))


def bulk(contents: Contents) -> dict[str, Stored]:
    """Return the arrays that may be fields: all but coordinates and those far smaller than the largest."""
    arrays = {n: a for n, a in contents.arrays.items() if a.numeric and a.size > 1 and not is_coordinate(n, a)}
    largest = max((array.size for array in arrays.values()), default=0)
    return {name: array for name, array in arrays.items() if 16 * array.size > largest}


def merge_variables(files: list[Contents], choice: Choice) -> list[Contents]:
    """Join files that hold different variables of the same run, and share out those that describe all runs."""
    if len(files) < 2 or any(contents.whole for contents in files):
        return files
    files = _side_by_side(_named_by_file(files, choice))
    patterns = [name.pattern for name in numbered([contents.name for contents in files])]
    counts = Counter(patterns)
    # The series are the files that are numbered themselves or, failing those, that lie in numbered folders.
    usual = [counts[pattern] > 1 and "*" in pattern.rpartition("/")[2] for pattern in patterns]
    usual = usual if any(usual) else [counts[pattern] > 1 for pattern in patterns]
    kinds = {_kind(contents) for contents in compress(files, usual if any(usual) else repeat(True))} - {frozenset()}
    named = {*(choice.fields or ())} - choice.optional
    odd = [
        contents
        for contents, in_series in zip(files, usual, strict=True)
        if not in_series and not any(_kind(contents) & kind for kind in kinds) and not named & {*contents.arrays}
    ]
    return _shared_out(files, odd, choice) if kinds and odd else files


def _kind(contents: Contents) -> frozenset[tuple[str, int]]:
    return frozenset((name, len(array.shape) * contents.bare) for name, array in bulk(contents).items())


def _place(contents: Contents) -> tuple[str, str]:
    """Return the folder, and the file's name without its suffix."""
    folder, _, name = contents.name.replace("\\", "/").rpartition("/")
    return folder, name.rpartition(".")[0] or name


def _asked(choice: Choice) -> list[str]:
    given = (choice.static, choice.parameters, choice.forcing, choice.inputs, [choice.mask] if choice.mask else ())
    return [name for names in given for name in names or ()]


def _named_by_file(files: list[Contents], choice: Choice) -> list[Contents]:
    """Call the arrays of `u_003.npy`, `p/003.npy` and `x.npy` by those names."""
    asked = [*_asked(choice), *(choice.fields or ())]

    def variable(contents: Contents) -> str | None:
        if not contents.bare:
            return None
        (folder, stem), array = _place(contents), contents.arrays[BARE]
        if is_position(stem) or (stem != "T" and is_times(stem, array) and len(array.shape) < 2):
            return stem
        word = re.sub(r"[\W_]*(t|step|frame|run)?[\W_]*\d[\d.]*$", "", stem)
        spellings = (stem, word, folder.rpartition("/")[2])
        return next((name for name in spellings if find(name, asked) or _QUANTITY.fullmatch(name)), None)

    names = [variable(contents) for contents in files]
    # One such name alone, as in a folder of u_0.npy, u_1.npy and so on, may hold any number of fields.
    kinds = {name for name, c in zip(names, files, strict=True) if name and not is_coordinate(name, c.arrays[BARE])}
    return [
        replace(contents, arrays={name: contents.arrays[BARE]}, bare=False)
        if name and (name not in kinds or len(kinds) > 1 or name in _asked(choice))
        else contents
        for contents, name in zip(files, names, strict=True)
    ]


def _side_by_side(files: list[Contents]) -> list[Contents]:
    """Merge files of one folder that have the same numbers in their names and no variable in common."""
    groups: dict[tuple[object, ...], list[Contents]] = {}
    for contents in files:
        folder, stem = _place(contents)
        for name in bulk(contents):
            folder, stem = folder.removesuffix(f"/{name}"), stem.replace(name, "", 1)
        groups.setdefault((folder, *re.findall(r"\d+", stem)), []).append(contents)
    merged: dict[int, Contents | None] = {}
    for group in groups.values():
        held = [name for contents in group for name in bulk(contents)]
        if len(group) > 1 and held and len(set(held)) == len(held) and _agree(group):
            first = max(group, key=lambda contents: max((a.size for a in bulk(contents).values()), default=0))
            arrays = {name: array for contents in group for name, array in contents.arrays.items()}
            merged |= {id(contents): None for contents in group}
            merged[id(first)] = replace(first, arrays=arrays, bare=first.bare and len(held) == 1).noting(
                "Files that hold different variables are read together."
            )
    return [kept for contents in files if (kept := merged.get(id(contents), contents))]


def _agree(group: Sequence[Contents]) -> bool:
    """Tell whether the coordinates that the files have in common are the same."""
    seen: dict[str, Stored] = {}
    for contents in group:
        for name, array in contents.arrays.items():
            first = seen.setdefault(name, array)
            if first is not array and is_coordinate(name, array) and not np.array_equal(first.values(), array.values()):
                return False
    return True


def _shared_out(files: list[Contents], odd: list[Contents], choice: Choice) -> list[Contents]:
    """Give the files beside and below an odd one its coordinates and scalars, and whatever an option names."""
    asked, skipped = _asked(choice), {id(contents) for contents in odd}
    shared: dict[PurePosixPath, dict[str, Stored]] = {}
    unused = []
    for contents in odd:
        folder, stem = _place(contents)
        arrays = {stem: contents.arrays[BARE]} if contents.bare else contents.arrays
        used = {
            name: array
            for name, array in arrays.items()
            if array.size == 1 or is_coordinate(name, array) or find(name, asked)
        }
        shared.setdefault(PurePosixPath(folder), {}).update(used)
        unused += [f"{name} in {contents.name}" for name in arrays if name not in used]
    kept = []
    for contents in files:
        if id(contents) not in skipped:
            own = PurePosixPath(_place(contents)[0])
            extra = {n: a for folder in (*own.parents[::-1], own) for n, a in shared.get(folder, {}).items()}
            kept.append(replace(contents, arrays={**extra, **contents.arrays}))
    if unused:
        kept[0] = kept[0].noting(
            f"Left out {abridged(unused)}: unlike the other files. To use a variable, name it in --static or --mask."
        )
    return kept
