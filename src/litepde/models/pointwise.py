"""The part of a Fourier network that treats each grid point alone."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import gelu, linear

from litepde.models import cpu


def pointwise(
    values: Float[Tensor, "point channel"],
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    *,
    start: Float[Tensor, "point hidden"] | None = None,
    gate: Float[Tensor, " channel"] | None = None,
    activate_last: bool = False,
) -> Float[Tensor, "point out"]:
    """Apply two or more linear layers with GELU between them, in the number type of `values`.

    Args:
        values: The input.
        weights: Each layer's (out, in) matrix.
        biases: Each layer's bias.
        start: Added to the first layer's output. It may be overwritten.
        gate: Adds gate · values to the last layer's output.
        activate_last: Whether GELU follows that too.
    """
    tensors = [
        tensor if tensor is None or tensor.dtype == values.dtype else tensor.to(values.dtype)
        for tensor in (values, start, gate, *weights, *biases)
    ]
    if not (cpu.suits(values, *tensors[1:]) and _shapes_agree(*_group(tensors))):
        return _plain(activate_last, *tensors)[0]
    tensors = [tensor if tensor is None else tensor.contiguous() for tensor in tensors]
    if torch.is_grad_enabled():
        return _Fused.apply(activate_last, *tensors)[0]
    return cpu.loops("fourier.pointwise").forward(*_group(tensors), activate_last=activate_last, keep=False)[0]


def _plain(activate_last: bool, *tensors: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the result, and what goes into the first GELU."""
    values, start, gate, weights, biases = _group(tensors)
    first = linear(values, weights[0], biases[0])
    hidden = first = first if start is None else first.add_(start)
    for weight, bias in zip(weights[1:], biases[1:], strict=True):
        hidden = linear(gelu(hidden), weight, bias)
    if gate is not None:
        hidden = torch.addcmul(hidden, values, gate)
    return gelu(hidden) if activate_last else hidden, first


class _Fused(torch.autograd.Function):
    """`_plain` in the CPU loops. Of each hidden layer it stores one tensor, where autograd stores two."""

    @staticmethod
    def forward(ctx: Any, activate_last: bool, *tensors: Tensor | None) -> tuple[Tensor, Tensor]:
        values, start, *others = tensors
        if start is not None:
            ctx.mark_dirty(start)
        result, totals = cpu.loops("fourier.pointwise").forward(
            *_group(tensors), activate_last=activate_last, keep=True
        )
        ctx.activate_last, ctx.count = activate_last, len(tensors)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(values, None, *others, *totals)
        return result, totals[0]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        saved, needed = ctx.saved_tensors, ctx.needs_input_grad[1:]
        tensors, totals = saved[: ctx.count], saved[ctx.count :]
        values, _, gate, weights, biases = _group(tensors)
        for_result, for_first = gradients
        if for_result is not None and for_first is None and not torch.is_grad_enabled() and cpu.suits(for_result):
            return None, *cpu.loops("fourier.pointwise").backward(
                for_result.contiguous(),
                values,
                gate,
                weights,
                totals,
                needs_values=needed[0],
                needs_start=needed[1],
            )
        # Second derivatives. The start was overwritten, but follows from the second output.
        start = totals[0] - linear(values, weights[0], biases[0])
        plain = partial(_plain, ctx.activate_last)
        return None, *cpu.plain_gradients(plain, [values, start, *tensors[2:]], needed, gradients)


def _shapes_agree(
    values: Tensor,
    start: Tensor | None,
    gate: Tensor | None,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor | None],
) -> bool:
    """The loops check no bounds, so layers that someone has swapped for ill-fitting ones are left to torch."""
    points, channels = values.shape
    width = channels
    for weight, bias in zip(weights, biases, strict=True):
        if bias is None or weight.shape != (bias.numel(), width):
            return False
        width = bias.numel()
    starts = start is None or start.shape == (points, weights[0].shape[0])
    return starts and (gate is None or gate.numel() == channels == width)


def _group(tensors: Sequence[Any]) -> tuple[Tensor, Tensor | None, Tensor | None, list[Tensor], list[Tensor]]:
    """Undo the flattening that autograd needs."""
    values, start, gate, *layers = tensors
    return values, start, gate, layers[: len(layers) // 2], layers[len(layers) // 2 :]
