"""Reading several trajectories at once, and keeping a dataset in memory."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import prod

import numpy as np
from jaxtyping import Float

from litepde.data.dataset import CHUNK_VALUES, Dataset, Trajectory
from litepde.data.schema import Schema

WHOLLY_CHECKED = 2**28
SAMPLE_CHECKED = 2**24
"""Data of up to the first number of values is read whole before training; of larger data, the second."""


def frame_values(schema: Schema) -> int:
    return (len(schema.fields) + len(schema.forcing)) * prod(schema.grid)


def batches[T](items: Iterable[T], size: int, *, key: Callable[[T], object]) -> Iterator[list[T]]:
    """Group neighbours with equal keys, `size` at a time."""
    for _, group in groupby(items, key):
        alike = list(group)
        yield from (alike[i : i + size] for i in range(0, len(alike), size))


def pieces(data: Dataset, *, overlap: int = 0) -> list[Trajectory]:
    """Cut long trajectories into pieces that are cheap to hold, neighbours sharing `overlap` frames."""
    size = max(1, CHUNK_VALUES // frame_values(data.schema))
    return [
        trajectory.cut(slice(start, start + size + overlap))
        for trajectory in data
        for start in range(0, max(1, len(trajectory) - overlap), size)
    ]


def spread_over(count: int, most: int) -> list[int]:
    """Return up to `most` of the numbers below `count`, evenly spaced from the first to the last."""
    return np.linspace(0, count - 1, min(count, max(1, most))).round().astype(int).tolist()


def sample(data: Dataset, values: int, *, overlap: int = 0) -> list[Trajectory]:
    """Return pieces from all over the data that hold about `values` numbers: all of it, if it is small."""
    every = pieces(data, overlap=overlap)
    share = values / (sum(data.lengths) * frame_values(data.schema))
    if share >= 1:
        return every
    # At random, since even spacing could meet the same part of each trajectory.
    chosen = np.random.default_rng(0).permutation(len(every))[: max(8, round(share * len(every)))]
    return [every[i] for i in sorted(chosen)]


def digest(*arrays: np.ndarray) -> str:
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(array.tobytes())
    return hashed.hexdigest()[:16]


def fingerprint(data: Dataset) -> str:
    """Return a hash that changes with the data. Of large data it reads only a sample.

    Reading also raises the error for any stray NaN, so this is the check before training.
    """
    small = sum(data.lengths) * frame_values(data.schema) <= WHOLLY_CHECKED
    parts = [
        digest(piece.frames(), piece.static(), piece.parameters(), piece.forcing())
        for piece in sample(data, WHOLLY_CHECKED if small else SAMPLE_CHECKED)
    ]
    return hashlib.sha256(repr((data.schema.model_dump(), data.lengths, parts)).encode()).hexdigest()


@dataclass(frozen=True, eq=False)
class Held:
    """A `Source` in memory, with its trajectories end to end, so that a batch is one gather."""

    name: str
    offsets: Sequence[int]
    all_frames: Float[np.ndarray, "frame field *grid"]
    all_forcing: Float[np.ndarray, "frame forcing *#grid"]
    all_static: Float[np.ndarray, "trajectory static *grid"]
    all_parameters: Float[np.ndarray, "trajectory parameter"]
    all_times: Sequence[np.ndarray | None]

    def frames(self, index: int, time: slice) -> np.ndarray:
        return self.all_frames[self.offsets[index] : self.offsets[index + 1]][time]

    def forcing(self, index: int, time: slice) -> np.ndarray:
        return self.all_forcing[self.offsets[index] : self.offsets[index + 1]][time]

    def static(self, index: int) -> np.ndarray:
        return self.all_static[index]

    def parameters(self, index: int) -> np.ndarray:
        return self.all_parameters[index]

    def times(self, index: int) -> np.ndarray | None:
        return self.all_times[index]


def size_in_bytes(data: Dataset) -> int:
    schema = data.schema
    values = sum(data.lengths) * frame_values(schema) + len(data) * len(schema.static) * prod(schema.grid)
    return values * data.trajectories[0].frames(0, 1).itemsize


def hold(data: Dataset) -> Dataset:
    """Read the data into memory."""
    offsets = np.cumsum([0, *data.lengths]).tolist()
    # One trajectory of each source tells the number type, which may differ from file to file.
    firsts = [trajectory.frames(0, 1) for trajectory in {id(t.source): t for t in data}.values()]
    frames = np.empty((offsets[-1], *firsts[0].shape[1:]), np.result_type(*firsts))
    filled = 0
    for piece in pieces(data):
        frames[filled : filled + len(piece)] = piece.frames()
        filled += len(piece)
    source = Held(
        data.name,
        offsets,
        frames,
        np.concatenate([trajectory.forcing() for trajectory in data]),
        np.stack([trajectory.static() for trajectory in data]),
        np.stack([trajectory.parameters() for trajectory in data]),
        [trajectory.times() for trajectory in data],
    )
    return data.holding(Trajectory(source, i, range(length)) for i, length in enumerate(data.lengths))
