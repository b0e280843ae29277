"""What is learned, and the rollouts that tell how well."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from torch import distributed

from litepde.data.blocks import spread_over
from litepde.data.dataset import Dataset
from litepde.data.splits import Split
from litepde.data.statistics import Statistics
from litepde.evaluation.protocols import from_first_frame, from_many_frames
from litepde.evaluation.scoring import errors_of
from litepde.plan import Plan
from litepde.stepping.rollout import Start
from litepde.stepping.stepper import Stepper
from litepde.stepping.team import Team


@dataclass(frozen=True)
class Task:
    """One dataset to learn. Pretraining has several."""

    name: str
    split: Split
    statistics: Statistics
    fingerprint: str
    marks: tuple[str, ...]
    record: dict[str, Any]
    """Which frames of which files are in each part of the split."""


def _starts(split: Split, part: str, history: int, most_steps: int | None = None, *, cold: bool = True) -> list[Start]:
    data = getattr(split, part)
    if horizon := split.horizon(part):
        return from_many_frames(data, min(horizon, most_steps or horizon), history=history)
    return from_first_frame(data, given=1 if cold else max(1, min(history, min(data.lengths) - 1)), steps=most_steps)


def _cells(starts: Sequence[Start], data: Dataset) -> int:
    return sum(start.steps for start in starts) * prod(data.schema.grid)


class Validator:
    """The same rollouts over the validation data each time.

    Attributes:
        cells: How many cells a validation predicts, over all its steps.
        test_cells: Likewise for the final scores.
    """

    def __init__(self, steppers: Sequence[Stepper], tasks: Sequence[Task], plan: Plan, team: Team) -> None:
        # A model that never learns to start from one frame would be chosen for doing what it was not taught.
        settings, cold = plan.validation, any(stage.cold_starts != "none" for stage in plan.stages)
        self.steppers, self.tasks, self.team = steppers, tasks, team
        self.starts, self.cells, self.test_cells = [], 0, 0
        for stepper, split in zip(steppers, (task.split for task in tasks), strict=True):
            starts = _starts(split, "valid", stepper.reads, settings.horizon, cold=cold)
            self.starts.append([starts[i] for i in spread_over(len(starts), settings.rollouts or len(starts))])
            self.cells += _cells(self.starts[-1], split.valid)
            self.test_cells += _cells(_starts(split, "test", stepper.reads), split.test)

    def error(self) -> float:
        """Return the rollout VRMSE, averaged over the datasets."""
        if self.team.size > 1:
            for buffer in self.steppers[0].network.buffers():  # Running statistics: the first process's count.
                distributed.broadcast(buffer, 0)
        errors = [
            np.nanmean(errors_of(stepper, task.split.valid.schema, starts, task.statistics.scales, team=self.team))
            for stepper, task, starts in zip(self.steppers, self.tasks, self.starts, strict=True)
        ]
        return float(np.mean(errors))
