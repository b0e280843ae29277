"""Truncated Fourier transforms as real matrix products, on tensors with channels last.

Only the kept modes are ever computed, any grid size works, and zero padding costs nothing: it is a longer
period in the basis. The last axis goes to complex Fourier coefficients, held as (real, imaginary) pairs.
Every other axis goes to Hartley coefficients H(k) = Σ x (cos + sin), whose real matrix is half the work of
a complex one. They hold the same information: the Fourier coefficient is ((1-i) H(k) + (1+i) H(-k)) / 2.
"""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from litepde.models import cpu


class Axis(NamedTuple):
    """What a network stores for one transformed axis, whatever the grid.

    Attributes:
        modes: How many wavenumbers have weights, in rising order.
        half: Whether they start at zero, each standing for its negative too. Otherwise zero is mode
            `modes // 2`. Exactly one axis of a network is half.
        padding: The zeros that follow the axis, as a share of its length.
        trained_size: The length whose Nyquist limit applies on longer axes too.
    """

    modes: int
    half: bool = False
    padding: float = 0.0
    trained_size: int | None = None

    def period(self, size: int) -> float:
        """Return the padded length in cells. It need not be whole, so the share is the same on any grid."""
        return round(size * (1 + self.padding), 9)


class Basis(NamedTuple):
    """The matrices of one axis on one grid.

    Attributes:
        analysis: From cells to coefficients.
        synthesis: From coefficients to cells: its transpose.
        placement: From stored modes to the coefficients' wavenumbers, which run from -K to K on a Hartley
            axis. An entry is 1, or 2 where a mode stands for its negative too. It is 0 throughout for a
            mode that the grid does not resolve.
        stored: The stored modes that the grid resolves.
        rows: Their places among the wavenumbers.
    """

    analysis: Float[Tensor, "coefficient cell"]
    synthesis: Float[Tensor, "cell coefficient"]
    placement: Float[Tensor, "wavenumber mode"]
    stored: slice
    rows: slice


def bases_for(axes: tuple[Axis, ...], grid: Sequence[int], like: Tensor) -> tuple[Basis, ...]:
    """Return each axis's basis, with the number type and device of `like`."""
    sizes = tuple(operator.index(size) for size in grid)
    if not cpu.is_eager(like):
        return _bases(axes, sizes, like.dtype, like.device)
    return _cached_bases(axes, sizes, like.dtype, like.device)


def analyse(values: Float[Tensor, "point channel"], bases: Sequence[Basis]) -> Float[Tensor, "mode 2*channel"]:
    """Transform (batch, *grid, channel) to (batch, *wavenumbers, 2, channel), both flattened to matrices."""
    channels = columns = values.shape[1]
    for basis in reversed(bases):
        values = _left_multiply(basis.analysis, values, columns)
        columns *= basis.analysis.shape[0]
    return values.view(-1, 2 * channels)


def synthesise(values: Float[Tensor, "mode 2*channel"], bases: Sequence[Basis]) -> Float[Tensor, "point channel"]:
    """Transform back what `analyse` returns, and keep the real part."""
    channels = values.shape[1] // 2
    columns = channels * math.prod([basis.synthesis.shape[1] for basis in bases])
    for basis in bases:
        columns //= basis.synthesis.shape[1]
        values = _left_multiply(basis.synthesis, values, columns)
    # Autograd copies a whole gradient to undo an in-place change to a view, so this must not count as one.
    return torch.ops.aten._unsafe_view.default(values, (-1, channels))


def _left_multiply(matrix: Tensor, values: Tensor, columns: int) -> Tensor:
    # torch.matmul would transpose and copy the stack to make one product of it.
    stack = values.reshape(-1, matrix.shape[1], columns)
    return torch.bmm(matrix.expand(stack.shape[0], -1, -1), stack)


@lru_cache(maxsize=32)
def _cached_bases(
    axes: tuple[Axis, ...], sizes: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> tuple[Basis, ...]:
    # Tensors made in inference mode could not be used in later training.
    with torch.inference_mode(False):
        return _bases(axes, sizes, dtype, device)


def _bases(
    axes: tuple[Axis, ...], sizes: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> tuple[Basis, ...]:
    last = len(axes) - 1
    return tuple(_basis(axis, sizes[index], index != last, dtype, device) for index, axis in enumerate(axes))


def _basis(axis: Axis, size: int, hartley: bool, dtype: torch.dtype, device: torch.device) -> Basis:
    period = axis.period(size)
    nyquist = axis.period(min(size, axis.trained_size or size)) / 2
    # As in an FFT, the Nyquist mode itself is positive on a half axis and negative on the others.
    zero = 0 if axis.half else axis.modes // 2
    low = -min(zero, math.floor(nyquist))
    high = min(axis.modes - zero - 1, math.floor(nyquist) if axis.half else math.ceil(nyquist) - 1)
    first, last = (-max(-low, high), max(-low, high)) if hartley else (low, high)

    def count(start: int, stop: int) -> Tensor:
        # Not every device has float64, but a CUDA graph cannot hold work on the CPU.
        return torch.arange(start, stop, dtype=torch.float64, device=device if device.type == "cuda" else "cpu")

    wavenumbers = count(first, last + 1)[:, None]
    angles = wavenumbers * count(0, size) * (2 * math.pi / period)
    cosines, sines = angles.cos(), angles.sin()
    waves = cosines + sines if hartley else torch.stack([cosines, -sines], dim=1).flatten(0, 1)
    placement = (
        (wavenumbers == count(-zero, axis.modes - zero)) & (low <= wavenumbers) & (wavenumbers <= high)
    ).double()
    if axis.half:
        placement = placement * (1 + ((wavenumbers > 0) & (wavenumbers < period / 2)))
    waves = waves / math.sqrt(period)
    return Basis(
        analysis=waves.to(device, dtype),
        synthesis=waves.T.contiguous().to(device, dtype),
        placement=placement.to(device, torch.promote_types(dtype, torch.float32)),
        stored=slice(zero + low, zero + high + 1),
        rows=slice(low - first, high - first + 1),
    )
