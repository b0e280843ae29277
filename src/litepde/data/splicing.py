"""Files that hold a span of time each, joined into trajectories."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import PurePath

import numpy as np

from litepde.data.dataset import Dataset, Trajectory
from litepde.data.numbering import Counted, Numbered, counted_times, natural, numbered
from litepde.data.rearranging import rearranged
from litepde.data.schema import labels
from litepde.data.times import elapsed
from litepde.errors import DataError

_CHECKED = 3
"""At how many of a series' seams the values are compared."""
_SETTLE = "Pass --files spans if the files are pieces of one run, or --files trajectories if each is its own."


@dataclass(frozen=True)
class _Chain:
    """Pieces in order of time, with the time of each frame counted from a moment that all chains share."""

    pieces: tuple[Trajectory, ...]
    since: np.ndarray
    name: Numbered
    position: int
    repeated: int = 0

    def frame(self, at: int) -> np.ndarray:
        for piece in self.pieces:
            if at < len(piece):
                return piece.frames(at, at + 1)
            at -= len(piece)
        raise IndexError(at)


class _Spliced:
    """One trajectory. Its static fields and parameters are those of its first piece."""

    def __init__(self, name: str, pieces: Sequence[Trajectory]) -> None:
        self.name, self._pieces = name, pieces
        self._edges = np.cumsum([0, *map(len, pieces)])
        times = [times for piece in pieces if (times := piece.times()) is not None]
        self._times = np.concatenate(times) if len(times) == len(pieces) else None
        if self._times is None and self._edges[-1] == len(pieces):
            self._times = counted_times(numbered([piece.source.name for piece in pieces]))

    def _read(self, read: Callable[[Trajectory], np.ndarray], time: slice) -> np.ndarray:
        frames = np.arange(*time.indices(self._edges[-1]))
        owners = np.searchsorted(self._edges, frames, side="right") - 1
        blocks = []
        for owner in np.unique(owners):
            own = frames[owners == owner] - self._edges[owner]
            blocks.append(read(self._pieces[owner].cut(slice(own[0], own[-1] + 1, time.step))))
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks or [read(self._pieces[0].cut(slice(0)))])

    def frames(self, index: int, time: slice) -> np.ndarray:
        return self._read(Trajectory.frames, time)

    def forcing(self, index: int, time: slice) -> np.ndarray:
        return self._read(Trajectory.forcing, time)

    def static(self, index: int) -> np.ndarray:
        return self._pieces[0].static()

    def parameters(self, index: int) -> np.ndarray:
        return self._pieces[0].parameters()

    def times(self, index: int) -> np.ndarray | None:
        return self._times


def splice(dataset: Dataset, files: Counted | None) -> Dataset:
    """Join the trajectories that carry on from one another. `files` is what the user says each file holds."""
    names = list(dict.fromkeys(trajectory.source.name for trajectory in dataset))
    if len(names) < 2 or dataset.schema.steady or files == "trajectories":
        return dataset
    named = dict(zip(names, numbered(names), strict=True))
    times = [times for trajectory in dataset if (times := trajectory.times()) is not None]
    timed = len(times) == len(dataset) and len({own.dtype.kind in "iuf" or own.dtype.kind for own in times}) == 1
    if timed and files != "spans" and all(own[0] == times[0][0] for own in times):
        return dataset
    chains = [
        _Chain(
            (trajectory,),
            elapsed(np.concatenate([times[0][:1], times[at]]))[1:] if timed else np.arange(len(trajectory)),
            named[trajectory.source.name],
            at,
        )
        for at, trajectory in enumerate(dataset)
    ]
    notes: list[str] = []
    # First the files that are numbered alike, then those of a folder, then such as a restart's own folder.
    for level in range(3):
        groups: dict[object, list[_Chain]] = {}
        for chain in chains:
            first, series = chain.pieces[0], chain.name.series
            scope = (series, PurePath(series).parent, None)[level]
            groups.setdefault((first.index, first.split, scope), []).append(chain)
        if timed:
            # The user's word joins each run's files, and never the runs.
            said = files if len(chains) == len(dataset) else None
            chains = [chain for group in groups.values() for chain in _by_time(group, said, notes)]
        elif level == 0 or (files == "spans" and len(chains) == len(dataset)):
            chains = [chain for group in groups.values() for chain in _by_name(group, files)]
    if len(chains) == len(dataset):
        return replace(dataset, notes=(*dataset.notes, *dict.fromkeys(notes)))
    return _joined(dataset, sorted(chains, key=lambda chain: chain.position), files, notes)


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.linalg.norm(np.nan_to_num(first - second)))


def _seam(before: _Chain, at: int, after: _Chain) -> tuple[float, float]:
    """Return how far the first frame of `after` is from frame `at` of `before`, and how far one step goes there."""
    frame, start = before.frame(at), after.frame(0)
    steps = [_distance(frame, before.frame(at - 1 if at else 1))] if len(before.since) > 1 else []
    steps += [_distance(start, after.frame(1))] if len(after.since) > 1 else []
    return _distance(frame, start), max(steps, default=np.inf)


