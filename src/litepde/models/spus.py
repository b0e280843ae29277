"""SPUS, a residual U-Net that maps one state of a PDE to the next."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from litepde.errors import DataError, OptionError, choices
from litepde.models.convolution import Convolution, Upsampling, join
from litepde.models.cpu.convolution import fits

SIZES = {
    "9m": ((16, 32, 64, 256), 2),
    "36m": ((32, 64, 128, 512), 2),
    "76m": ((32, 64, 128, 512), 5),
}
"""For each published size, the width of each level and the number of blocks in an encoder level."""


class SPUS(nn.Module):
    """The U-Net of the SPUS paper, on any grid in one to three dimensions.

    The layout is the "modern U-Net" of Gupta and Brandstetter (arXiv 2209.15616), which gives the paper's
    three parameter counts exactly. Each of three downsamplings halves the grid, rounding up, so no size
    is padded or refused. Shifts by 8 cells along a periodic axis commute with the network if 8 divides
    that axis's length.

    In 2D and float32 on x86 CPUs under Linux, large layers run in kernels that are compiled on first use (a few
    seconds, once per installation). Other machines, other precisions, `torch.compile` and export get torch's own
    operations.

    Args:
        fields: Input channels.
        size: "9m", "36m" or "76m", the number of parameters in 2D.
        width: Channels in the first level, if not those of `size`. The other levels change in proportion.
        out_fields: Output channels, by default as many as `fields`.
        dimensions: Grid axes.
        periodic: Whether the grid wraps, for all axes or for each. Other axes are padded with zeros, as in
            the paper. Weights trained with one setting load into any other.
        batch_norm: Normalise before each activation of a block, as the paper's text describes. Its
            parameter counts are those without.

    Attributes:
        head: The last convolution.
    """

    def __init__(
        self,
        fields: int = 5,
        *,
        size: str = "36m",
        width: int | None = None,
        out_fields: int | None = None,
        dimensions: int = 2,
        periodic: bool | Sequence[bool] = False,
        batch_norm: bool = False,
    ) -> None:
        super().__init__()
        out_fields = fields if out_fields is None else out_fields
        if size not in SIZES:
            raise OptionError(f"SPUS has no size {size!r}. {choices(str(size), SIZES)}")
        if min(fields, out_fields) < 1:
            raise OptionError(f"SPUS needs fields and out_fields of 1 or more, not {fields} and {out_fields}.")
        if dimensions not in (1, 2, 3):
            raise OptionError(f"SPUS works on grids of 1, 2 or 3 dimensions, not {dimensions!r}.")
        self.fields, self.out_fields, self.dimensions = fields, out_fields, dimensions
        self.periodic = wraps = _per_axis(periodic, dimensions)
        widths, depth = SIZES[size]
        if width is not None and width < 1:
            raise OptionError(f"SPUS needs a width of 1 or more, not {width}.")
        widths = [each // widths[0] * (width or widths[0]) for each in widths]

        width = widths[0]
        self.stem = Convolution(fields, width, wraps)
        skips = [width]
        self.encoder = nn.ModuleList()
        for level, level_width in enumerate(widths):
            if level > 0:
                self.encoder.append(Convolution(width, width, wraps, stride=2))
                skips.append(width)
            for _ in range(depth):
                self.encoder.append(Block(width, level_width, wraps, batch_norm=batch_norm))
                skips.append(width := level_width)

        self.bottleneck = nn.Sequential(*[Block(width, width, wraps, batch_norm=batch_norm) for _ in range(2)])

        self.decoder = nn.ModuleList()
        for level in reversed(range(len(widths))):
            for new_width in [widths[level]] * depth + [widths[max(level - 1, 0)]]:
                self.decoder.append(Block(width + skips.pop(), new_width, wraps, batch_norm=batch_norm))
                width = new_width
            if level > 0:
                self.decoder.append(Upsampling(width, wraps))
        self.head = Convolution(width, out_fields, wraps, activate=True)

    def forward(self, x: Float[Tensor, "batch field *grid"]) -> Float[Tensor, "batch out_field *grid"]:
        if x.ndim != self.dimensions + 2 or x.shape[1] != self.fields or 0 in x.shape[2:]:
            raise DataError(
                f"This SPUS takes (batch, {self.fields}, *grid) with {self.dimensions} non-empty grid axes, "
                f"but got shape {tuple(x.shape)}. Reshape the input, or set fields= and dimensions= to match."
            )
        # With channels last, convolutions need not reorder their inputs and outputs.
        x = self.stem(x.movedim(1, -1).contiguous().movedim(-1, 1))
        skips = [x]
        for layer in self.encoder:
            skips.append(x := layer(x))
        x = self.bottleneck(x)
        for layer in self.decoder:
            x = layer(x, skips[-1].shape[2:]) if isinstance(layer, Upsampling) else layer(x, skips.pop())
        return self.head(x).contiguous()

    @torch.no_grad()
    def absorb(self, before: nn.Linear, other: "SPUS", after: nn.Linear) -> None:
        """Take the weights that do what `other` does between two pointwise layers.

        That is exact except beside an edge that does not wrap, where the padding now also holds the first bias.
        """
        weights = other.state_dict()
        stem = weights["stem.weight"]
        weights["stem.weight"] = torch.einsum("wc...,cn->wn...", stem, before.weight)
        weights["stem.bias"] = weights["stem.bias"] + stem.flatten(2).sum(2) @ before.bias
        weights["head.weight"] = torch.tensordot(after.weight, weights["head.weight"], 1)
        weights["head.bias"] = after(weights["head.bias"])
        self.load_state_dict(weights)


class Block(nn.Module):
    """GELU, convolution, GELU, convolution, plus a shortcut that is pointwise if the width changes."""

    def __init__(self, width: int, new_width: int, periodic: tuple[bool, ...], *, batch_norm: bool) -> None:
        super().__init__()
        self.normalises = batch_norm
        self.first_norm = BatchNorm(width) if batch_norm else nn.Identity()
        # A normalisation would subtract this bias again, leaving it without a gradient.
        self.first = Convolution(width, new_width, periodic, activate=True, bias=not batch_norm)
        self.second_norm = BatchNorm(new_width) if batch_norm else nn.Identity()
        self.second = Convolution(new_width, new_width, periodic, activate=True)
        same = width == new_width
        self.shortcut = nn.Identity() if same else Convolution(width, new_width, periodic, kernel=1)

    def forward(self, *parts: Float[Tensor, "batch _width *grid"]) -> Float[Tensor, "batch new_width *grid"]:
        """Take the concatenated channels of `parts`."""
        # The CPU kernels read parts where they lie. For anything else they are joined here, just once.
        if len(parts) > 1 and (self.normalises or not fits(parts, self.first.weight, None, None)):
            parts = (join(parts),)
        hidden = self.first(*map(self.first_norm, parts))
        return self.second(self.second_norm(hidden), residual=self.shortcut(*parts))


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation on a grid of any dimension, down to a single cell."""

    def forward(self, input: Float[Tensor, "batch channel *grid"]) -> Float[Tensor, "batch channel *grid"]:
        # One sample of a small grid is one value per channel at the bottleneck, and has no variance.
        if self.training and input.numel() == self.num_features:
            return functional.batch_norm(input, self.running_mean, self.running_var, self.weight, self.bias)
        return super().forward(input.flatten(2)).unflatten(2, input.shape[2:])


def _per_axis(periodic: bool | Sequence[bool], dimensions: int) -> tuple[bool, ...]:
    flags = np.asarray(periodic)
    if flags.dtype != bool or flags.shape not in ((), (dimensions,)):
        raise OptionError(
            f"periodic={periodic!r} does not suit {dimensions} grid axes. Pass True, False or one of them "
            "for each axis."
        )
    return tuple(np.broadcast_to(flags, dimensions).tolist())
