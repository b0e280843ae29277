"""The weights that act on Fourier coefficients: low-rank factors, or one matrix per mode.

Complex numbers are real tensors whose last axis but one is (real, imaginary), which optimisers, weight files,
compilers and bfloat16 all handle. Each class holds the weights of every layer, so that laying them out for a
grid takes a few operations per call instead of a few per layer.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from litepde.models import cpu
from litepde.models.fourier import Basis, analyse, synthesise

Convolution = Callable[[Float[Tensor, "point channel"], Tensor | None], Float[Tensor, "point out"]]
"""One layer's spectral convolution on one grid, followed by an (out, channel) matrix if one is given."""

# The narrowest and widest Gaussian envelope of a factor's first kernel.
_KERNEL_CELLS = (0.7, 2.1)


class FactoredWeights(nn.Module):
    """W[in, out, k₁, k₂, …] = Σᵣ scale[r] · inputs[in, r] · outputs[out, r] · axes₁[k₁, r] · axes₂[k₂, r] …

    The sum is never formed: coefficients are projected to the rank, scaled axis by axis and projected back.
    """

    def __init__(self, modes: Sequence[int], *, width: int, rank: int, layers: int) -> None:
        super().__init__()
        self.scale = _random_complex(layers, rank, size=0.5)
        self.inputs = _random_complex(layers, width, rank, size=width**-0.5)
        self.outputs = _random_complex(layers, width, rank, size=rank**-0.5)
        self.axes = nn.ParameterList(torch.empty(layers, count, 2, rank) for count in modes)
        if not self.scale.is_meta:  # Arithmetic there would import torch's compiler, which takes seconds.
            reach = torch.empty(layers, 1, rank).uniform_(*map(math.log, _KERNEL_CELLS)).exp()
            for axis, count in enumerate(modes):
                self.axes[axis].detach().copy_(_compact_kernel(count, reach, one_sided=axis == len(modes) - 1))

    def convolutions(self, bases: Sequence[Basis]) -> list[Convolution]:
        """Return each layer's convolution, with the weights laid out for one grid and number type."""
        dtype = bases[0].analysis.dtype
        down = _real_matrices(self.inputs).to(dtype)
        up = _real_matrices(conjugate(self.outputs)).to(dtype).mT.contiguous()
        *hartley, last = (
            (basis.placement @ factor.flatten(2).to(basis.placement.dtype)).unflatten(2, (2, -1))
            for basis, factor in zip(bases, self.axes, strict=True)
        )
        # Multiplying Fourier coefficients by f mixes H(k) with H(-k), by the even and odd parts of f.
        factors = [torch.stack([f + f.flip(1), _times_i(f - f.flip(1))], dim=1) / 2 for f in hartley]
        factors.append(_multiply(last, self.scale.unsqueeze(1)).unsqueeze(1))
        layers = zip(down.unbind(), up.unbind(), *[factor.unbind() for factor in factors], strict=True)
        return [partial(_convolve_factored, bases, layer) for layer in layers]


class DenseWeights(nn.Module):
    """A full (in, out) matrix for every mode."""

    def __init__(self, modes: Sequence[int], *, width: int, layers: int) -> None:
        super().__init__()
        self.layers = nn.ParameterList(
            _random_complex(*modes, width, width, size=0.5 * width**-0.5) for _ in range(layers)
        )

    def convolutions(self, bases: Sequence[Basis]) -> list[Convolution]:
        """Return each layer's convolution, with the weights laid out for one grid and number type."""
        resolved = tuple(basis.stored for basis in bases)
        dtype = bases[0].analysis.dtype
        return [partial(_convolve_dense, bases, weight[resolved].to(dtype)) for weight in self.layers]


def conjugate(values: Float[Tensor, "*shape 2 column"]) -> Float[Tensor, "*shape 2 column"]:
    """Return the complex conjugate."""
    real, imaginary = values.unbind(-2)
    return torch.stack([real, -imaginary], dim=-2)


