"""Handing tensors to the loops, and the rows of them that belong to one thread."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from litepde.models.cpu.compiling import Loop, compiled, inlined
from litepde.models.cpu.fourier.matrix import Matrix, dense, part, row_of
from litepde.models.cpu.lanes import Address, at
from litepde.models.cpu.threads import integers, run, share, thread_count, thread_number, wait_for_all

# Below this many multiply-adds, another thread costs more than it saves.
_WORK_PER_THREAD = 2**17


def threads_for(multiply_adds: int) -> int:
    """Return how many threads this much work can use."""
    return max(1, min(torch.get_num_threads(), multiply_adds // _WORK_PER_THREAD))


def launch(loop: Loop, threads: int, tensors: Sequence[Tensor | None], numbers: Sequence[int] = ()) -> None:
    """Call `loop` on each thread, with a handle for `argument` and `number`.

    Args:
        loop: A function that Numba can compile.
        threads: The most threads to use.
        tensors: Contiguous float32 tensors on the CPU.
        numbers: Up to three integers.
    """
    table = [*numbers, 0, 0, 0][:3]
    for tensor in tensors:
        table += (0, 0, 0) if tensor is None else (tensor.data_ptr(), tensor.numel(), tensor.shape[-1])
    run(loop, threads, table)


@inlined
def number(call: Any, index: int) -> int:
    """Return one of `launch`'s integers."""
    return integers(call, 3)[index]


@inlined
def argument(call: Any, index: int) -> Matrix:
    """Return one of `launch`'s tensors, with all axes but the last as rows."""
    entry = integers(call, (index + 2, 3))
    address, count, columns = entry[index + 1, 0], entry[index + 1, 1], entry[index + 1, 2]
    return dense(at(address), count // max(1, columns), columns)


@inlined
def own_row(matrix: Matrix) -> Address:
    """Return the address of this thread's row."""
    return matrix.address + thread_number() * matrix.row_step


@compiled
def clear_sums(sums: Matrix) -> None:
    """Zero this thread's row of a matrix that has one for each thread."""
    own = row_of(sums, thread_number())
    for column in range(sums.columns):
        own[column] = 0


@compiled
def combine_sums(sums: Matrix) -> None:
    """Add all threads' rows to the first, in a fixed order, so that results repeat. Every thread must call this."""
    wait_for_all()
    first, last = share(sums.columns)
    columns = part(sums, 0, sums.rows, first, last - first)
    for thread in range(1, thread_count()):
        total, terms = row_of(columns, 0), row_of(columns, thread)
        for column in range(columns.columns):
            total[column] += terms[column]
