"""Questions about the training data that decide parts of a plan."""

import numpy as np

from litepde.data.blocks import frame_values, spread_over
from litepde.data.dataset import CHUNK_VALUES, Dataset
from litepde.data.statistics import Statistics, scales_of


def position_matters(data: Dataset, statistics: Statistics) -> bool:
    """Say whether the physics differs from place to place along a periodic axis.

    If it does not, a model that cannot tell places apart learns from every shift of the data at once. With
    several trajectories, this asks whether their last frames, or their net changes, share a pattern along
    the axis beyond what chance gives. With few, it asks whether the time mean holds much of the variance.
    """
    schema = data.schema
    periodic = tuple(i - len(schema.axes) for i, axis in enumerate(schema.axes) if axis.periodic)
    scales = scales_of(statistics.scales, schema.fields)
    varying = [i for i, scale in enumerate(scales) if not scale.constant]
    if not periodic:
        return False

    def along(values: np.ndarray) -> np.ndarray:
        return values - values.mean(periodic, keepdims=True)

    if len(data) < 4:
        return any(along(statistics.mean[i]).var() > 0.1 * scales[i].spread ** 2 for i in varying)
    most = min(64, max(4, CHUNK_VALUES // frame_values(schema)))
    chosen = [data.trajectories[i] for i in spread_over(len(data), most)]
    first, last = (np.concatenate([t.frames(*span) for t in chosen]) for span in ((0, 1), (-1,)))
    for i in varying:
        for values in (last[:, i].astype(np.float64) - scales[i].mean, last[:, i] - first[:, i]):
            pattern = along(np.nan_to_num(values) / scales[i].spread)
            if len(chosen) * np.square(pattern.mean(0)).mean() > 4 * pattern.var(0, ddof=1).mean() + 1e-12:
                return True
    return False
