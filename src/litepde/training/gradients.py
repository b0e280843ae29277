"""The gradient of one batch: over its datasets, in passes that fit in memory, across the team."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from litepde.data.windows import Conditions
from litepde.plan import Custom, Stage
from litepde.stepping.stepper import Stepper
from litepde.stepping.team import Team
from litepde.training.batches import Batch, Batches, Part
from litepde.training.damping import Damper
from litepde.training.memory import windows_at_once
from litepde.training.objective import Objective


class _Objectives(nn.ModuleList):
    def __init__(self, objectives: Sequence[Objective], dampers: Mapping[int, Damper], damping: float) -> None:
        super().__init__(objectives)
        self.dampers, self.damping = dampers, damping

    def forward(self, dataset: int, frames: Tensor, *others: Tensor) -> Tensor:
        losses, damper = self[dataset](frames, conditions := Conditions(*others)), self.dampers.get(dataset)
        return losses if damper is None else losses + self.damping * damper(frames, conditions)


class Gradients:
    def __init__(self, steppers: Sequence[Stepper], stage: Stage, batches: Batches, team: Team, growth: float) -> None:
        self.steppers, self.team = steppers, team
        objectives = [Objective(stepper, stage) for stepper in steppers]
        self.examples = [Part(i, *windows.batch(np.zeros(1, int))) for i, windows in enumerate(batches.windows)]
        self.at_once = [windows_at_once(*pair, growth) for pair in zip(objectives, self.examples, strict=True)]
        dampers = {
            i: Damper(steppers[i], frames, conditions)
            for i, frames, conditions in self.examples
            if stage.damping and steppers[i].reads
        }
        self.errors = {f"error.{i}": objective.error for i, objective in enumerate(objectives) if stage.error_noise}
        self.probes = {f"damper.{i}.{name}": value for i in dampers for name, value in dampers[i].state.items()}
        self.state = self.errors | self.probes
        """What the objectives have learned. The tensors are updated in place, and alike in all processes."""
        self.module: nn.Module = _Objectives(objectives, dampers, stage.damping)
        self.without_exchange: Callable[[], AbstractContextManager[None]] = nullcontext
        if team.size > 1:
            # A batch may miss a dataset's adapters, and a user's network may have idle weights.
            idle = len(steppers) > 1 or isinstance(steppers[0].blueprint.model.network, Custom)
            self.module = DistributedDataParallel(self.module, find_unused_parameters=idle)
            self.without_exchange = self.module.no_sync

    def accumulate(self, batch: Batch) -> Tensor:
        """Leave the gradient of the whole team's mean loss in the weights, and return this process's part of it."""
        # A process with no window of a small batch must still join the exchange, with a gradient of zero.
        weight = self.team.size / batch.size if batch.parts else 0.0
        passes = [
            (part.dataset, part.frames[some], *part.conditions.part(some))
            for part in batch.parts or self.examples[:1]
            for start in range(0, len(part.frames), self.at_once[part.dataset])
            for some in [slice(start, start + self.at_once[part.dataset])]
        ]
        losses = []
        for number, (dataset, *tensors) in enumerate(passes, 1):
            device, dtype = self.steppers[dataset].device, self.steppers[dataset].dtype
            with self.without_exchange() if number < len(passes) else nullcontext():
                moved = (tensor.to(device, dtype, non_blocking=device.type == "cuda") for tensor in tensors)
                loss = self.module(dataset, *moved).sum() * weight
                loss.backward()
            losses.append(loss.detach())
        if self.team.size > 1:
            for error in self.errors.values():
                distributed.all_reduce(error.div_(self.team.size))
            for probe in self.probes.values():
                distributed.broadcast(shared := probe.to(self.steppers[0].device), 0)
                probe.copy_(shared)
        return torch.stack(losses).sum() / self.team.size
