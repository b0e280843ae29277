"""The acoustic solver against exact solutions."""

import numpy as np
import pytest
from simulated import frame, order

from litepde.problems.grid import OPEN, PERIODIC, WALLS, Grid
from litepde.problems.solvers import acoustics


def solve(start, grid, density, duration):
    *state, density = (np.broadcast_to(field, grid.shape) for field in (*start, density))
    speed = np.sqrt(4 / density)
    return frame(acoustics.evolve(np.stack(state), grid, density=density, speed=speed, time_step=duration))


@pytest.mark.parametrize("sides", [PERIODIC, WALLS])
def test_a_standing_wave_keeps_its_frequency_and_energy(sides):
    def error(cells):
        grid = Grid.cube((cells, 3 * cells // 4), 0, 1, sides)
        x, y = grid.points
        shape = np.cos(4 * np.pi * x) * np.cos(2 * np.pi * y)
        pressure, u, v = solve((shape, 0, 0), grid, 2.0, 0.7)
        energy = np.mean(pressure**2 / 4 + 2 * (u**2 + v**2)) / np.mean(shape**2 / 4)
        return np.abs(pressure - shape * np.cos(np.sqrt(2) * np.sqrt(20) * np.pi * 0.7)).mean(), energy

    (coarse, _), (fine, energy) = error(64), error(128)
    assert fine < 2e-3
    assert order(coarse, fine) > 1.8
    assert energy == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("densities", "reflected", "transmitted"), [((1, 4), 1 / 3, 4 / 3), ((4, 1), -1 / 3, 2 / 3)])
def test_an_interface_splits_a_pulse_by_impedance(axis, densities, reflected, transmitted):
    grid = Grid.cube(((1200, 4), (4, 1200))[axis], -1.5, 1.5, OPEN)
    x = grid.points[axis]
    before, after = np.sqrt(4 / np.array(densities))

    def pulse(position):
        return np.exp(-((position / 0.1) ** 2))

    velocity = pulse(x + 0.4) / (densities[0] * before)
    start = (pulse(x + 0.4), velocity * (axis == 0), velocity * (axis == 1))
    pressure = solve(start, grid, np.where(x < 0, *densities), 0.8 / before)[0]
    exact = np.where(x < 0, reflected * pulse(x + 0.4), transmitted * pulse(x * before / after - 0.4))
    assert np.abs(pressure - exact).max() < 0.012


def test_a_wall_returns_a_pulse_and_an_open_side_does_not():
    grid = Grid.cube((400, 4), -1, 1, ("wall", "open"))
    x = grid.points[0]
    pressure = solve((np.exp(-100 * x**2), 0, 0), grid, 4.0, 1.5)[0]
    assert np.abs(pressure - 0.5 * np.exp(-100 * (x + 0.5) ** 2)).max() < 5e-3
