"""Finite volumes for sound in a varying medium: ∂p/∂t = -K ∇·v and ∂v/∂t = -∇p / ρ.

This is LeVeque's second-order wave-propagation method with the MC limiter, applied to the rows and the
columns in alternating order. Jumps split by impedance, so an interface reflects and transmits exactly.
"""

from collections.abc import Iterator
from math import ceil

import numpy as np
from jaxtyping import Float

from litepde.problems.family import MOST_STEPS
from litepde.problems.grid import Grid
from litepde.problems.solvers.stencils import (
    GHOSTS,
    boundary_codes,
    compiled,
    fill_ghosts,
    limit,
    load_line,
    store_line,
)

State = Float[np.ndarray, "3 x y"]
"""Pressure, x velocity and y velocity."""
Field = Float[np.ndarray, "x y"]

COURANT = 0.95


def evolve(start: State, grid: Grid, *, density: Field, speed: Field, time_step: float) -> Iterator[State]:
    """Yield the state at intervals of `time_step`, starting with `start`."""
    state, sides = np.stack([*start, density * speed, speed]).astype(np.float64), boundary_codes(grid)
    steps, first = ceil(min(time_step * speed.max() / (COURANT * min(grid.spacing)), MOST_STEPS)), 0
    while True:
        yield state[:3].copy()
        if steps == MOST_STEPS:
            state.fill(np.nan)
            continue
        for _ in range(steps):
            for axis in (first, 1 - first):
                _sweep(state, axis, time_step / steps / grid.spacing[axis], sides[axis])
            first = 1 - first


@compiled
def _sweep(state: np.ndarray, axis: int, ratio: float, sides: np.ndarray) -> None:
    """Take one step along one axis. The state's last two fields are the impedance and the speed of sound."""
    size, lines = state.shape[1 + axis], state.shape[2 - axis]
    padded = size + 2 * GHOSTS
    cells, order = np.empty((4, padded)), (0, 1 + axis, 3, 4)
    pressure, velocity, impedance, speed = cells[0], cells[1], cells[2], cells[3]
    # Face i lies between cells i and i + 1. Its waves are measured by the velocity jump that they carry.
    leftward, rightward = np.empty(padded), np.empty(padded)
    pressure_flux, velocity_flux = np.empty(padded), np.empty(padded)
    for line in range(lines):
        load_line(state, order, axis, line, cells)
        fill_ghosts(cells, sides, 1)
        for i in range(padded - 1):
            rise, gain = pressure[i + 1] - pressure[i], velocity[i + 1] - velocity[i]
            share = 1 / (impedance[i] + impedance[i + 1])
            leftward[i] = (impedance[i + 1] * gain - rise) * share
            rightward[i] = (impedance[i] * gain + rise) * share
        for i in range(1, padded - 2):
            left = limit(0.5 * (leftward[i] + leftward[i + 1]), leftward[i], leftward[i + 1])
            right = limit(0.5 * (rightward[i] + rightward[i - 1]), rightward[i], rightward[i - 1])
            left *= 0.5 * speed[i] * (1 - ratio * speed[i])
            right *= 0.5 * speed[i + 1] * (1 - ratio * speed[i + 1])
            pressure_flux[i] = impedance[i + 1] * right - impedance[i] * left
            velocity_flux[i] = left + right
        for i in range(GHOSTS, size + GHOSTS):
            from_left, from_right = speed[i] * rightward[i - 1], speed[i] * leftward[i]
            corrections = pressure_flux[i] - pressure_flux[i - 1], velocity_flux[i] - velocity_flux[i - 1]
            pressure[i] -= ratio * (impedance[i] * (from_left + from_right) + corrections[0])
            velocity[i] -= ratio * (from_left - from_right + corrections[1])
        store_line(state, order, axis, line, cells)
