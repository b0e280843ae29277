"""The weights that act on Fourier coefficients: low-rank factors, or one matrix per mode.

Complex numbers are real tensors whose last axis but one is (real, imaginary), which optimisers, weight files,
compilers and bfloat16 all handle. Each class holds the weights of every layer, so that laying them out for a
grid takes a few operations per call instead of a few per layer.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from litepde.models import cpu
from litepde.models.fourier import Basis

Mixer = Callable[[Float[Tensor, "mode 2*channel"]], Float[Tensor, "mode 2*channel"]]
"""One layer's weights, ready to act on what `fourier.analyse` returns."""


class FactoredWeights(nn.Module):
    """W[in, out, k₁, k₂, …] = Σᵣ scale[r] · inputs[in, r] · outputs[out, r] · axes₁[k₁, r] · axes₂[k₂, r] …

    The sum is never formed: coefficients are projected to the rank, scaled axis by axis and projected back.
    """

    def __init__(self, modes: Sequence[int], *, width: int, rank: int, layers: int) -> None:
        super().__init__()
        self.scale = _random_complex(layers, rank, size=0.5)
        self.inputs = _random_complex(layers, width, rank, size=width**-0.5)
        self.outputs = _random_complex(layers, width, rank, size=rank**-0.5)
        self.axes = nn.ParameterList(_random_complex(layers, count, rank, size=1.0) for count in modes)

    def mixers(self, bases: Sequence[Basis]) -> list[Mixer]:
        """Return each layer's weights, laid out for one grid and number type."""
        dtype = bases[0].analysis.dtype
        down = _real_matrices(self.inputs).to(dtype)
        up = _real_matrices(conjugate(self.outputs)).to(dtype).mT
        *hartley, last = (
            (basis.placement @ factor.flatten(2).to(basis.placement.dtype)).unflatten(2, (2, -1))
            for basis, factor in zip(bases, self.axes, strict=True)
        )
        # Multiplying Fourier coefficients by f mixes H(k) with H(-k), by the even and odd parts of f.
        factors = [torch.stack([f + f.flip(1), _times_i(f - f.flip(1))], dim=1) / 2 for f in hartley]
        factors.append(_multiply(last, self.scale.unsqueeze(1)).unsqueeze(1))
        layers = zip(down.unbind(), up.unbind(), *[factor.unbind() for factor in factors], strict=True)
        return [partial(_mix_factored, *layer[:2], layer[2:]) for layer in layers]


class DenseWeights(nn.Module):
    """A full (in, out) matrix for every mode."""

    def __init__(self, modes: Sequence[int], *, width: int, layers: int) -> None:
        super().__init__()
        self.layers = nn.ParameterList(
            _random_complex(*modes, width, width, size=0.5 * width**-0.5) for _ in range(layers)
        )

    def mixers(self, bases: Sequence[Basis]) -> list[Mixer]:
        """Return each layer's weights, laid out for one grid and number type."""
        resolved = tuple(basis.stored for basis in bases)
        dtype = bases[0].analysis.dtype
        return [partial(_mix_dense, bases, weight[resolved].to(dtype)) for weight in self.layers]


def conjugate(values: Float[Tensor, "*shape 2 column"]) -> Float[Tensor, "*shape 2 column"]:
    """Return the complex conjugate."""
    real, imaginary = values.unbind(-2)
    return torch.stack([real, -imaginary], dim=-2)


def scale_axis(
    values: Float[Tensor, "mode 2*rank"], factors: Float[Tensor, "term wavenumber 2 rank"], step: int
) -> Float[Tensor, "mode 2*rank"]:
    """Return factors[0](k) · values(k), plus factors[1](k) · values(-k) if there is a second term.

    Neighbouring wavenumbers k of the axis lie `step` rows apart.
    """
    if not cpu.suits(values):
        return _plain_scale(step, values, factors)[0]
    values, factors = values.contiguous(), factors.contiguous()
    if torch.is_grad_enabled():
        return _FusedScale.apply(step, values, factors)
    return cpu.loops("spectral").scale_forward(values, factors, step)


