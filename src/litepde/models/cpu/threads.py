"""Run compiled loops on torch's own OpenMP threads. Numba's would compete with those for the cores."""

import ctypes
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from llvmlite import binding
from numba import types
from numba.np.numpy_support import carray

from litepde.models.cpu.compiling import Loop, inlined, machine_code

_runtime = ctypes.CDLL(torch._C.__file__)
_runtime.GOMP_parallel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
_runtime.GOMP_parallel.restype = None
for _name in ("omp_get_thread_num", "omp_get_num_threads", "GOMP_barrier"):
    binding.add_symbol(f"litepde_{_name}", ctypes.cast(_runtime[_name], ctypes.c_void_p).value)
thread_number: Any = types.ExternalFunction("litepde_omp_get_thread_num", types.intc())
thread_count: Any = types.ExternalFunction("litepde_omp_get_num_threads", types.intc())
wait_for_all: Any = types.ExternalFunction("litepde_GOMP_barrier", types.void())


def run(loop: Loop, threads: int, arguments: Sequence[int]) -> None:
    """Call `loop` on each thread, with a pointer to `arguments`. OpenMP may grant fewer threads than asked for."""
    function, memory = machine_code(loop), array("q", arguments)
    _runtime.GOMP_parallel(function.address, memory.buffer_info()[0], threads, 0)


@inlined
def integers(call: Any, shape: Any) -> Any:
    """Return the first of `run`'s arguments as an array."""
    return carray(call, shape, np.int64)


@inlined
def portion(count: int, index: int, parts: int) -> tuple[int, int]:
    """Return the start and the end of one of the even parts of `count` items."""
    return count * index // parts, count * (index + 1) // parts


@inlined
def share(count: int) -> tuple[int, int]:
    """Return the start and the end of this thread's part of `count` items."""
    return portion(count, thread_number(), thread_count())
