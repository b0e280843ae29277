"""From whatever the user gives as data to the named arrays of each file, series of frames or object."""

from collections.abc import Sequence
from dataclasses import replace
from glob import glob
from pathlib import Path
from typing import Any

import numpy as np

from litepde.data.folders import TABLES, Listing, is_folder, list_folder
from litepde.data.formats import is_place, is_remote, locate, pdegym, read_path, well
from litepde.data.formats.loose import as_array
from litepde.data.formats.memory import is_xarray, read_object
from litepde.data.merging import merge_variables
from litepde.data.naming import PARTS
from litepde.data.numbering import abridged, natural, numbered
from litepde.data.options import Choice
from litepde.data.readings import MOST_FIELDS, as_reading
from litepde.data.stacking import stack_frames
from litepde.data.stored import BARE, Contents, Stored
from litepde.data.tables import with_table
from litepde.errors import DataError

_TEXTS = (".txt", ".md", ".log", ".json", ".yaml", ".yml", ".toml", ".py", ".sh", ".png", ".gif", ".mp4", ".pdf")


def read_all(data: Any, axes: Sequence[str] | None, choice: Choice) -> list[Contents]:
    """Return the contents of a file, a folder, an object in memory, or a list of those.

    Files that hold a variable each or a frame each come back joined. Time spans are joined later, when their
    axes are known.
    """
    listing = Listing()
    files = _read(data, axes, choice, listing, set())
    if not files:
        where = locate(data) if is_place(data) else "the data given"
        raise DataError(f"There are no frames in {where}. Give files or folders that a simulation has written to.")
    files = pdegym.joined(files)
    files = stack_frames(merge_variables(files, choice), axes, choice)
    files = with_table(_marked_single(files, choice), choice.table, listing.tables)
    if listing.strays:
        files[0] = files[0].noting(f"Ignored {abridged(listing.strays)}: not data that litepde reads.")
    return files


def _marked_single(files: list[Contents], choice: Choice) -> list[Contents]:
    if len(files) < 2:
        return files
    said = choice.steady or choice.files in ("trajectories", "spans")
    return [
        replace(contents, single=True) if said or any(n.counts == "trajectories" for n in name.numbers) else contents
        for contents, name in zip(files, numbered([contents.name for contents in files]), strict=True)
    ]


def _read(data: Any, axes: Sequence[str] | None, choice: Choice, listing: Listing, seen: set[Path]) -> list[Contents]:
    if isinstance(data, str) and "*" in data and not is_remote(path := locate(data)) and not path.exists():
        # Python and Windows have no shell to expand a pattern.
        data = sorted(glob(str(path), recursive=True), key=natural) or data  # noqa: PTH207
    if is_place(data):
        return _read_place(locate(data), choice, listing, seen)
    if not isinstance(data, list | tuple):
        return read_object(data)
    if not data:
        raise DataError("The list of data is empty. Give at least one path or array.")
    if isinstance(data[0], list | tuple | int | float | complex):
        return read_object(as_array(data))
    found = []
    for position, item in enumerate(data):
        # A shell's `runs/*` lists the table and the notes with the runs.
        if is_place(item) and (path := locate(item)).suffix.lower() in (*TABLES, *_TEXTS) and path.is_file():
            listing.note(path, path.name)
            continue
        parts = _read(item, axes, choice, listing, seen)
        if not is_place(item):
            whole = choice.files in (None, "trajectories") and len(parts) == 1
            names = [f"item {position} of the list{''.join(part.name.partition(',')[1:])}" for part in parts]
            parts = [replace(part, name=name, whole=whole) for part, name in zip(parts, names, strict=True)]
        found += parts
    if choice.files != "frames" and all(hasattr(item, "shape") and not is_xarray(item) for item in data):
        return _as_trajectories(found, axes)
    return found


def _read_place(path: Path, choice: Choice, listing: Listing, seen: set[Path]) -> list[Contents]:
    own = list_folder(path) if is_folder(path) else Listing({path: None})
    listing.tables += own.tables
    listing.strays += own.strays
    found = []
    for file, part in own.files.items():
        if (real := file if is_remote(file) else file.resolve()) in seen:
            raise DataError(f"{file} is given twice, and would be both trained and tested on. Give it once.")
        seen.add(real)
        part = part or PARTS.get((file.parent if file == path else path).name.casefold())
        found += [replace(contents, split=contents.split or part) for contents in read_path(file, choice.grid)]
    if all(contents.source == well.SOURCE for contents in found):
        # Its own loader numbers trajectories in this order, with chunk_10 before chunk_2.
        found.sort(key=lambda contents: contents.name)
    return found


def _as_trajectories(items: list[Contents], axes: Sequence[str] | None) -> list[Contents]:
    """Make each array of a list one trajectory. The axis along which they differ in length is time."""
    shapes = [item.arrays[BARE].shape for item in items]
    if axes is not None and (len(axes) == len(shapes[0]) or "trajectory" not in as_reading(axes)[:1]):
        return items
    if axes is None and len(shapes[0]) >= 4 and shapes[0][2] <= MOST_FIELDS:
        # Each is in the standard order already.
        return items
    differ = [len(set(sizes)) > 1 for sizes in zip(*shapes, strict=False)]

    def lifted(array: Stored) -> Stored:
        def read(key: tuple[int | slice, ...]) -> np.ndarray:
            return array.read(key[1:])[None][key[0]]

        time = differ.index(True) if sum(differ) == 1 else None
        dims = ("trajectory", *("time" if axis == time else None for axis in range(len(array.shape))))
        return Stored((1, *array.shape), array.dtype, read, dims)

    return [replace(item, arrays={BARE: lifted(item.arrays[BARE])}) for item in items]
