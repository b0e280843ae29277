"""Finite volumes for steady Euler flow round a body, on a mesh that follows its surface.

Fluxes are second order (van Albada's slopes and HLLC). The steady state is found by Yoon and Jameson's
implicit LU-SGS iteration, which needs no matrix. The first mesh index runs clockwise round the body and
wraps; the second runs from the wall to the far field.
"""

import numpy as np
from jaxtyping import Complex, Float

from litepde.problems.solvers.gas import Four, add, exact_flux, hllc_flux, sound_speed, to_conserved, to_gas
from litepde.problems.solvers.stencils import compiled, inlined

Flow = Float[np.ndarray, "around outward 4"]
"""Density, x velocity, y velocity and pressure."""

MOST_ROUNDS = 200
"""Convergence is judged after each round of a hundred iterations."""
TOLERANCE = 1e-4
"""Root mean square change of the density over a round."""
DAMPING = 0.55
"""Weight of a cell's own change in the implicit system. Below 1/2 the iteration can diverge."""


def settle(start: Flow, nodes: Complex[np.ndarray, "around outward+1"], far: Four, gamma: float) -> Flow:
    """Iterate until the density stops changing. A flow that never settles is returned as NaN.

    Args:
        start: A first guess.
        nodes: Corners of the cells, as x + iy.
        far: The free stream.
        gamma: Ratio of specific heats.
    """
    # Normals point towards rising index. Face (i, j) is on the low side of cell (i, j).
    normals = -1j * np.diff(nodes, axis=1), 1j * (np.roll(nodes, -1, axis=0) - nodes)
    around, outward = (np.stack([n.real / abs(n), n.imag / abs(n), abs(n)], axis=-1) for n in normals)
    flow, residual = start.copy(), np.empty_like(start)
    for rounds in range(MOST_ROUNDS):
        before = flow[..., 0].copy()
        for _ in range(100):
            _find_residual(flow, around, outward, far, gamma, residual)
            _relax(flow, around, outward, gamma, residual)
        change = np.sqrt(np.mean((flow[..., 0] - before) ** 2))
        # Now and then a weak shock creeps to and fro within its cell, which should not end a simulation.
        if not change > TOLERANCE * max(1, rounds / 20):
            return flow
    return np.full_like(flow, np.nan)


@inlined
def _get(cells: np.ndarray, i: int, j: int) -> Four:
    return cells[i, j, 0], cells[i, j, 1], cells[i, j, 2], cells[i, j, 3]


@inlined
def _put(cells: np.ndarray, i: int, j: int, values: Four) -> None:
    cells[i, j, 0], cells[i, j, 1], cells[i, j, 2], cells[i, j, 3] = values


@inlined
def _face(faces: np.ndarray, i: int, j: int) -> tuple[float, float, float]:
    return faces[i, j, 0], faces[i, j, 1], faces[i, j, 2]


@inlined
def _turn(values: Four, cosine: float, sine: float) -> Four:
    """Express the vector part along and across a direction."""
    return values[0], cosine * values[1] + sine * values[2], cosine * values[2] - sine * values[1], values[3]


@inlined
def _slope(behind: float, ahead: float) -> float:
    # A limiter with a kink would keep the iteration from converging.
    return ((behind**2 + 1e-4) * ahead + (ahead**2 + 1e-4) * behind) / (behind**2 + ahead**2 + 2e-4)


@inlined
def _slopes(before: Four, here: Four, after: Four) -> Four:
    a, b = add(here, -1.0, before), add(after, -1.0, here)
    return _slope(a[0], b[0]), _slope(a[1], b[1]), _slope(a[2], b[2]), _slope(a[3], b[3])


@compiled
def _flux(left: Four, right: Four, face: tuple[float, float, float], gamma: float) -> Four:
    cosine, sine, area = face
    flux = _turn(hllc_flux(_turn(left, cosine, sine), _turn(right, cosine, sine), gamma), cosine, -sine)
    return add((0.0, 0.0, 0.0, 0.0), area, flux)


