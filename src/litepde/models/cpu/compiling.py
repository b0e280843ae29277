"""How the loops are compiled, and kept on disk."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import torch
from numba import types

from litepde.caching import kept_on_disk

HAS_WIDE_REGISTERS = torch.backends.cpu.get_cpu_capability() == "AVX512"
"""The one fact about the machine that the loops' constants may depend on."""

# Fused multiply-adds are the only liberty taken, so NaN and infinity pass through as they do in torch.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}
# Only compiled code calls the parts of a loop, so wrappers for Python would be compiled for nothing.
_PART: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
compiled: Any = numba.njit(**_PART)
inlined: Any = numba.njit(forceinline=True, **_PART)
# For a large part with one caller, which would otherwise be compiled once alone and once more within that.
spliced: Any = numba.njit(inline="always", **_PART)

Loop = Callable[[Any], None]
"""A function that Numba can compile, and that takes a pointer to its arguments."""


@cache
def machine_code(loop: Loop) -> Any:
    """Return a loop as a C function, from disk if it was compiled before."""
    compiler = partial(numba.cfunc, types.void(types.voidptr), **_OPTIONS)
    return kept_on_disk(compiler, loop, Path(__file__).parent, variant=HAS_WIDE_REGISTERS)
