"""The fast convolutions as one differentiable torch operation."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from litepde.models import cpu
from litepde.models.cpu.convolution.memory import channels_last
from litepde.models.cpu.convolution.pointwise import Pointwise
from litepde.models.cpu.convolution.winograd import Winograd
from litepde.models.cpu.lanes import LANES


def convolve(
    parts: Sequence[Tensor],
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    *,
    periodic: tuple[bool, ...],
    activate: bool,
    plain: Callable[[Sequence[Tensor], Tensor], Tensor],
) -> Tensor:
    """Join the channels of `parts`, apply GELU if asked, convolve, and add `bias` and `residual`.

    The arguments must have passed `fits`. Neither the joined nor the activated input is ever stored.
    `plain(parts, weight)` must do all but the sums with torch's own operations: it takes over where gradients
    are batched, or are to be differentiated again.
    """
    channels = weight.shape[0]
    if missing := -channels % LANES:
        weight = functional.pad(weight, [0] * 7 + [missing])
        bias = None if bias is None else functional.pad(bias, [0, missing])
        y = convolve(parts, weight, bias, None, periodic=periodic, activate=activate, plain=plain)[:, :channels]
        return y if residual is None else y + residual
    layer = Winograd(periodic, activate) if weight.shape[2] == 3 else Pointwise()
    if torch.is_grad_enabled():
        return _Convolve.apply(layer, plain, weight, bias, residual, *parts)
    return _forward(layer, weight, bias, residual, parts)


def _forward(
    layer: Winograd | Pointwise, weight: Tensor, bias: Tensor | None, residual: Tensor | None, parts: Sequence[Tensor]
) -> Tensor:
    bias = None if bias is None else bias.contiguous()
    residual = None if residual is None else channels_last(residual)
    return layer.forward([channels_last(part) for part in parts], weight.contiguous(), bias, residual)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        ctx.layer, ctx.plain, weight, bias, residual, *parts = arguments
        ctx.save_for_backward(weight, *parts)
        return _forward(ctx.layer, weight, bias, residual, parts)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (weight, *parts) = gradients, ctx.saved_tensors
        _, _, needs_weight, needs_bias, needs_residual, *needs_parts = ctx.needs_input_grad
        for_weight, for_parts = None, [None] * len(parts)
        if torch.is_grad_enabled() or not cpu.suits(gradient):
            for_parts, for_weight = torch.func.vjp(ctx.plain, parts, weight)[1](gradient)
        else:
            parts, gradient = [channels_last(part) for part in parts], channels_last(gradient)
            if needs_weight:
                for_weight = ctx.layer.weight_gradient(parts, weight, gradient)
            if any(needs_parts):
                for_parts = ctx.layer.input_gradients(parts, weight.contiguous(), gradient)
        for_bias = gradient.sum((0, 2, 3)) if needs_bias else None
        return None, None, for_weight, for_bias, gradient if needs_residual else None, *for_parts
