"""AdamW with a stage's schedule, clipping, and a state that can be saved as plain tensors."""

from collections.abc import Iterable
from itertools import compress
from math import cos, pi
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from litepde.errors import ModelError
from litepde.plan import Stage

_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}


def learning_rate(stage: Stage, done: float) -> float:
    """Return the rate when the share `done` of the stage has passed."""
    decay = {
        "cosine": (1 + cos(pi * done)) / 2,
        "linear": 1 - done,
        "halving": 0.5 ** int(done * (stage.halvings + 1) + 1e-9),
        "constant": 1.0,
    }[stage.schedule]
    rise = min(1, 0.02 + done / stage.warmup) if stage.warmup else 1
    floor = stage.final_rate if stage.schedule in ("cosine", "linear") else 0
    return stage.learning_rate * rise * (floor + (1 - floor) * decay)


def trainable(parameters: Iterable[nn.Parameter]) -> list[Tensor]:
    if not (weights := [parameter for parameter in parameters if parameter.requires_grad]):
        raise ModelError("The network has no weight that requires a gradient, so there is nothing to train.")
    return list(weights)


def norm_of(gradients: list[Tensor]) -> Tensor:
    return torch.stack(torch._foreach_norm(gradients)).norm()  # pyright: ignore[reportPrivateImportUsage]


class Optimiser(Protocol):
    """Attributes:
    rate: The learning rate of the last step.
    state: All that it has learned. The tensors are updated in place.
    """

    stage: Stage
    rate: float
    state: dict[str, Tensor]

    def step(self, done: float) -> None:
        """Apply and clear the gradients. A batch whose gradient is not finite changes nothing."""


class AdamW:
    """Calls torch's AdamW function directly. Its class takes a second to import, and tolls every step."""

    def __init__(self, parameters: Iterable[nn.Parameter], stage: Stage) -> None:
        self.parameters = trainable(parameters)
        self.stage, self.rate = stage, 0.0
        self.fused = not any(parameter.is_complex() for parameter in self.parameters)
        self._firsts, self._seconds = ([torch.zeros_like(p) for p in self.parameters] for _ in range(2))
        self._steps = [torch.zeros((), device=p.device if self.fused else "cpu") for p in self.parameters]
        kinds = {"first": self._firsts, "second": self._seconds, "step": self._steps}
        self.state = {f"{number}.{kind}": value for kind in kinds for number, value in enumerate(kinds[kind])}

    @torch.no_grad()
    def step(self, done: float) -> None:
        self.rate = learning_rate(self.stage, done)
        used = [parameter.grad is not None for parameter in self.parameters]
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        norm = norm_of(gradients)
        excess = (norm / self.stage.clip).clamp(min=1) if self.stage.clip else None
        # The fused kernel scales and skips by itself, so the host need not wait for the norm.
        extras: dict[str, Any] = {"fused": True, "grad_scale": excess, "found_inf": (~norm.isfinite()).float()}
        if not self.fused:
            extras, gradients = {}, gradients if excess is None else [gradient / excess for gradient in gradients]
        if self.fused or norm.isfinite():
            weights, firsts, seconds, steps = (
                list(compress(values, used)) for values in (self.parameters, self._firsts, self._seconds, self._steps)
            )
            settings: dict[str, Any] = _ADAM | extras | {"lr": self.rate, "weight_decay": self.stage.weight_decay}
            adamw(weights, gradients, firsts, seconds, [], steps, **settings)
        for parameter in self.parameters:
            parameter.grad = None
