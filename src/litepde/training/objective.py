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


class Objective(nn.Module):
    """Returns the stage's loss for each window. Masked cells and constant fields have no part in it."""

    weights: Tensor

    def __init__(self, stepper: Stepper, stage: Stage) -> None:
        super().__init__()
        self.stepper, self.stage = stepper, stage
        weights = torch.from_numpy(stepper.blueprint.data.weights()).flatten().float()
        self.register_buffer("weights", weights.to(stepper.device), False)

    def forward(
        self, frames: Float[Tensor, "batch time field *grid"], conditions: Conditions
    ) -> Float[Tensor, " batch"]:
        stepper, stage, scale = self.stepper, self.stage, self.stepper.fields
        given, target = frames[:, : stepper.reads], frames[:, stepper.reads :]
        if stage.noise:
            given = given + stage.noise * scale.change * torch.randn_like(given)
        if stage.whole_window and stepper.blueprint.space_time and stage.unroll == 1:
            predicted, target = stepper.window(given, *conditions), frames[:, 1:]
        else:
            predicted = rollout(stepper, given, conditions, target.shape[1])

        missing = target.isnan()
        error = ((predicted - target).masked_fill(missing, 0) / scale.spread).float().flatten(3)
        truth, present = scale(target).flatten(3), (~missing).flatten(3).float()
        area = (present @ self.weights).clamp(min=1e-12)

        def mean(values: Tensor) -> Float[Tensor, "batch time field"]:
            return values @ self.weights / area

        losses = mean(error.square())
        if stage.loss == "vrmse":
            variance = mean(truth.square()) - mean(truth).square()
            losses = (losses / variance.clamp(min=FLAT) + 1e-20).sqrt()
        elif stage.loss == "relative_l2":  # Over space and time together, as the paper takes it.
            size = mean(truth.square()).mean(1, keepdim=True)
            losses = (losses.mean(1, keepdim=True) / size.clamp(min=1e-8) + 1e-20).sqrt()
        varies = scale.varies.flatten().float()
        return losses.mean(1) @ (varies / varies.sum())
