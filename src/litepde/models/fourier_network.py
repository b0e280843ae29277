"""The network that LiteFNO's spatial and space-time forms share: lifting, Fourier layers and projection."""

from collections.abc import Sequence
from contextlib import nullcontext
from numbers import Integral

import torch
from jaxtyping import Float
from torch import Tensor, nn

from litepde.errors import OptionError
from litepde.models import cpu
from litepde.models.fourier import Axis, bases_for
from litepde.models.pointwise import pointwise
from litepde.models.spectral import Convolution, DenseWeights, FactoredWeights

# A CPU works through a batch in pieces with about this many numbers per activation, which stay in cache.
# The fused loops pass over them less often, and gain more from being started less often.
_PIECE_SIZE = 2**19
_FUSED_PIECE_SIZE = 2**21


class FourierLayer(nn.Module):
    """h = GELU(spectral(x) + skip(x)), then GELU(MLP(h) + gate · x). The last layer has neither GELU."""

    def __init__(self, width: int, *, last: bool) -> None:
        super().__init__()
        self.last = last
        self.skip = _linear(width, width, gain=0.7)
        self.narrow = _linear(width, width // 2, gain=1.4)
        self.widen = _linear(width // 2, width, gain=0.7)
        self.gate = nn.Parameter(torch.ones(width))

    def forward(self, values: Float[Tensor, "point channel"], convolve: Convolution) -> Float[Tensor, "point channel"]:
        skip, narrow, widen = self.skip, self.narrow, self.widen
        if self.last:
            # With no GELU in between, the narrowing joins the weights before it, which halves their work.
            spectral = convolve(values, narrow.weight)
            weights = [narrow.weight @ skip.weight, widen.weight]
            biases = [narrow.weight @ skip.bias + narrow.bias, widen.bias]
        else:
            spectral = convolve(values, None)
            weights, biases = [skip.weight, narrow.weight, widen.weight], [skip.bias, narrow.bias, widen.bias]
        return pointwise(values, weights, biases, start=spectral, gate=self.gate, activate_last=not self.last)


class FourierNetwork(nn.Module):
    """A Fourier neural operator over any number of axes, with channels last.

    Attributes:
        head: The last linear layer. With zeros in it the network returns zero.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        axes: tuple[Axis, ...],
        coordinates: tuple[bool, ...],
        width: int,
        rank: int | None,
        layers: int,
    ) -> None:
        super().__init__()
        require_counts(in_channels=in_channels, out_channels=out_channels, layers=layers)
        require_counts(rank=1 if rank is None else rank)
        require_counts(width=width, least=2)
        self.axes = axes
        self.coordinates = coordinates
        modes = [axis.modes for axis in axes]
        self.stem = _linear(in_channels + len(axes), 2 * width, gain=1.0)
        nn.init.uniform_(self.stem.bias, -0.5, 0.5)
        self.lift = _linear(2 * width, width, gain=1.4)
        self.spectral = (
            DenseWeights(modes, width=width, layers=layers)
            if rank is None
            else FactoredWeights(modes, width=width, rank=rank, layers=layers)
        )
        self.layers = nn.ModuleList(FourierLayer(width, last=index == layers - 1) for index in range(layers))
        self.project = _linear(width, 2 * width, gain=1.4)
        self.head = nn.Linear(2 * width, out_channels)

    def forward(self, values: Float[Tensor, "batch *grid channel"]) -> Float[Tensor, "batch *grid out"]:
        device = values.device.type
        autocast = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
        dtype = self.head.weight.dtype
        if autocast and dtype != torch.float64:
            dtype = torch.get_autocast_dtype(device)
        # Autocast skips in-place products, so the number type is set here, once, for all that follows.
        with torch.autocast(device, enabled=False) if autocast else nullcontext():
            values = self._with_coordinates(values.to(dtype))
            bases = bases_for(self.axes, values.shape[1:-1], values)
            convolutions = self.spectral.convolutions(bases)
            return torch.cat([self._run(piece, convolutions) for piece in self._pieces(values)])

    def _with_coordinates(self, values: Tensor) -> Tensor:
        channels = [values]
        grid = values.shape[1:-1]
        for index, size in enumerate(grid):
            exact = torch.promote_types(values.dtype, torch.float32)
            line = torch.arange(size, dtype=exact, device=values.device) * (self.coordinates[index] / size)
            line = line.to(values.dtype).view(size, *[1] * (len(grid) - index))
            channels.append(line.expand(*values.shape[:-1], 1))
        return torch.cat(channels, dim=-1)

    def _pieces(self, values: Tensor) -> Sequence[Tensor]:
        if values.device.type != "cpu" or not cpu.is_eager(values):
            return [values]
        size = _FUSED_PIECE_SIZE if cpu.suits(values) else _PIECE_SIZE
        return values.split(max(1, size // (values.shape[1:-1].numel() * self.lift.out_features)))

    def _run(self, values: Tensor, convolutions: Sequence[Convolution]) -> Tensor:
        hidden = _mlp(self.stem, self.lift, values.reshape(-1, values.shape[-1]))
        for layer, convolve in zip(self.layers, convolutions, strict=True):
            hidden = layer(hidden, convolve)
        hidden = _mlp(self.project, self.head, hidden)
        return hidden.view(*values.shape[:-1], self.head.out_features)


def require_counts(*, least: int = 1, **counts: object) -> None:
    """Raise an `OptionError` for the first setting that is not a whole number of at least `least`."""
    for name, count in counts.items():
        if not isinstance(count, Integral) or int(count) < least:
            raise OptionError(f"{name} must be a whole number of at least {least}, not {count!r}.")


def _linear(in_features: int, out_features: int, *, gain: float) -> nn.Linear:
    """Return a layer that scales its input's size by `gain`. With torch's 0.58 the signal fades with depth."""
    layer = nn.Linear(in_features, out_features)
    if not layer.weight.is_meta:  # Drawing there makes torch import its compiler, which takes over a second.
        nn.init.normal_(layer.weight, std=gain * in_features**-0.5)
    nn.init.zeros_(layer.bias)
    return layer


def _mlp(first: nn.Linear, second: nn.Linear, values: Tensor) -> Tensor:
    return pointwise(values, [first.weight, second.weight], [first.bias, second.bias])