def _extended(before: _Chain, keep: int, after: _Chain) -> _Chain:
    """Return the first `keep` frames of one chain, and then the other."""
    pieces, dropped = list(before.pieces), len(before.since) - keep
    repeated = before.repeated + after.repeated + dropped
    while dropped:
        last = pieces.pop()
        pieces += [last.cut(slice(-dropped))] if len(last) > dropped else []
        dropped = max(0, dropped - len(last))
    since = np.concatenate([before.since[:keep], after.since])
    return _Chain((*pieces, *after.pieces), since, before.name, min(before.position, after.position), repeated)


def _by_time(group: list[_Chain], files: Counted | None, notes: list[str]) -> list[_Chain]:
    starts = [chain.since[0] for chain in group]
    single = all(len(chain.since) == 1 for chain in group)
    if len(group) == 1 or (starts.count(min(starts)) > 1 and files != "spans"):
        return group
    if single and files is None and all(c.name.numbers and c.name.count is None for c in group):
        # Numbered as runs, so each is a start.
        return group
    steps = np.concatenate([np.diff(chain.since) for chain in group])
    step = float(np.median(steps)) if steps.size else 0.0
    # In the order of writing, a restart replaces all that came after the moment that it goes back to.
    group = sorted(group, key=lambda chain: natural(chain.pieces[0].source.name))
    if not all(group[0].since[0] < b.since[0] < a.since[-1] + 1.5 * step for a, b in pairwise(group)):
        group.sort(key=lambda chain: chain.since[0])
    chains, checked = [group[0]], 0
    for after in group[1:]:
        before = chains[-1]
        keep = int(np.searchsorted(before.since, after.since[0] - step / 2))
        pair = f"{before.pieces[-1].source.name} and {after.pieces[0].source.name}"
        if files == "spans" or single:
            follows = True
        elif keep < len(before.since):
            apart, stride = _seam(before, keep, after)
            # A restart between two frames lies up to half a step from either.
            follows = apart <= stride * (0.1 + 1.5 * abs(before.since[keep] - after.since[0]) / step)
        elif follows := after.since[0] - before.since[-1] < 1.5 * step:
            apart, stride = _seam(before, keep - 1, after) if (checked := checked + 1) <= _CHECKED else (0, 0)
            if apart > 4 * stride:
                raise DataError(f"The times of {pair} follow on, but their values jump. {_SETTLE}")
        elif before.name.count and before.name.series == after.name.series:
            notes.append(f"There is a gap in time between {pair}, so they are separate trajectories.")
        if follows and after is group[-1] and after.since[-1] < before.since[-1] - step / 2:
            # A restart that stopped short adds nothing.
            chains[-1] = replace(before, repeated=before.repeated + len(after.since))
            continue
        chains[-1:] = [_extended(before, keep, after)] if follows else [before, after]
    return chains


def _by_name(group: list[_Chain], files: Counted | None) -> list[_Chain]:
    """Without times, files are trajectories unless the user, their length or their values say otherwise."""
    if len(group) < 2:
        return group
    group = sorted(group, key=lambda chain: natural(chain.pieces[0].source.name))
    count = group[0].name.count
    if files is None and any(len(chain.since) > 1 for chain in group):
        for before, after in pairwise(group[: _CHECKED + 1]):
            apart, stride = _seam(before, len(before.since) - 1, after)
            if apart > 2 * stride or 2 * apart >= _distance(before.frame(0), after.frame(0)):
                return group
        if not count or count.counts != "spans":
            first, second = (chain.pieces[0].source.name for chain in group[:2])
            raise DataError(f"{second} seems to begin where {first} ends, and there are no times to tell. {_SETTLE}")
    chain = group[0]
    for before, after in pairwise(group):
        ends = len(after.since) > 1 and _distance(before.frame(len(before.since) - 1), after.frame(0)) == 0
        chain = _extended(chain, len(chain.since) - ends, after)
    return [chain]


def _joined(dataset: Dataset, chains: list[_Chain], files: Counted | None, notes: list[str]) -> Dataset:
    names, changing, trajectories = labels(dataset.schema.parameters), set(), []
    for chain in chains:
        first, *others = chain.pieces
        for piece in others:
            differs = ~np.isclose(piece.parameters(), first.parameters(), rtol=1e-7, atol=0, equal_nan=True)
            changing |= {dataset.schema.parameters[at].name for at in np.flatnonzero(differs)}
            if differs.any() and files is None and len(first) > 1:
                raise DataError(
                    f"{piece.source.name} carries on from {first.source.name} in time, but has another "
                    f"{names[differs.argmax()]}. {_SETTLE}"
                )
        pieces = numbered([piece.source.name for piece in chain.pieces])
        alike = len({piece.pattern for piece in pieces}) == 1
        name = pieces[0].pattern if alike else f"{first.source.name} (the first of {len(pieces)} pieces)"
        source = _Spliced(name, chain.pieces)
        trajectories.append(replace(first, source=source, span=range(len(chain.since))) if others else first)
    notes.append("Files that follow one another in time are joined. If each is a run, pass --files trajectories.")
    if repeated := sum(chain.repeated for chain in chains):
        notes.append(f"{repeated} frame(s) are repeated, as by a restart, and count once.")
    if changing:
        notes.append(f"Left out {', '.join(sorted(changing))}: changes within a run. Name it in --forcing to use it.")
    dataset = Dataset(dataset.schema, tuple(trajectories), (*dataset.notes, *dict.fromkeys(notes)))
    return rearranged(dataset, parameters=tuple(v for v in dataset.schema.parameters if v.name not in changing))
