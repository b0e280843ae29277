"""How the loops are compiled, and kept on disk."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import torch
from numba import types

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
    # Numba checks only the loop's own file before reusing its compiled form, so the name vouches for the rest.
    loop.__qualname__ = f"{loop.__name__}_{fingerprint(Path(__file__).parent)}"
    signature = types.void(types.voidptr)
    try:
        return numba.cfunc(signature, cache=True, **_OPTIONS)(loop)
    except (RuntimeError, OSError):  # No folder can be written to, or the disk is full.
        return numba.cfunc(signature, **_OPTIONS)(loop)


def fingerprint(folder: Path) -> str:
    """Return a text that changes with any source below a folder, and with the width of the registers."""
    sources = b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return f"{zlib.crc32(sources, HAS_WIDE_REGISTERS):x}"
