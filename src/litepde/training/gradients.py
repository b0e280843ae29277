"""The gradient of one batch: over its datasets, in passes that fit in memory, across the team."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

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
from litepde.training.optimiser import trainable
from litepde.training.replaying import Replayed


class _Objectives(nn.ModuleList):
    def __init__(self, objectives: Sequence[Objective], dampers: Mapping[int, Damper], damping: float) -> None:
        super().__init__(objectives)
        self.dampers, self.damping = dampers, damping

    def forward(self, dataset: int, frames: Tensor, *others: Tensor) -> Tensor:
        losses, damper = self[dataset](frames, conditions := Conditions(*others)), self.dampers.get(dataset)
        return losses if damper is None else losses + self.damping * damper(frames, conditions)


def _loss_and_gradients(objective: Objective, frames: Tensor, *others: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Return the weights that the mean loss depends on, and that loss followed by its gradients."""
    loss, weights = objective(frames, Conditions(*others)).mean(), trainable(objective.parameters())
    gradients = torch.autograd.grad(loss, weights, allow_unused=True)
    found = {weight: each.contiguous() for weight, each in zip(weights, gradients, strict=True) if each is not None}
    return list(found), [loss.detach(), *found.values()]


class Gradients:
    def __init__(self, steppers: Sequence[Stepper], stage: Stage, batches: Batches, team: Team, growth: float) -> None:
        self.steppers, self.team, self.damping = steppers, team, stage.damping
        objectives = [Objective(stepper, stage) for stepper in steppers]
        self.examples = [Part(i, *windows.batch(np.zeros(1, int))) for i, windows in enumerate(batches.windows)]
        self.at_once = [windows_at_once(*pair, growth) for pair in zip(objectives, self.examples, strict=True)]
        device, custom = steppers[0].device, isinstance(steppers[0].blueprint.model.network, Custom)
        # A user's network may launch other kernels from call to call.
        replays = device.type == "cuda" and team.size == 1 and not custom
        pool = torch.cuda.graph_pool_handle() if replays else None
        self.replayed = {
            (i, stage.batch): Replayed(partial(_loss_and_gradients, objective), device, pool)
            for i, objective in enumerate(objectives)
            if replays and 4 * stage.batch <= self.at_once[i]
        }
        """For whole batches from one dataset, where the graph's own memory is no burden."""
        self.dampers = dampers = {
            i: Damper(steppers[i], frames, conditions, replay=replays)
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
            self.module = DistributedDataParallel(self.module, find_unused_parameters=len(steppers) > 1 or custom)
            self.without_exchange = self.module.no_sync

    def _moved(self, dataset: int, *tensors: Tensor) -> list[Tensor]:
        device, dtype = self.steppers[dataset].device, self.steppers[dataset].dtype
        return [tensor.to(device, dtype, non_blocking=device.type == "cuda") for tensor in tensors]

    def _replay(self, part: Part) -> Tensor:
        frames, *others = self._moved(part.dataset, part.frames, *part.conditions)
        weights, results = self.replayed[part.dataset, len(frames)](frames, *others)
        loss, *gradients = torch._foreach_mul(results, 1.0)  # pyright: ignore[reportPrivateImportUsage]
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient
        damper = self.dampers.get(part.dataset)
        if damper and isinstance(excess := damper(frames, Conditions(*others)), Tensor):
            (penalty := self.damping * excess).backward()
            return loss + penalty.detach()
        return loss

    def accumulate(self, batch: Batch) -> Tensor:
        """Leave the gradient of the whole team's mean loss in the weights, and return this process's part of it."""
        if len(batch.parts) == 1 and (batch.parts[0].dataset, batch.size) in self.replayed:
            return self._replay(batch.parts[0])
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
            with self.without_exchange() if number < len(passes) else nullcontext():
                loss = self.module(dataset, *self._moved(dataset, *tensors)).sum() * weight
                loss.backward()
            losses.append(loss.detach())
        if self.team.size > 1:
            for error in self.errors.values():
                distributed.all_reduce(error.div_(self.team.size))
            for probe in self.probes.values():
                distributed.broadcast(shared := probe.to(self.steppers[0].device), 0)
                probe.copy_(shared)
        return torch.stack(losses).sum() / self.team.size
