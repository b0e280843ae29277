"""The three passes of a 1×1 convolution, as matrix products on grids stored with their channels last."""

from collections.abc import Sequence

import torch
from torch import Tensor

from litepde.models.cpu.convolution.memory import empty_grid


class Pointwise:
    """A 1×1 convolution, whose input is `parts` taken as if their channels were concatenated."""

    def forward(self, parts: Sequence[Tensor], weight: Tensor, bias: Tensor | None, residual: Tensor | None) -> Tensor:
        y = empty_grid(parts[0], weight.shape[0])
        cells = _cells(y).zero_() if bias is None else _cells(y).copy_(bias)
        for part, columns in zip(parts, _columns(weight, parts), strict=True):
            cells.addmm_(_cells(part), columns.T)
        return y if residual is None else y.add_(residual)

    def input_gradients(self, parts: Sequence[Tensor], weight: Tensor, gradient: Tensor) -> list[Tensor]:
        found = [empty_grid(part, part.shape[1]) for part in parts]
        for result, columns in zip(found, _columns(weight, parts), strict=True):
            torch.mm(_cells(gradient), columns, out=_cells(result))
        return found

    def weight_gradient(self, parts: Sequence[Tensor], weight: Tensor, gradient: Tensor) -> Tensor:
        return torch.cat([_cells(gradient).T @ _cells(part) for part in parts], dim=1).view(weight.shape)


def _cells(grid: Tensor) -> Tensor:
    return grid.permute(0, 2, 3, 1).view(-1, grid.shape[1])


def _columns(weight: Tensor, parts: Sequence[Tensor]) -> Sequence[Tensor]:
    return weight.flatten(1).split([part.shape[1] for part in parts], dim=1)
