"""Compiling a kernel on first use, and running it on as many threads as torch uses."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from numba.core import config

from litepde.models.cpu_convolution.kernels import Job

# Numba's fallback thread pool ends the process if two threads enter it at once.
_pool = threading.Lock()


def available() -> int:
    """Return how many workers can run at once."""
    return min(torch.get_num_threads(), config.NUMBA_NUM_THREADS)  # pyright: ignore[reportAttributeAccessIssue]


def run(kernel: Callable, job: Job) -> None:
    """Have every worker of `job` do its share."""
    function, numbers = _compile(kernel), np.array(job, np.intp)
    workers = job.tile_parts * job.channel_parts
    if workers == 1:  # Without the pool, which a forked data loader could not use.
        function(numbers.ctypes.data, 0)
        return
    with _pool:
        # Numba and torch may share one OpenMP, whose thread count Numba resets when it starts.
        torch_threads, numba_threads = torch.get_num_threads(), numba.get_num_threads()
        if torch.get_num_threads() != torch_threads:
            torch.set_num_threads(torch_threads)
        numba.set_num_threads(workers)
        try:
            _run_in_parallel(function, numbers.ctypes.data, workers)
        finally:
            numba.set_num_threads(numba_threads)


@functools.cache
def _compile(kernel: Callable) -> Any:
    # Called through a pointer, a kernel is not compiled over again as part of the parallel loop.
    signature = numba.void(numba.types.voidptr, numba.intp)
    return numba.cfunc(signature, cache=True, error_model="numpy")(kernel).ctypes


@numba.njit(cache=True, parallel=True)
def _run_in_parallel(function: Any, job: int, workers: int) -> None:
    for worker in numba.prange(workers):
        function(job, numba.intp(worker))
