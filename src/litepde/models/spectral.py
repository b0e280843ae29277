"""The weights that act on Fourier coefficients: low-rank factors, or one matrix per mode.

Complex weights are stored as real tensors with a last axis of (real, imaginary), which optimisers, weight
files and several devices all handle alike. Each class holds the weights of every layer, so that laying them
out for a grid takes a few operations per call instead of a few per layer.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor, nn

from litepde.models.fourier import Basis, is_eager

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
            (basis.placement @ factor.flatten(2).to(basis.placement.dtype)).unflatten(2, (-1, 2))
            for basis, factor in zip(bases, self.axes, strict=True)
        )
        factors = [_multiply(_pack(last), _pack(self.scale.unsqueeze(1).to(last.dtype)))]
        for index, factor in enumerate(hartley):
            # Multiplying Fourier coefficients by f mixes H(k) with H(-k), by the even and odd parts of f.
            factor = factor.view(*factor.shape[:2], *[1] * (len(hartley) - index), -1, 2) / 2
            mirrored = factor.flip(1)
            factors += [_pack(factor + mirrored), _pack(_times_i(factor - mirrored))]
        shape = (-1, *[basis.placement.shape[0] for basis in bases], self.scale.shape[1], 2)
        layers = zip(down.unbind(), up.unbind(), *[factor.unbind() for factor in factors], strict=True)
        return [partial(_mix_factored, shape, layer) for layer in layers]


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


def conjugate(pairs: Float[Tensor, "*shape 2"]) -> Float[Tensor, "*shape 2"]:
    """Return the complex conjugate."""
    real, imaginary = pairs.unbind(-1)
    return torch.stack([real, -imaginary], dim=-1)


def _mix_factored(shape: tuple[int, ...], weights: Sequence[Tensor], coefficients: Tensor) -> Tensor:
    down, up, last, *hartley = weights
    mixed = _multiply(_pack((coefficients @ down).view(shape)), last)
    for axis, (even, odd) in enumerate(zip(hartley[::2], hartley[1::2], strict=True), start=1):
        mixed = _multiply(mixed, even).add_(_multiply(mixed.flip(axis), odd))
    return _unpack(mixed).view(-1, up.shape[0]).to(up.dtype) @ up


def _mix_dense(bases: Sequence[Basis], weight: Tensor, coefficients: Tensor) -> Tensor:
    *modes, width, _, _ = weight.shape
    wavenumbers = [basis.placement.shape[0] for basis in bases]
    values = coefficients.view(-1, *wavenumbers, 2, width).mT
    for axis in range(1, len(bases)):
        values = _hartley_to_fourier(values, axis, sign=-1)
    values = values[(slice(None), *[basis.rows for basis in bases])]

    # The real and imaginary parts go through as separate rows, so the weights are read once and not copied.
    rows = values.movedim(0, -2).transpose(-1, -3).reshape(-1, 2 * values.shape[0], width)
    real, imaginary = (rows @ weight.reshape(-1, width, 2 * width)).view(*modes, 2, -1, width, 2).unbind(-4)
    values = (real + _times_i(imaginary)).movedim(-3, 0)

    for axis, basis in enumerate(bases, start=1):
        placement = basis.placement[:, basis.stored].to(values.dtype)
        values = (values.movedim(axis, -1) @ placement.T).movedim(-1, axis)
    for axis in range(1, len(bases)):
        values = _hartley_to_fourier(values, axis, sign=1)
    return values.mT.reshape(-1, 2 * width).contiguous()


def _hartley_to_fourier(pairs: Tensor, axis: int, *, sign: int) -> Tensor:
    """Convert along one axis with `sign=-1`, and back with `sign=1`."""
    mirrored = pairs.flip(axis)
    return (pairs + mirrored + sign * _times_i(pairs - mirrored)) / 2


def _real_matrices(pairs: Float[Tensor, "layer row column 2"]) -> Float[Tensor, "layer 2*row column*2"]:
    """Return the real matrices that multiply (real parts, imaginary parts) into a row of pairs."""
    return torch.cat([pairs, _times_i(pairs)], dim=1).flatten(2)


def _times_i(pairs: Tensor) -> Tensor:
    real, imaginary = pairs.unbind(-1)
    return torch.stack([-imaginary, real], dim=-1)


def _pack(pairs: Tensor) -> Tensor:
    """Return pairs as torch's complex numbers, which multiply in one pass, unless a graph is being recorded.

    Compilers and ONNX want real tensors, and fuse the extra passes themselves.
    """
    pairs = pairs.to(torch.promote_types(pairs.dtype, torch.float32))
    return torch.view_as_complex(pairs) if is_eager(pairs) else pairs


def _unpack(packed: Tensor) -> Tensor:
    return torch.view_as_real(packed) if packed.is_complex() else packed


def _multiply(packed: Tensor, other: Tensor) -> Tensor:
    if packed.is_complex():
        return packed * other
    return packed * other[..., :1] + _times_i(packed) * other[..., 1:]


def _random_complex(*shape: int, size: float) -> nn.Parameter:
    """Return complex normal weights whose root mean square modulus is `size`."""
    return nn.Parameter(torch.empty(*shape, 2).normal_(std=size * 0.5**0.5))
