"""Run compiled loops on torch's own OpenMP threads. Numba's would compete with those for the cores."""

import ctypes
import zlib
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import binding
from numba import types
from numba.np.numpy_support import carray
from torch import Tensor

from litepde.models.cpu.matrix import OPTIONS, Matrix, compiled, dense, inlined, part, pointer, row_of

# Below this many multiply-adds, another thread costs more than it saves.
_WORK_PER_THREAD = 2**17

_runtime = ctypes.CDLL(torch._C.__file__)
_runtime.GOMP_parallel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
_runtime.GOMP_parallel.restype = None
for _name in ("omp_get_thread_num", "omp_get_num_threads", "GOMP_barrier"):
    binding.add_symbol(f"litepde_{_name}", ctypes.cast(_runtime[_name], ctypes.c_void_p).value)
_thread_number: Any = types.ExternalFunction("litepde_omp_get_thread_num", types.intc())
_thread_count: Any = types.ExternalFunction("litepde_omp_get_num_threads", types.intc())
wait_for_all: Any = types.ExternalFunction("litepde_GOMP_barrier", types.void())


def threads_for(multiply_adds: int) -> int:
    """Return how many threads this much work can use."""
    return max(1, min(torch.get_num_threads(), multiply_adds // _WORK_PER_THREAD))


def run(
    loop: Callable[[int], None], threads: int, tensors: Sequence[Tensor | None], numbers: Sequence[int] = ()
) -> None:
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
    memory = array("q", table)
    _runtime.GOMP_parallel(_compile(loop).address, memory.buffer_info()[0], threads, 0)


@inlined
def number(call: int, index: int) -> int:
    """Return one of `run`'s integers."""
    return carray(pointer(call), 3, np.int64)[index]


@inlined
def argument(call: int, index: int) -> Matrix:
    """Return one of `run`'s tensors, with all axes but the last as rows."""
    entry = carray(pointer(call), (index + 2, 3), np.int64)
    address, count, columns = entry[index + 1, 0], entry[index + 1, 1], entry[index + 1, 2]
    return dense(address, count // max(1, columns), columns)


@inlined
def own_row(matrix: Matrix) -> int:
    """Return the address of this thread's row."""
    return matrix.address + _thread_number() * matrix.row_step


@inlined
def share(count: int) -> tuple[int, int]:
    """Return the start and the end of this thread's part of `count` items."""
    return count * _thread_number() // _thread_count(), count * (_thread_number() + 1) // _thread_count()


@compiled
def clear_sums(sums: Matrix) -> None:
    """Zero this thread's row of a matrix that has one for each thread."""
    own = row_of(sums, _thread_number())
    for column in range(sums.columns):
        own[column] = 0


@compiled
def combine_sums(sums: Matrix) -> None:
    """Add all threads' rows to the first, in a fixed order, so that results repeat. Every thread must call this."""
    wait_for_all()
    first, last = share(sums.columns)
    columns = part(sums, 0, sums.rows, first, last - first)
    for thread in range(1, _thread_count()):
        total, terms = row_of(columns, 0), row_of(columns, thread)
        for column in range(columns.columns):
            total[column] += terms[column]


@cache
def _compile(loop: Callable[[int], None]) -> Any:
    # Numba checks only the loop's own file before reusing its compiled form, so the name vouches for the rest.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    loop.__qualname__ = f"{loop.__name__}_{zlib.crc32(sources):x}"
    try:
        return numba.cfunc(types.void(types.int64), cache=True, **OPTIONS)(loop)
    except RuntimeError:  # Neither the installation nor the home folder can be written to.
        return numba.cfunc(types.void(types.int64), **OPTIONS)(loop)
