"""The loss of one Stepper on a batch of windows."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from litepde.data.windows import Conditions
from litepde.plan import Stage
from litepde.stepping.rollout import rollout
from litepde.stepping.stepper import Stepper

FLAT = 1e-2
"""The least variance, as a share of the field's, that the loss divides by. It is above the scores' floor,
so that a few nearly flat frames cannot take over the gradient."""
MEMORY = 0.02
"""The weight of the newest batch in the running error."""


class Objective(nn.Module):
    """Returns the stage's loss for each window. Masked cells and constant fields have no part in it.

    Attributes:
        error: The recent error in one step, as a share of each field's spread.
    """

    def __init__(self, stepper: Stepper, stage: Stage) -> None:
        super().__init__()
        self.stepper, self.stage = stepper, stage
        self.weights = torch.from_numpy(stepper.blueprint.data.weights()).flatten().float().to(stepper.device)
        self.shares = stepper.fields.varies.flatten() / stepper.fields.varies.sum()
        self.error = torch.zeros_like(self.shares)

    def _disturbed(self, given: Tensor) -> Tensor:
        """Noise as large as the model's own errors teaches it to damp them, and fades as they do."""
        stage, scale = self.stage, self.stepper.fields
        if not (stage.noise or stage.error_noise) or not given.shape[1]:
            return given
        size = stage.noise * scale.change + stage.error_noise * self.error.view_as(scale.spread) * scale.spread
        return torch.addcmul(given, size * scale.varies, torch.randn_like(given))

    def forward(
        self, frames: Float[Tensor, "batch time field *grid"], conditions: Conditions
    ) -> Float[Tensor, " batch"]:
        stepper, stage = self.stepper, self.stage
        given, target = self._disturbed(frames[:, : stepper.reads]), frames[:, stepper.reads :]
        if stage.whole_window and stepper.blueprint.space_time and stage.unroll == 1:
            predicted, target = stepper.window(given, *conditions), frames[:, 1:]
        else:
            predicted = rollout(stepper, given, conditions, target.shape[1])
        return self.loss(predicted, target)

    def loss(self, predicted: Float[Tensor, "batch time field *grid"], target: Tensor) -> Float[Tensor, " batch"]:
        stage, scale = self.stage, self.stepper.fields
        error, missing, area = predicted - target, target.isnan(), None
        if not missing.is_cpu or missing.any():  # Asking would make the host wait for a GPU.
            error, area = error.masked_fill(missing, 0), ((~missing).flatten(3).float() @ self.weights).clamp(min=1e-12)
        error, truth = (error / scale.spread).float().flatten(3), scale(target).flatten(3)

        def mean(values: Tensor) -> Float[Tensor, "batch time field"]:
            return values @ self.weights if area is None else values @ self.weights / area

        losses = mean(error * error)
        if stage.error_noise and self.training:
            self.error.lerp_(losses.detach()[:, 0].sqrt().mean(0).nan_to_num(1.0).clamp(max=1), MEMORY)
        if stage.loss == "vrmse":
            variance = mean(truth.square()) - mean(truth).square()
            losses = (losses / variance.clamp(min=FLAT) + 1e-20).sqrt()
        elif stage.loss == "relative_l2":  # Over space and time together, as the paper takes it.
            size = mean(truth.square()).mean(1, keepdim=True)
            losses = (losses.mean(1, keepdim=True) / size.clamp(min=1e-8) + 1e-20).sqrt()
        return losses.mean(1) @ self.shares