def _plain_scale(step: int, values: Tensor, factors: Tensor) -> tuple[Tensor]:
    terms, count, _, rank = factors.shape
    values, factors = values.view(-1, count, step, 2, rank), factors.unsqueeze(2)
    result = _multiply(values, factors[0])
    if terms == 2:
        result = result + _multiply(values.flip(1), factors[1])
    return (result.view(-1, 2 * rank),)


class _FusedScale(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, step: int, values: Tensor, factors: Tensor) -> Tensor:
        ctx.step = step
        ctx.save_for_backward(values, factors)
        return cpu.loops("spectral").scale_forward(values, factors, step)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            plain = partial(_plain_scale, ctx.step)
            return None, *cpu.pull_back(plain, ctx.saved_tensors, ctx.needs_input_grad[1:], gradients)
        return None, *cpu.loops("spectral").scale_backward(
            gradients[0].contiguous(), *ctx.saved_tensors, ctx.step
        )


def _mix_factored(down: Tensor, up: Tensor, factors: Sequence[Tensor], coefficients: Tensor) -> Tensor:
    # Factors stay in float32 under autocast: these tensors are small, and rounding would compound.
    values, step = (coefficients @ down).to(factors[0].dtype), 1
    for factor in reversed(factors):
        values = scale_axis(values, factor, step)
        step *= factor.shape[1]
    return values.to(up.dtype) @ up


def _mix_dense(bases: Sequence[Basis], weight: Tensor, coefficients: Tensor) -> Tensor:
    *modes, width, _, _ = weight.shape
    values = coefficients.view(-1, *[basis.placement.shape[0] for basis in bases], 2, width)
    for axis in range(1, len(bases)):
        values = _hartley_to_fourier(values, axis, sign=-1)
    values = values[(slice(None), *[basis.rows for basis in bases])]

    # The real and imaginary parts go through as separate rows, so the weights are read once and not copied.
    rows = values.movedim(0, -3).reshape(-1, 2 * values.shape[0], width)
    real, imaginary = (rows @ weight.reshape(-1, width, 2 * width)).view(*modes, -1, 2, 2, width).unbind(-3)
    values = (real + _times_i(imaginary)).movedim(-3, 0)

    for axis, basis in enumerate(bases, start=1):
        placement = basis.placement[:, basis.stored].to(values.dtype)
        values = (values.movedim(axis, -1) @ placement.T).movedim(-1, axis)
    for axis in range(1, len(bases)):
        values = _hartley_to_fourier(values, axis, sign=1)
    return values.reshape(-1, 2 * width)


def _hartley_to_fourier(values: Tensor, axis: int, *, sign: int) -> Tensor:
    """Convert along one axis with `sign=-1`, and back with `sign=1`."""
    mirrored = values.flip(axis)
    return (values + mirrored + sign * _times_i(values - mirrored)) / 2


def _real_matrices(values: Float[Tensor, "layer row 2 column"]) -> Float[Tensor, "layer 2*row 2*column"]:
    """Return the real matrices that do the same to rows of real parts followed by imaginary parts."""
    return torch.cat([values, _times_i(values)], dim=1).flatten(2)


def _times_i(values: Tensor) -> Tensor:
    real, imaginary = values.unbind(-2)
    return torch.stack([-imaginary, real], dim=-2)


def _multiply(values: Tensor, factors: Tensor) -> Tensor:
    real, imaginary = factors.split(1, dim=-2)
    return torch.addcmul(values * real, _times_i(values), imaginary)


def _random_complex(*shape: int, size: float) -> nn.Parameter:
    """Return complex normal weights whose root mean square modulus is `size`."""
    return nn.Parameter(torch.empty(*shape[:-1], 2, shape[-1]).normal_(std=size * 0.5**0.5))
