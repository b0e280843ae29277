"""What the compiled finite-volume solvers share: compiler settings, slope limiting and ghost cells."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from jaxtyping import Int

from litepde.caching import kept_on_disk
from litepde.problems.grid import Grid

PERIODIC, OPEN, WALL = range(3)
GHOSTS = 3
"""Cells added at each end of a line."""

# Without Python's check for division by zero, loops vectorise. NaN keeps its meaning.
_SETTINGS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}
compiled = partial(kept_on_disk, partial(numba.njit, nogil=True, **_SETTINGS), sources=Path(__file__).parent)
inlined: Callable[[Any], Any] = numba.njit(forceinline=True, **_SETTINGS)


def boundary_codes(grid: Grid) -> Int[np.ndarray, "axis side"]:
    codes = {"periodic": PERIODIC, "open": OPEN, "wall": WALL}
    return np.array([[codes[side] for side in sides] for sides in grid.boundaries])


@inlined
def smaller(a: float, b: float) -> float:
    return a if a < b else b


@inlined
def larger(a: float, b: float) -> float:
    return a if a > b else b


@inlined
def limit(slope: float, behind: float, ahead: float) -> float:
    """Clip a slope so that it makes no new extreme. Given the central slope, this is the MC limiter."""
    most = 2 * smaller(abs(behind), abs(ahead)) if behind * ahead > 0 else 0.0
    return larger(-most, smaller(slope, most))


@compiled
def fill_ghosts(line: np.ndarray, sides: np.ndarray, normal: int) -> None:
    """Fill the ends of a (variable, cell) line. A wall mirrors it, and reverses the variable `normal`."""
    first, last = GHOSTS, line.shape[1] - GHOSTS - 1
    for variable in range(line.shape[0]):
        row, sign = line[variable], -1.0 if variable == normal else 1.0
        for depth in range(GHOSTS):
            for side, edge, opposite, outward in ((0, first, last, -1), (1, last, first, 1)):
                if sides[side] == PERIODIC:
                    value = row[opposite + outward * depth]
                elif sides[side] == WALL:
                    value = sign * row[edge - outward * depth]
                else:
                    value = row[edge]
                row[edge + outward * (depth + 1)] = value


@compiled
def load_line(state: np.ndarray, fields: tuple[int, ...], axis: int, index: int, line: np.ndarray) -> None:
    """Copy some fields of one row or column of a (field, x, y) state into a line, between its ghosts."""
    for row, field in enumerate(fields):
        if axis:
            for i in range(state.shape[2]):
                line[row, i + GHOSTS] = state[field, index, i]
        else:
            for i in range(state.shape[1]):
                line[row, i + GHOSTS] = state[field, i, index]


@compiled
def store_line(state: np.ndarray, fields: tuple[int, ...], axis: int, index: int, line: np.ndarray) -> None:
    """Do the reverse of `load_line`."""
    for row, field in enumerate(fields):
        if axis:
            for i in range(state.shape[2]):
                state[field, index, i] = line[row, i + GHOSTS]
        else:
            for i in range(state.shape[1]):
                state[field, i, index] = line[row, i + GHOSTS]
