"""A bounded sample of a dataset's frames, spread over its trajectories and their length."""

from collections.abc import Iterator
from math import prod

from litepde.data.blocks import spread_over
from litepde.data.dataset import CHUNK_VALUES, Dataset, Trajectory


def sample(
    dataset: Dataset, *, most_frames: int, most_values: int = CHUNK_VALUES
) -> Iterator[tuple[Trajectory, list[int]]]:
    """Yield some trajectories, each with the frames to read: at least two frames in all, if there are two."""
    frame = prod(dataset.schema.grid) * len(dataset.schema.fields)
    total = min(most_frames, max(2, most_values // frame))
    each = min(max(dataset.lengths), total, max(5, total // len(dataset)))
    for index in spread_over(len(dataset), total // each):
        trajectory = dataset.trajectories[index]
        yield trajectory, spread_over(len(trajectory), each)
