"""Keeping Numba's machine code on disk without ever running a stale copy."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any


def fingerprint(folder: Path, variant: int = 0) -> str:
    """Return a text that changes with any source below a folder, and with `variant`."""
    sources = b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return f"{zlib.crc32(sources, variant):x}"


def kept_on_disk(compiler: Callable[..., Any], function: Any, sources: Path, variant: int = 0) -> Any:
    """Return `compiler(cache=True)(function)`, compiled anew after any change below `sources`."""
    # Numba checks only the function's own file before reusing its compiled form, so the name vouches for the rest.
    function.__qualname__ = f"{function.__name__}_{fingerprint(sources, variant)}"
    try:
        return compiler(cache=True)(function)
    except (RuntimeError, OSError):  # No folder can be written to, or the disk is full.
        return compiler()(function)