@compiled
def _find_residual(
    flow: Flow, around: np.ndarray, outward: np.ndarray, far: Four, gamma: float, residual: np.ndarray
) -> None:
    """Find the net outflow from each cell."""
    count, layers = flow.shape[:2]
    slopes = np.empty_like(flow)
    for i in range(count):
        for j in range(layers):
            _put(slopes, i, j, _slopes(_get(flow, i - 1, j), _get(flow, i, j), _get(flow, (i + 1) % count, j)))
        # The wall cell has no inner neighbour, so it borrows the slope of the cell outside it.
        slope = _slopes(_get(flow, i, 0), _get(flow, i, 1), _get(flow, i, 2))
        cosine, sine, _ = wall = _face(outward, i, 0)
        surface = add(_get(flow, i, 0), -0.5, slope)
        density, normal, tangential, pressure = _turn(surface, cosine, sine)
        inner = _flux(_turn((density, -normal, tangential, pressure), cosine, -sine), surface, wall, gamma)
        for j in range(layers):
            left, right = add(_get(flow, i, j), 0.5, slope), far
            if j + 1 < layers:
                beyond = _get(flow, i, j + 2) if j + 2 < layers else far
                slope = _slopes(_get(flow, i, j), _get(flow, i, j + 1), beyond)
                right = add(_get(flow, i, j + 1), -0.5, slope)
            outer = _flux(left, right, _face(outward, i, j + 1), gamma)
            _put(residual, i, j, add(outer, -1.0, inner))
            inner = outer
    for i in range(count):
        for j in range(layers):
            left = add(_get(flow, i - 1, j), 0.5, _get(slopes, i - 1, j))
            flux = _flux(left, add(_get(flow, i, j), -0.5, _get(slopes, i, j)), _face(around, i, j), gamma)
            _put(residual, i - 1, j, add(_get(residual, i - 1, j), 1.0, flux))
            _put(residual, i, j, add(_get(residual, i, j), -1.0, flux))


@inlined
def _signal(gas: Four, sound: float, face: tuple[float, float, float]) -> float:
    return (abs(gas[1] * face[0] + gas[2] * face[1]) + sound) * face[2]


@inlined
def _push(
    old: Four,
    new: Four,
    change: Four,
    sound: float,
    face: tuple[float, float, float],
    sign: float,
    gamma: float,
) -> Four:
    """Return the extra inflow from a cell that has changed. `sign` is 1 if it lies behind the face."""
    cosine, sine, area = face
    extra = add(exact_flux(_turn(new, cosine, sine), gamma), -1.0, exact_flux(_turn(old, cosine, sine), gamma))
    carried = add((0.0, 0.0, 0.0, 0.0), 0.5 * sign * area, _turn(extra, cosine, -sine))
    return add(carried, 0.5 * _signal(old, sound, face), change)


@compiled
def _relax(flow: Flow, around: np.ndarray, outward: np.ndarray, gamma: float, residual: np.ndarray) -> None:
    """Sweep forwards and then backwards. Each cell hands its change to the neighbours still to come."""
    count, layers = flow.shape[:2]
    for sign in (1, -1):
        # Going forwards, a cell's faces ahead have the next index; going backwards, its own.
        ahead = (1 + sign) // 2
        for i in range(count) if sign > 0 else range(count - 1, -1, -1):
            after = (i + 1) % count
            for j in range(layers) if sign > 0 else range(layers - 1, -1, -1):
                old = _get(flow, i, j)
                sound = sound_speed(old, gamma)
                diagonal = _signal(old, sound, _face(around, i, j)) + _signal(old, sound, _face(around, after, j))
                diagonal += _signal(old, sound, _face(outward, i, j))
                diagonal += _signal(old, sound, _face(outward, i, j + 1))
                change = add((0.0, 0.0, 0.0, 0.0), -1 / (DAMPING * diagonal), _get(residual, i, j))
                new = to_gas(add(to_conserved(old, gamma), 1.0, change), gamma)
                if 0 <= i + sign < count:
                    face = _face(around, i + ahead, j)
                    push = _push(old, new, change, sound, face, sign, gamma)
                    _put(residual, i + sign, j, add(_get(residual, i + sign, j), -1.0, push))
                if 0 <= j + sign < layers:
                    push = _push(old, new, change, sound, _face(outward, i, j + ahead), sign, gamma)
                    _put(residual, i, j + sign, add(_get(residual, i, j + sign), -1.0, push))
                if sign < 0:
                    _put(flow, i, j, new)
