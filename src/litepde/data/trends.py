"""The straight line that each cell of a long series follows."""

import numpy as np
from jaxtyping import Float

from litepde.data.blocks import frame_values, spread_over
from litepde.data.dataset import Dataset

SAMPLE_VALUES = 2**24


def line_through(data: Dataset) -> Float[np.ndarray, "2 field *grid"]:
    """Return each cell's mean, and its least-squares rise from the first frame to the last. Masked ones have none."""
    most = max(16, SAMPLE_VALUES // frame_values(data.schema))
    runs = [data.trajectories[number] for number in spread_over(len(data), 8)]
    picks = [(run, at) for run in runs for at in spread_over(len(run), most // len(runs))]
    times = np.array([at / max(1, len(run) - 1) for run, at in picks])
    weights = np.linalg.pinv(np.stack([np.ones_like(times), times - times.mean()], 1))
    line = np.zeros((2, len(data.schema.fields), *data.schema.grid))
    for pair, (run, at) in zip(weights.T, picks, strict=True):
        line += np.multiply.outer(pair, run.frames(at, at + 1)[0])
    line[1] = np.nan_to_num(line[1])
    return line
