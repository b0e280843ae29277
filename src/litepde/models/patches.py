"""A grid cut into patches: which cells and which neighbours each patch reads, as tables of indices."""

from collections.abc import Iterable, Sequence
from itertools import product
from math import pi, prod

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

PADDING = 0.5
"""The share by which the Fourier transform is lengthened along an axis that is not periodic."""


def _box(steps: Iterable[Iterable[int]]) -> Int[Tensor, "point axis"]:
    return torch.tensor(list(product(*steps)))


def _table(
    grid: Sequence[int], periodic: Sequence[bool], origins: Tensor, offsets: Tensor
) -> Int[Tensor, "origin offset"]:
    """Number the points at some offsets from each origin. Past a closed edge, the edge stands in."""
    numbers = torch.zeros((), dtype=torch.long)
    for axis, (size, wraps) in enumerate(zip(grid, periodic, strict=True)):
        along = origins[:, None, axis] + offsets[:, axis]
        numbers = numbers * size + (along % size if wraps else along.clamp(0, size - 1))
    return numbers


def halo(patch: Sequence[int]) -> list[int]:
    """Return how many cells beyond each side of a patch it first reads. On a line, more are cheap."""
    return [size if len(patch) == 1 else size // 3 for size in patch]


def stencil(dimensions: int, block: int) -> list[tuple[int, ...]]:
    """Return a block's offsets along each axis. Leaning two ways in turn takes 2^d neighbours, not 3^d."""
    return [(-1, 0, 1) if dimensions == 1 else (-1, 0) if block % 2 else (0, 1)] * dimensions


class Patches(nn.Module):
    """The tables of one network on one grid. Cells are numbered through all channels of a sample.

    Attributes:
        grid: Patches along each axis.
        cells: Cells in a patch.
        reads: How many cells a patch reads of each input channel.
        sources: The input cells that each patch reads.
        marks: What a patch knows of its place: a one, whether it lies at each closed edge, and harmonics.
        neighbours: The patches that even and odd blocks read.
        cross: The patches that the head reads: its own, and those that share a side with it.
        places: For each output cell, its place among the values that the head gives all patches.
        bases: For each axis in turn, a cosine and a negative sine for each mode, all flattened. A mode
            that the axis does not resolve is left out.
        modes: How many each axis has.
    """

    sources: Int[Tensor, "patch cell"]
    marks: Float[Tensor, "patch mark"]
    neighbours: Int[Tensor, "2 patch neighbour"]
    cross: Int[Tensor, "patch neighbour"]
    places: Int[Tensor, " cell"]
    bases: Float[Tensor, " value"]

    def __init__(
        self,
        channels: tuple[int, int],
        cells: Sequence[int],
        patch: Sequence[int],
        periodic: Sequence[bool],
        *,
        uniform: Sequence[int],
        harmonics: Sequence[int],
        modes: int,
    ) -> None:
        super().__init__()
        self.grid = tuple(-(-size // side) for size, side in zip(cells, patch, strict=True))
        dimensions, sides = len(cells), torch.tensor(patch)
        origins = torch.cartesian_prod(*map(torch.arange, self.grid)).view(-1, dimensions)
        reach = (range(-extra, side + extra) for side, extra in zip(patch, halo(patch), strict=True))
        window = _table(cells, periodic, origins * sides, _box(reach))
        self.reads = [1 if i in uniform else window.shape[1] for i in range(channels[0])]
        self.cells, self.harmonics = prod(patch), tuple(harmonics)
        sources = [window[:, :count] + i * prod(cells) for i, count in enumerate(self.reads)]

        def around(offsets: Tensor) -> Tensor:
            return _table(self.grid, periodic, origins, offsets)

        near = _box([(-1, 0, 1)] * dimensions)
        self.writes = -(-channels[1] * prod(patch) // 16) * 16
        every, closed = torch.cartesian_prod(*map(torch.arange, cells)).view(-1, dimensions), [False] * dimensions
        zero = torch.zeros(1, dimensions, dtype=torch.long)
        places = _table(self.grid, closed, every // sides, zero) * self.writes + _table(
            patch, closed, every % sides, zero
        )
        bases = [_basis(size, wraps, modes) for size, wraps in zip(self.grid, periodic, strict=True)]
        self.modes = tuple(len(basis) // 2 for basis in bases)
        tables = {
            "sources": torch.cat(sources, 1),
            "marks": self._marks(origins, periodic, harmonics),
            "neighbours": torch.stack([around(_box(stencil(dimensions, block))) for block in range(2)]),
            "cross": around(near[near.count_nonzero(1) <= 1]),
            "places": (places.T + prod(patch) * torch.arange(channels[1])[:, None]).flatten(),
            "bases": torch.cat([basis.flatten() for basis in bases]),
        }
        for name, table in tables.items():
            self.register_buffer(name, table.contiguous(), persistent=False)

    def _marks(self, origins: Tensor, periodic: Sequence[bool], harmonics: Sequence[int]) -> Tensor:
        marks = [torch.ones(len(origins), 1)]
        for along, size, wraps, count in zip(origins.T[..., None], self.grid, periodic, harmonics, strict=True):
            angles = (2 if wraps else 1) * pi * torch.arange(1, count + 1) * (along + 0.5) / size
            marks += [(along == torch.tensor([0, size - 1])) * float(not wraps), angles.cos(), angles.sin()]
        return torch.cat(marks, 1)

    def mark_names(self) -> list[tuple[int, str, int]]:
        """Return the axis, kind and number of each mark."""
        return [(0, "one", 0)] + [
            (axis, kind, number)
            for axis, harmonics in enumerate(self.harmonics)
            for kind, count in (("edge", 2), ("cosine", harmonics), ("sine", harmonics))
            for number in range(count)
        ]

    def basis(self, axis: int) -> Float[Tensor, "mode 2 patch"]:
        sizes = [2 * modes * size for modes, size in zip(self.modes, self.grid, strict=True)]
        return self.bases.narrow(0, sum(sizes[:axis]), sizes[axis]).view(-1, 2, self.grid[axis])


def _basis(size: int, wraps: bool, modes: int) -> Float[Tensor, "2*mode patch"]:
    period = size if wraps else size * (1 + PADDING)
    wavenumbers = torch.arange(min(modes, int(period // 2) + 1), dtype=torch.float64)
    angles = 2 * pi * wavenumbers[:, None] * torch.arange(size) / period
    return (torch.stack([angles.cos(), -angles.sin()], 1).flatten(0, 1) * (2 / period) ** 0.5).float()
