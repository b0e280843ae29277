"""Finite volumes for the compressible Euler equations on a Cartesian grid.

Each step sweeps the rows and the columns, in alternating order, with the second-order MUSCL-Hancock
method and the HLLC flux. Where that would leave a cell without positive density and pressure, its faces
take the first-order Rusanov flux instead; if even that fails, the step is retaken at half the length.
Nothing is ever clipped, so mass, momentum and energy are conserved to round-off.
"""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from litepde.problems.family import MOST_STEPS
from litepde.problems.grid import Grid
from litepde.problems.solvers.gas import Four, add, hllc_flux, rusanov_flux, sound_speed, to_gas
from litepde.problems.solvers.stencils import (
    GHOSTS,
    PERIODIC,
    boundary_codes,
    compiled,
    fill_ghosts,
    inlined,
    larger,
    limit,
    load_line,
    store_line,
)

State = Float[np.ndarray, "4 x y"]
"""Density, x momentum, y momentum and total energy, each per unit volume."""


def evolve(start: State, grid: Grid, *, gamma: float, time_step: float, courant: float = 0.9) -> Iterator[State]:
    """Yield the state at intervals of `time_step`, starting with `start`. A run that fails yields NaN."""
    state, steps = np.array(start, np.float64, order="C"), 0
    spacing, sides = np.array(grid.spacing), boundary_codes(grid)
    while True:
        yield state.copy()
        steps = _advance(state, spacing, sides, float(gamma), float(time_step), float(courant), steps)


@compiled
def _advance(
    state: State,
    spacing: np.ndarray,
    sides: np.ndarray,
    gamma: float,
    left: float,
    courant: float,
    steps: int,
) -> int:
    """Advance by the time `left`, and return the running count of steps."""
    halfway, result, caution = np.empty_like(state), np.empty_like(state), 1.0
    while left > 0:
        needed = np.ceil(left * _crossing_rate(state, spacing, gamma) / (courant * caution))
        if not needed < MOST_STEPS:
            state.fill(np.nan)
            break
        step, first, second = left / needed, steps % 2, 1 - steps % 2
        positive = _sweep(state, halfway, first, step / spacing[first], sides[first], gamma)
        if positive and _sweep(halfway, result, second, step / spacing[second], sides[second], gamma):
            _copy(result.ravel(), state.ravel())
            left, steps, caution = left - step, steps + 1, 1.0
        else:
            caution /= 2
    return steps


@inlined
def _get(rows: np.ndarray, i: int) -> Four:
    return rows[0, i], rows[1, i], rows[2, i], rows[3, i]


@inlined
def _put(rows: np.ndarray, i: int, values: Four) -> None:
    rows[0, i], rows[1, i], rows[2, i], rows[3, i] = values


@compiled
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    # Slice assignment compiles and runs several times slower than this loop.
    for i in range(source.size):
        target[i] = source[i]


@compiled
def _crossing_rate(state: State, spacing: np.ndarray, gamma: float) -> float:
    """Return the most cells that a signal crosses per unit time."""
    cells, rates, fastest = state.reshape(4, -1), np.empty(state[0].size), 0.0
    per_x, per_y = 1 / spacing[0], 1 / spacing[1]
    for i in range(rates.size):
        gas = to_gas(_get(cells, i), gamma)
        sound = sound_speed(gas, gamma)
        rates[i] = larger((abs(gas[1]) + sound) * per_x, (abs(gas[2]) + sound) * per_y)
    for rate in rates:
        fastest = larger(fastest, rate)
    return fastest


@compiled
def _sweep(source: State, target: State, axis: int, ratio: float, sides: np.ndarray, gamma: float) -> bool:
    """Take one step along one axis, with `ratio` = time step / cell width. Return whether it succeeded."""
    size, lines = source.shape[1 + axis], source.shape[2 - axis]
    padded = size + 2 * GHOSTS
    old, new = np.empty((4, padded)), np.empty((4, padded))
    gas, rough, slopes = np.empty((4, padded)), np.zeros((4, padded)), np.zeros((4, padded))
    low, high, flux = np.empty((4, padded)), np.empty((4, padded)), np.empty((4, padded))
    order = (0, 1 + axis, 2 - axis, 3)
    for line in range(lines):
        load_line(source, order, axis, line, old)
        fill_ghosts(old, sides, 1)
        for i in range(padded):
            _put(gas, i, to_gas(_get(old, i), gamma))
        for row in range(4):
            _find_slopes(gas[row], rough[row], slopes[row])
        _predict(gas, slopes, low, high, ratio, gamma)
        # Face i lies between cells i and i + 1.
        for i in range(padded - 1):
            _put(flux, i, hllc_flux(_get(high, i), _get(low, i + 1), gamma))
        if _update(old, flux, new, ratio) and not _repair(old, gas, flux, new, ratio, sides, gamma):
            return False
        store_line(target, order, axis, line, new)
    return True


