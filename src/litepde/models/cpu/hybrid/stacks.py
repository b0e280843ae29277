"""Products of stacks of small matrices. Torch's library does not use the wide registers of every processor."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from litepde.models.cpu.hybrid.product import multiply
from litepde.models.cpu.lanes import LANES, at
from litepde.models.cpu.threads import integers, run, share

ROWS = 32
PRODUCTS_PER_THREAD = 2**20


def _loop(call: Any) -> None:
    count, rows, depth, columns, target, right, left, layer, row, column = integers(call, 10)
    strips = -(-rows // ROWS)
    low, high = share(count * strips)
    for strip in range(low, high):
        matrix, first = strip // strips, strip % strips * ROWS
        multiply(
            (at(target) + (matrix * rows + first) * columns, columns),
            (at(left) + (matrix * layer + first * row), row, column),
            (at(right) + matrix * depth * columns, columns),
            (min(ROWS, rows - first), depth, columns),
            0,
        )


def product(left: Float[Tensor, "stack row depth"], right: Float[Tensor, "stack depth column"]) -> Tensor:
    """Return `left @ right`, outside autograd."""
    (count, rows, depth), columns = left.shape, right.shape[2]
    right = (pad(right, (0, -columns % LANES)) if columns % LANES else right).contiguous()
    target = left.new_empty(count, rows, right.shape[2])
    threads = max(1, min(torch.get_num_threads(), target.numel() * depth // PRODUCTS_PER_THREAD))
    addresses = target.data_ptr(), right.data_ptr(), left.data_ptr()
    run(_loop, threads, [count, rows, depth, right.shape[2], *addresses, *left.stride()])
    return target[..., :columns] if columns % LANES else target
