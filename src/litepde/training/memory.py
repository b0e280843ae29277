"""How much memory training takes, and how many windows to pass through the network at once."""

import torch
from torch import Tensor

from litepde.errors import ModelError
from litepde.stepping.blueprint import Blueprint
from litepde.stepping.building import rough_weights
from litepde.stepping.devices import memory_of
from litepde.training.batches import Part
from litepde.training.objective import Objective

BYTES_PER_WEIGHT = 28
"""A float32 weight, its gradient, two moments, the best copy, and copies made for a checkpoint."""
USABLE = 0.7
"""The rest is left for the data and for temporaries."""
CPU_ACTIVATIONS = 2**29
"""Larger passes are no faster on a CPU."""


def _refuse_beyond(needed: float, device: torch.device, what: str) -> None:
    if needed > USABLE * (memory := memory_of(device)):
        raise ModelError(
            f"Training needs about {needed / 1e9:.1f} GB for {what}, and the {device.type} has "
            f"{memory / 1e9:.1f} GB in all. Choose a smaller --model, reduce the grid with --coarsen, or "
            "lower the width, modes or unrolling in a plan."
        )


def check_weights(blueprint: Blueprint, device: torch.device) -> None:
    """Refuse a network of any size whose weights do not fit, before any is allocated."""
    count = rough_weights(blueprint)
    _refuse_beyond(BYTES_PER_WEIGHT * count, device, f"its {count / 1e6:,.0f} million weights")


def windows_at_once(objective: Objective, part: Part, growth: float) -> int:
    """Run one window, adding up what the backward pass would keep without keeping it.

    A later stage keeps up to `growth` times as much, and is refused now if that cannot fit.
    """
    stepper, activations = objective.stepper, 0
    weights = {parameter.data_ptr(): parameter.numel() for parameter in stepper.parameters()}

    def count(saved: Tensor) -> None:
        nonlocal activations
        activations += 0 if saved.data_ptr() in weights else saved.nbytes

    conditions = part.conditions.part(slice(1)).to(stepper.device, stepper.dtype)
    objective.eval()  # So that running statistics do not move.
    with torch.autograd.graph.saved_tensors_hooks(count, lambda _: torch.empty(0)):
        objective(part.frames[:1].to(stepper.device, stepper.dtype), conditions)
    objective.train()
    fixed = BYTES_PER_WEIGHT * sum(weights.values())
    _refuse_beyond(fixed + growth * activations, stepper.device, "its weights and the activations of a single window")
    room = int(USABLE * memory_of(stepper.device) - fixed) // 2
    normalises_batches = any("BatchNorm" in type(module).__name__ for module in stepper.modules())
    if stepper.device.type == "cpu" and not normalises_batches:
        room = min(room, CPU_ACTIVATIONS)
    return max(1, room // max(1, activations))
