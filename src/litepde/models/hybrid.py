"""The default network: residual blocks on patches, each with a local stencil and low-rank spectral mixing."""

from collections.abc import Sequence
from contextlib import nullcontext
from math import prod
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from litepde.models import cpu
from litepde.models.patches import Patches


class Weights(NamedTuple):
    """Those of all blocks are stacked. A bias is the last row of its matrix, and the stem's is among the marks."""

    stem: Float[Tensor, "input width"]
    down: Float[Tensor, "block width rank"]
    factors: Float[Tensor, "block axis mode 2 rank"]
    expand: Float[Tensor, "block input 2*hidden"]
    shrink: Float[Tensor, "block hidden width"]
    head: Float[Tensor, "input output"]


class Hybrid(nn.Module):
    """Maps (batch, in_channels, *grid) to (batch, out_channels, *grid) on one grid. It starts out giving zero.

    Each block bounds its input, gathers a patch's neighbours, adds `rank` channels that were filtered in
    Fourier space one axis at a time, and multiplies two linear maps of all that. Such products are what
    advection and reactions are made of.

    Args:
        in_channels: Channels read.
        out_channels: Channels written.
        grid: Cells along each of 1 to 3 axes. A periodic axis should hold a whole number of patches.
        patch: Cells along each side of a patch. Default: 4.
        periodic: Whether each axis wraps. Default: none does.
        width: Channels per patch. This, `hidden` and `rank` are multiples of 16.
        hidden: Products per block.
        depth: Blocks.
        rank: Spectral channels. With none, the network is local.
        modes: Wavenumbers per axis, from zero up.
        harmonics: For each axis, how many waves tell a patch where it is. Default: none.
        uniform: The input channels that are the same in all cells, so that a patch reads only one.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        grid: Sequence[int],
        *,
        patch: Sequence[int] | None = None,
        periodic: Sequence[bool] | None = None,
        width: int = 64,
        hidden: int = 32,
        depth: int = 6,
        rank: int = 16,
        modes: int = 9,
        harmonics: Sequence[int] | None = None,
        uniform: Sequence[int] = (),
    ) -> None:
        super().__init__()
        if any(size % 16 for size in (width, hidden, rank)) or min(width, hidden, depth, modes) < 1:
            raise ValueError(f"width, hidden and rank must be multiples of 16, not {width}, {hidden} and {rank}.")
        axes = len(grid)
        self.given, self.wanted = (in_channels, *grid), (out_channels, *grid)
        self.patches = patches = Patches(
            (in_channels, out_channels),
            grid,
            patch or [4] * axes,
            periodic or [False] * axes,
            uniform=uniform,
            harmonics=harmonics or [0] * axes,
            modes=modes,
        )

        def drawn(*shape: int, gain: float) -> nn.Parameter:
            # Small first weights leave little behind in the directions that smooth data never excites.
            return nn.Parameter(torch.randn(shape) * gain / shape[-2] ** 0.5, requires_grad=0 not in shape)

        self.stem = drawn(patches.sources.shape[1] + patches.marks.shape[1], width, gain=0.3)
        self.down = drawn(depth, width, rank, gain=1)
        self.factors = drawn(depth, axes, modes, 2, rank, gain=1)
        self.expand = drawn(depth, patches.neighbours.shape[2] * width + rank + 1, 2 * hidden, gain=0.5)
        self.shrink = drawn(depth, hidden, width, gain=0.3)
        self.head = drawn(patches.cross.shape[1] * width + 1, patches.writes, gain=0)

    def forward(self, x: Float[Tensor, "batch in_channel *grid"]) -> Float[Tensor, "batch out_channel *grid"]:
        if x.shape[1:] != self.given:
            raise ValueError(f"This network takes (batch, {', '.join(map(str, self.given))}), not {tuple(x.shape)}.")
        weights = Weights(self.stem, self.down, self.factors, self.expand, self.shrink, self.head)
        if cpu.suits(x, *weights) and not torch.is_autocast_enabled("cpu"):
            return cpu.loops("hybrid.operation").apply(self, x, weights)
        return self.plain(x, weights)

    @torch.no_grad()
    def absorb(self, before: nn.Linear, other: "Hybrid", after: nn.Linear) -> None:
        """Take the weights that do what `other` does between two pointwise layers. New harmonics have no effect."""
        for name in ("down", "factors", "expand", "shrink"):
            getattr(self, name).copy_(getattr(other, name))
        ours, theirs, pad = self.patches, other.patches, nn.functional.pad
        *windows, marks = other.stem.split([*theirs.reads, theirs.marks.shape[1]])
        longest = max(*ours.reads, *theirs.reads)
        windows = torch.stack([pad(window, (0, 0, 0, longest - len(window))) for window in windows])
        mixed = torch.einsum("cn,c...->n...", before.weight, windows)
        rows = [w if count > 1 else w.sum(0, keepdim=True) for w, count in zip(mixed, ours.reads, strict=True)]
        known = dict(zip(theirs.mark_names(), marks, strict=True))
        marks = torch.stack([known.get(name, torch.zeros_like(marks[0])) for name in ours.mark_names()])
        marks[0] += before.bias @ windows.sum(1)
        self.stem.copy_(torch.cat([*rows, marks]))

        head = after.weight @ other.head[:, : after.in_features * ours.cells].unflatten(1, (-1, ours.cells))
        head[-1] += after.bias[:, None]
        self.head.copy_(pad(head.flatten(1), (0, ours.writes - head[0].numel())))

    def plain(self, x: Tensor, weights: Weights) -> Tensor:
        """The definition. Under autocast only the blocks lose precision, never the first and last layers."""
        patches, width, kind = self.patches, weights.stem.shape[1], x.device.type
        count, reads = patches.sources.shape

        def exact() -> torch.autocast | nullcontext[None]:
            return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()

        def gathered(values: Tensor, table: Tensor) -> Tensor:
            return values.view(-1, count, width).index_select(1, table.flatten()).view(-1, table.shape[1] * width)

        with exact():
            cells = x.flatten(1).index_select(1, patches.sources.flatten()).view(-1, count, reads)
            state = (cells @ weights.stem[:reads] + patches.marks @ weights.stem[reads:]).view(-1, width)
        for block, (down, factors, expand, shrink) in enumerate(zip(*weights[1:5], strict=True)):
            # Written so that ONNX Runtime knows it for one operation.
            bounded = state / (state.pow(2).mean(-1, keepdim=True) + 1).sqrt() * state.new_ones(width)
            local, total = gathered(bounded, patches.neighbours[block % 2]), expand[-1]
            if down.shape[1]:
                total = torch.addmm(total, self._filtered(bounded @ down, factors), expand[local.shape[1] : -1])
            first, second = torch.addmm(total, local, expand[: local.shape[1]]).chunk(2, -1)
            state = state + (first * second) @ shrink
        with exact():
            values = torch.addmm(weights.head[-1], gathered(state, patches.cross), weights.head[:-1])
        return values.view(-1, count * patches.writes).index_select(1, patches.places).view(-1, *self.wanted)

    def _filtered(self, values: Float[Tensor, "patch rank"], factors: Tensor) -> Float[Tensor, "patch rank"]:
        """Multiply each channel's Fourier coefficients by its complex factors, along one axis after another."""
        grid, rank = self.patches.grid, values.shape[1]
        for axis, size in enumerate(grid):
            inner, (cosine, sine) = prod(grid[axis + 1 :]), self.patches.basis(axis).unbind(1)
            real, imaginary = factors[axis, : len(cosine)].unbind(1)
            # The four real products of a complex one, each with its own row.
            weights = torch.cat([real, real, imaginary, -imaginary]).repeat(1, inner)
            coefficients = torch.cat([cosine, sine, cosine, sine]) @ values.view(-1, size, inner * rank)
            values = torch.cat([cosine, sine, sine, cosine]).T @ (coefficients * weights)
        return values.view(-1, rank)
