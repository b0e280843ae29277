"""Cutting the training data down in count, time and space, as a plan asks."""

from dataclasses import replace

import numpy as np

from litepde.data.dataset import Dataset
from litepde.data.reducing import coarsen, coarsen_to
from litepde.data.splits import Split
from litepde.errors import OptionError
from litepde.plan import Reduction


def _smaller(data: Dataset, reduction: Reduction) -> Dataset:
    grid = data.schema.grid
    if reduction.grid:
        wanted = reduction.grid if len(reduction.grid) == len(grid) else [max(reduction.grid)] * len(grid)
        if (coarse := tuple(map(min, grid, wanted))) != grid:
            return coarsen_to(data, coarse)
    return coarsen(data, reduction.coarsen) if reduction.coarsen else data


def reduced(split: Split, reduction: Reduction, seed: int) -> Split:
    """Reduce the training and validation data. The test data stays whole, to show what that cost."""
    train, valid, test = split.train, split.valid, split.test
    if reduction.trajectories:
        order = np.random.default_rng(seed).permutation(len(train)) if reduction.sample else range(len(train))
        train = train[sorted(order[: reduction.trajectories])]
    if reduction.frames and not train.schema.steady:
        if reduction.frames < 2:
            raise OptionError("One training frame shows no step to learn. Pass --train-frames 2 or more.")
        train, valid = (part.holding(t.cut(slice(reduction.frames)) for t in part) for part in (train, valid))
    if not all(axis.even for axis in train.schema.axes):
        test = _smaller(test, reduction)  # A model cannot run at another resolution of an uneven axis.
    return replace(split, train=_smaller(train, reduction), valid=_smaller(valid, reduction), test=test)