@compiled
def _find_slopes(values: np.ndarray, rough: np.ndarray, slopes: np.ndarray) -> None:
    """Colella's limited fourth-order slopes, which smear smooth features less than central ones do."""
    for i in range(values.size - 2):
        behind, ahead = values[i + 1] - values[i], values[i + 2] - values[i + 1]
        rough[i + 1] = limit(0.5 * (behind + ahead), behind, ahead)
    for i in range(values.size - 4):
        behind, ahead = values[i + 2] - values[i + 1], values[i + 3] - values[i + 2]
        slopes[i + 2] = limit((behind + ahead - 0.25 * (rough[i + 1] + rough[i + 3])) * (2 / 3), behind, ahead)


@compiled
def _predict(
    gas: np.ndarray, slopes: np.ndarray, low: np.ndarray, high: np.ndarray, ratio: float, gamma: float
) -> None:
    """Find the gas at each cell's two faces half a step on, falling back on the cell's mean."""
    positive = np.empty(gas.shape[1], np.bool_)
    for i in range(gas.shape[1]):
        centre, slope = _get(gas, i), _get(slopes, i)
        density, u, _, pressure = centre
        drift = (
            u * slope[0] + density * slope[1],
            u * slope[1] + slope[3] / density,
            u * slope[2],
            u * slope[3] + gamma * pressure * slope[1],
        )
        _put(high, i, add(centre, -0.5 * ratio, drift))
    # The work is split into loops with few outputs, since only those are vectorised.
    for i in range(gas.shape[1]):
        positive[i] = (high[0, i] > 0.5 * abs(slopes[0, i])) & (high[3, i] > 0.5 * abs(slopes[3, i]))
    for row in range(4):
        for i in range(gas.shape[1]):
            now, later, half = gas[row, i], high[row, i], 0.5 * slopes[row, i]
            low[row, i] = later - half if positive[i] else now
            high[row, i] = later + half if positive[i] else now


@inlined
def _is_physical(conserved: Four) -> bool:
    density, along, across, energy = conserved
    # The margin keeps the pressure positive however it is rounded later.
    return (density > 0) & (2 * density * energy > (along * along + across * across) * (1 + 1e-12))


@compiled
def _update(old: np.ndarray, flux: np.ndarray, new: np.ndarray, ratio: float) -> int:
    """Apply the fluxes, and return the number of cells that they leave unphysical."""
    size, failures = old.shape[1] - 2 * GHOSTS, 0
    for row in range(4):
        for i in range(size):
            new[row, i + GHOSTS] = old[row, i + GHOSTS] + ratio * (flux[row, i + GHOSTS - 1] - flux[row, i + GHOSTS])
    for i in range(size):
        failures += not _is_physical(_get(new, i + GHOSTS))
    return failures


@compiled
def _repair(
    old: np.ndarray,
    gas: np.ndarray,
    flux: np.ndarray,
    new: np.ndarray,
    ratio: float,
    sides: np.ndarray,
    gamma: float,
) -> bool:
    """Lower the order round unphysical cells until there are none. Return whether that was possible."""
    first, last = GHOSTS - 1, old.shape[1] - GHOSTS - 1
    lowered, count = np.zeros(old.shape[1], np.bool_), 0
    while True:
        for i in range(first + 1, last + 1):
            if not _is_physical(_get(new, i)):
                lowered[i - 1] = lowered[i] = True
        if sides[0] == PERIODIC:
            lowered[first] = lowered[last] = lowered[first] or lowered[last]
        before, count = count, 0
        for i in range(first, last + 1):
            if lowered[i]:
                _put(flux, i, rusanov_flux(_get(gas, i), _get(gas, i + 1), gamma))
                count += 1
        if count == before:
            return False
        if not _update(old, flux, new, ratio):
            return True
