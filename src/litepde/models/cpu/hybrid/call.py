"""The arguments of the hybrid network's loops."""

from typing import Any

import numpy as np

TILE = 96
"""Patches whose rows are worked on together."""
SPARE = 16
"""Room at the end of a gathered row, for the one that stands for the bias."""

WEIGHTS = ("stem", "down", "factors", "expand", "shrink", "head")
TABLES = ("sources", "marks", "neighbours", "cross", "places", "bases")
_NAMES = (
    # Sizes. `given` and `wanted` count a sample's cells in all channels; `reads` and `writes` a patch's.
    *("batch", "patches", "given", "wanted", "reads", "marked", "writes", "taps", "crossed"),
    *("width", "hidden", "rank", "depth", "axes", "modes"),
    # For each axis: its patches, the patches of the later axes, its basis's rows, and where that basis starts.
    "shapes",
    *TABLES,
    *WEIGHTS,
    *("x", "y", "state", "values", "scratch", "room"),
    # What the blocks leave for the backward pass, in `slots` turns. `totals` is null if none will follow.
    *("slots", "bounded", "scales", "mixed", "coefficients", "per_axis", "totals"),
    # The backward pass: `y` and `state` are then gradients, and `last` is the last state. Each thread has its own
    # gradients of the weights, `weights` floats apart.
    *(f"{name}_transposed" for name in WEIGHTS),
    *(f"for_{name}" for name in WEIGHTS),
    *("last", "weights", "for_x", "for_rows", "for_mixed", "for_bounded"),
)
CALL = np.dtype([(name, np.int64) for name in _NAMES])
type Call = Any
"""A record of type `CALL`. Tensors are their `data_ptr`."""
