"""Files or groups that hold one frame each, stacked into trajectories. Only a few frames are read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from litepde.data import clues
from litepde.data.formats import unreadable
from litepde.data.merging import bulk, is_coordinate
from litepde.data.naming import canonical, is_bookkeeping, is_placeholder, role_of
from litepde.data.numbering import Numbered, abridged, counted_times, natural, numbered
from litepde.data.options import Choice, find
from litepde.data.readings import as_reading
from litepde.data.stored import Contents, Key, Stored
from litepde.errors import DataError, LitePDEError

_SAMPLED = 5
"""How many frames are compared to find the arrays that never change."""
_RESTART = 1e-3
"""A frame that is written again after a restart differs by less than this share of its range."""


@dataclass(frozen=True)
class _Frame:
    contents: Contents
    name: Numbered
    clock: str | None
    """The scalar that holds its time."""
    time: object


def stack_frames(files: list[Contents], axes: Sequence[str] | None, choice: Choice) -> list[Contents]:
    """Replace each series of single frames with one `Contents` that has a time axis first."""
    if len(files) < 2 or choice.steady or choice.files in ("trajectories", "spans"):
        return files
    frames = [
        _Frame(contents, name, clock := _clock(contents), clock and contents.arrays[clock].values().ravel()[0])
        for contents, name in zip(files, numbered([contents.name for contents in files]), strict=True)
    ]
    timed = len({frame.time for frame in frames if frame.clock}) > 1
    verdicts: dict[str, bool] = {}
    for frame in frames:
        if frame.name.pattern not in verdicts:
            verdicts[frame.name.pattern] = choice.files == "frames" or _is_frame(frame, axes, timed, len(files), choice)
    series = _series([frame for frame in frames if verdicts[frame.name.pattern]], choice)
    series = {name: group for name, group in series.items() if len(group) > 1}
    ordered = {name: _ordered(group) for name, group in series.items()}
    # What changes in one run has a time axis in all, so that they make one dataset.
    varying: set[str] = set()
    for group in ordered.values():
        own = [frame.contents for frame in group]
        varying |= {key for key in own[0].arrays.keys() - varying if _in_all(key, own) and _varies(key, own, choice)}
    stacked: dict[int, Contents | None] = {}
    for name, group in series.items():
        contents = _stack(name, ordered[name], varying, choice)
        if repeated := len(group) - len(ordered[name]):
            contents = contents.noting(f"{repeated} frame(s) of {name} are repeated, as by a restart, and count once.")
        stacked |= {id(frame.contents): None for frame in group} | {id(group[0].contents): contents}
    return [kept for contents in files if (kept := stacked.get(id(contents), contents))]


def _clock(contents: Contents) -> str | None:
    for name, array in contents.arrays.items():
        named = name != "T" and canonical(name) in ("time", "t", "simtime", "date", "datetime", "validtime")
        if array.size == 1 and named and name.casefold() not in ("nt", "n_t", "ntime") and clues.is_times(name, array):
            return name
    return None


def _is_frame(frame: _Frame, axes: Sequence[str] | None, timed: bool, files: int, choice: Choice) -> bool:
    contents, count = frame.contents, frame.name.count
    if contents.whole or not (arrays := bulk(contents)):
        return False
    main = max(arrays.values(), key=lambda array: array.size)
    dims = [dim for dim in main.dims or () if dim and not is_placeholder(dim)]
    vectors = clues.coordinates(contents.arrays)
    if any(clues.known_role(dim, contents) == "time" for dim in dims):
        return False
    if stated := axes or contents.axes:
        return "time" not in as_reading(stated)[len(stated) > len(main.shape) :]
    times = {vector.size for name, (vector, _) in vectors.items() if clues.is_times(name, vector)}
    if times & set(main.shape):
        return False
    if (
        (timed and frame.clock)
        or files in times
        or (count and (count.counts == "frames" or len(main.shape) == choice.frame_axes))
    ):
        return True
    if len(dims) == len(main.shape):
        return all(clues.known_role(dim, contents) for dim in dims)
    positions = [vector.size for name, (vector, _) in vectors.items() if not clues.is_times(name, vector)]
    return sorted(size for size in main.shape if size > 1) == sorted(positions)


def _series(frames: list[_Frame], choice: Choice) -> dict[str, list[_Frame]]:
    """Group frames by name: by all but the counter, or else by as little as leaves some together."""
    timed = all(frame.clock for frame in frames)
    distinct = timed and len({frame.time for frame in frames}) == len(frames)
    if timed and len({frame.time for frame in frames}) == 1 and choice.files is None:
        # Starts of different runs.
        return {}
    keys = [lambda name: name.series, lambda name: name.run]
    if frames and (distinct or choice.files == "frames"):
        keys.append(lambda name: f"{frames[0].contents.name} (one of {len(frames)} frames)")
    groups: dict[str, list[_Frame]] = {}
    for key in keys:
        groups = {}
        for frame in frames:
            groups.setdefault(key(frame.name), []).append(frame)
        if len(groups) < len(frames):
            break
    long = [group for group in groups.values() if len(group) > 1]
    if timed and len(long) == 1:
        # Such as initial.h5 and final.h5.
        long[0].extend(group[0] for group in groups.values() if len(group) == 1 and not group[0].name.numbers)
    return groups


def _ordered(frames: list[_Frame]) -> list[_Frame]:
    frames = sorted(frames, key=lambda frame: natural(frame.contents.name))
    if all(frame.clock for frame in frames):
        return _once_each(frames)
    return sorted(frames, key=lambda frame: frame.name.count.value if frame.name.count else 0)


def _in_all(key: str, files: list[Contents]) -> bool:
    return all(key in other.arrays and other.arrays[key].shape == files[0].arrays[key].shape for other in files)


def _stack(name: str, frames: list[_Frame], varying: set[str], choice: Choice) -> Contents:
    first, files, notes = frames[0], [frame.contents for frame in frames], []
    if all(frame.clock for frame in frames):
        clock = first.contents.arrays[first.clock or ""]
        times = Stored.of(np.array([frame.time for frame in frames]), dims=("time",), attributes=clock.attributes)
    else:
        counted = counted_times([frame.name for frame in frames])
        times = None if counted is None else Stored.of(counted, dims=("time",))
    fields = bulk(first.contents)
    arrays: dict[str, Stored] = {} if times is None else {"time": times}
    for key, array in first.contents.arrays.items():
        if key == first.clock or key in arrays:
            continue
        if _in_all(key, files):
            arrays[key] = _stacked(key, files) if key in varying else array
        elif len(files) > 2 and not any(key in other.arrays for other in files[1:]) and set(fields) != {key}:
            # Written once, with the first frame.
            arrays[key] = array
        elif key in fields:
            raise _unlike(key, first.contents, next(c for c in files if not _in_all(key, [first.contents, c])))
        else:
            notes.append(f"Left out {key}: not in every frame.")
    if not any(key in fields and array is not fields[key] for key, array in arrays.items()):
        arrays |= {key: _stacked(key, files) for key in fields if key in arrays and not _is_given(key, choice)}
    elif still := [key for key in fields if arrays.get(key) is fields[key] and not _is_given(key, choice)]:
        notes.append(f"The frames sampled have the same {abridged(still)}. If that changes, name it in --fields.")
    axes = first.contents.axes and ("time", *first.contents.axes)
    notes = dict.fromkeys([*(note for contents in files for note in contents.notes), *notes])
    return replace(first.contents, name=name, arrays=arrays, axes=axes, stacked=True, notes=tuple(notes))


def _unlike(key: str, first: Contents, other: Contents) -> DataError:
    what = "an array" if first.bare else key
    has = f"has {what} of shape {other.arrays[key].shape}" if key in other.arrays else f"lacks {key}"
    return DataError(
        f"{other.name} {has}, but {first.name}, a frame of the same series, has {what} of shape "
        f"{first.arrays[key].shape}. Write it again, or move it away."
    )


def _once_each(frames: list[_Frame]) -> list[_Frame]:
    """Return frames in order of time. Of those at the same time, the one written last stays."""
    latest: dict[object, _Frame] = {}
    previous = None
    for frame in frames:
        # Only the first frame of a restart must match, since a chaotic flow then drifts away.
        if (earlier := latest.get(frame.time)) and not previous and not _same_frame(earlier.contents, frame.contents):
            raise DataError(
                f"{earlier.contents.name} and {frame.contents.name} are both at time {frame.time} but differ, so they "
                "are no restart of one run. Put each run's frames in a folder of its own, or pass --files "
                "trajectories if each file is a run."
            )
        latest[frame.time], previous = frame, earlier
    ordered = list(latest.values())
    return [ordered[at] for at in np.argsort(np.array(list(latest)), kind="stable")]


def _same_frame(first: Contents, second: Contents) -> bool:
    for key, array in bulk(first).items():
        if key not in second.arrays or second.arrays[key].shape != array.shape:
            return False
        one, other = (np.nan_to_num(_values(contents, key) * 1.0) for contents in (first, second))
        if np.abs(one - other).max() > _RESTART * np.abs(one - one.mean()).max():
            return False
    return True


def _is_given(key: str, choice: Choice) -> bool:
    return find(key, [*(choice.static or ()), choice.mask or ""]) is not None


def _varies(key: str, files: list[Contents], choice: Choice) -> bool:
    first = files[0].arrays[key]
    wanted = (*(choice.fields or ()), *(choice.forcing or ()))
    if first.dtype.kind in "SUO" or _is_given(key, choice) or (first.size == 1 and is_bookkeeping(key)):
        return False
    # `velocity_x` is a channel of the array `velocity`.
    if (files[0].bare and key in bulk(files[0])) or find(key, [*wanted, *(name.rpartition("_")[0] for name in wanted)]):
        return True
    if (first.size == 1 and clues.is_times(key, first) and key != "T") or (role_of(key) == "time" and key != "T"):
        return False
    spread = np.unique(np.linspace(0, len(files) - 1, _SAMPLED, dtype=int))
    start = _values(files[0], key)
    for other in files[1:] if first.size == 1 else [files[at] for at in spread[1:]]:
        if not np.array_equal(start, _values(other, key), equal_nan=first.numeric):
            if is_coordinate(key, first):
                raise DataError(
                    f"The points of {key} differ between {files[0].name} and {other.name}. One dataset has one "
                    "grid, so resample them to the same points."
                )
            return True
    return False


def _read(contents: Contents, key: str, part: Key) -> np.ndarray:
    try:
        return np.asarray(contents.arrays[key].read(part))
    except (LitePDEError, MemoryError):
        raise
    except Exception as error:
        raise unreadable(contents.name, error) from error


def _values(contents: Contents, key: str) -> np.ndarray:
    return _read(contents, key, (slice(None),) * len(contents.arrays[key].shape))


def _stacked(key: str, files: list[Contents]) -> Stored:
    first = files[0].arrays[key]

    def read(part: Key) -> np.ndarray:
        if not isinstance(part[0], slice):
            return _read(files[part[0]], key, part[1:])
        return np.stack([_read(contents, key, part[1:]) for contents in files[part[0]]])

    dtype = np.result_type(*{contents.arrays[key].dtype for contents in files})
    dims = [None if dim and is_placeholder(dim) else dim for dim in first.dims or (None,) * len(first.shape)]
    return replace(first, shape=(len(files), *first.shape), dtype=dtype, read=read, dims=("time", *dims))
