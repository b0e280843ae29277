"""AdamW with a stage's schedule, clipping, and a state that can be saved as plain tensors."""

from collections.abc import Iterable, Mapping
from math import cos, pi

import torch
from torch import Tensor, nn

from litepde.plan import Stage


def learning_rate(stage: Stage, done: float) -> float:
    """Return the rate when the share `done` of the stage has passed."""
    decay = {
        "cosine": (1 + cos(pi * done)) / 2,
        "linear": 1 - done,
        "halving": 0.5 ** int(done * (stage.halvings + 1) + 1e-9),
        "constant": 1.0,
    }[stage.schedule]
    rise = min(1, 0.02 + done / stage.warmup) if stage.warmup else 1
    return stage.learning_rate * rise * decay


class Optimiser:
    def __init__(self, parameters: Iterable[nn.Parameter], stage: Stage) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.stage = stage
        self.fused = not any(parameter.is_complex() for parameter in self.parameters)
        self.inner = torch.optim.AdamW(
            self.parameters, stage.learning_rate, weight_decay=stage.weight_decay, fused=self.fused
        )

    def step(self, done: float) -> None:
        """Apply and clear the gradients. A batch whose gradient is not finite changes nothing."""
        self.inner.param_groups[0]["lr"] = learning_rate(self.stage, done)
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        norm = torch.stack(torch._foreach_norm(gradients)).norm()  # pyright: ignore[reportPrivateImportUsage]
        excess = (norm / self.stage.clip).clamp(min=1) if self.stage.clip else None
        if self.fused:
            # The fused kernel scales and skips by itself, as it does for GradScaler, so the host need not wait.
            vars(self.inner).update(grad_scale=excess, found_inf=(~norm.isfinite()).float())
            self.inner.step()
        elif norm.isfinite():
            for gradient in gradients:
                gradient.div_(1 if excess is None else excess)
            self.inner.step()
        for parameter in self.parameters:
            parameter.grad = None

    def state(self) -> dict[str, Tensor]:
        saved = self.inner.state_dict()["state"]
        return {f"{number}.{name}": value for number, state in saved.items() for name, value in state.items()}

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            number, name = key.split(".")
            # The fused kernel needs each moment laid out in memory as its parameter is.
            like = value if name == "step" else self.parameters[int(number)]
            state.setdefault(int(number), {})[name] = torch.empty_like(like).copy_(value)
        self.inner.load_state_dict(self.inner.state_dict() | {"state": state})