def _convolve_factored(
    bases: Sequence[Basis], weights: Sequence[Tensor], values: Tensor, then: Tensor | None
) -> Tensor:
    down, up, *factors = weights
    up = _followed_by(up, then)
    if not (cpu.suits(values, down, up, *factors) and down.shape[0] == 2 * values.shape[1]):
        return _plain_factored(bases, values, down, up, *factors)[0]
    tensors = [tensor.contiguous() for tensor in (values, down, up, *factors)]
    if torch.is_grad_enabled():
        return _FusedFactored.apply(bases, *tensors)
    return cpu.loops("fourier.spectral").forward(bases, *tensors)[0]


def _plain_factored(
    bases: Sequence[Basis], values: Tensor, down: Tensor, up: Tensor, *factors: Tensor
) -> tuple[Tensor]:
    """Each axis has factors (term, wavenumber, 2, rank). A second term multiplies the opposite wavenumber."""
    shape = (-1, *[factor.shape[1] for factor in factors], 2, up.shape[0] // 2)
    ranked = (analyse(values, bases) @ down).view(shape)
    for axis, factor in enumerate(factors, start=1):
        same, *opposite = factor.view(*factor.shape[:2], *[1] * (len(factors) - axis), *shape[-2:])
        scaled = _multiply(ranked, same)
        ranked = scaled + _multiply(ranked.flip(axis), opposite[0]) if opposite else scaled
    return (synthesise(ranked.view(-1, up.shape[0]).to(up.dtype) @ up, bases),)


class _FusedFactored(torch.autograd.Function):
    """`_plain_factored` in the CPU loops."""

    @staticmethod
    def forward(ctx: Any, bases: Sequence[Basis], *tensors: Tensor) -> Tensor:
        result, *kept = cpu.loops("fourier.spectral").forward(bases, *tensors)
        ctx.bases = bases
        ctx.save_for_backward(*kept, *tensors)
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        coefficients, ranked, values, *weights = ctx.saved_tensors
        if torch.is_grad_enabled() or not cpu.suits(gradients[0]):
            plain = partial(_plain_factored, ctx.bases)
            return None, *cpu.plain_gradients(plain, [values, *weights], ctx.needs_input_grad[1:], gradients)
        gradient = gradients[0].contiguous()
        return None, *cpu.loops("fourier.spectral").backward(ctx.bases, gradient, coefficients, ranked, *weights)


def _convolve_dense(bases: Sequence[Basis], weight: Tensor, values: Tensor, then: Tensor | None) -> Tensor:
    *modes, width, _, _ = weight.shape
    values = analyse(values, bases).view(-1, *[basis.placement.shape[0] for basis in bases], 2, width)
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
    return synthesise(_followed_by(values.reshape(-1, 2 * width), then), bases)


def _followed_by(rows: Float[Tensor, "row 2*channel"], matrix: Tensor | None) -> Float[Tensor, "row 2*out"]:
    if matrix is None:
        return rows
    return (rows.reshape(-1, matrix.shape[1]) @ matrix.to(rows.dtype).T).view(-1, 2 * matrix.shape[0])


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
    weights = torch.empty(*shape[:-1], 2, shape[-1])
    return nn.Parameter(weights if weights.is_meta else weights.normal_(std=size * 0.5**0.5))


def _compact_kernel(count: int, reach: Float[Tensor, "layer 1 rank"], *, one_sided: bool) -> Tensor:
    """Return `count` modes, of unit mean square, of random kernels that fade over `reach` cells.

    Independent numbers for each mode would join every point to every other, whereas most equations act locally.
    The grid has a cell for each mode of either sign.
    """
    cells = 2 * count if one_sided else count
    wavenumbers = torch.arange(count) - (0 if one_sided else count // 2)
    places = torch.arange(cells) - cells // 2
    envelope = torch.exp(-((places[:, None] / reach) ** 2) / 2)
    kernels = torch.randn(*envelope.shape[:2], 2, reach.shape[-1]) * envelope.unsqueeze(2)
    angles = 2 * math.pi / cells * wavenumbers[:, None] * places
    factors = angles.cos() @ kernels.flatten(2) - angles.sin() @ _times_i(kernels).flatten(2)
    factors = factors.unflatten(2, (2, -1))
    return factors / (2 * factors.square().mean((1, 2), keepdim=True)).sqrt()
