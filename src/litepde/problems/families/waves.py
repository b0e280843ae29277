"""Waves in a varying medium. After PDEgym's Wave-Gauss and The Well's acoustic_scattering_discontinuous."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import ClassVar

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from litepde.problems.family import Family, Frame, Run
from litepde.problems.grid import OPEN, Grid
from litepde.problems.parameters import Parameter, Values

BULK_MODULUS = 4


def _from_rest(
    pressure: np.ndarray, grid: Grid, density: np.ndarray, speed: np.ndarray, time_step: float
) -> Iterator[Frame]:
    from litepde.problems.solvers import acoustics

    start = np.stack([pressure, *np.zeros((2, *grid.shape))])
    return (state[None] for state in acoustics.evolve(start, grid, density=density, speed=speed, time_step=time_step))


class GaussianWaves(Family):
    """Gaussian pulses that spread through a smoothly varying medium and leave by its open sides.

    ∂²u/∂t² = c² Δu, from rest. ∂u/∂t is not stored, so a single later frame is not a complete state.
    """

    name = "wave-gauss"
    scalars = ("displacement",)
    static = ("wave_speed",)
    frames = 15
    time_step = 0.025
    parameters: ClassVar = {"pulses": Parameter("2:6", "Gaussians at the start", least=1, most=8, whole=True)}

    def domain(self, shape: tuple[int, ...], values: Values) -> Grid:
        return Grid.cube(shape, 0, 1, OPEN)

    def static_fields(self, grid: Grid, run: Run) -> Float[np.ndarray, "1 x y"]:
        random = run.random("medium")
        speed = np.full(grid.shape, random.uniform(1500, 2500))
        for corner in product((0.25, 0.75), repeat=2):
            centre = corner + random.uniform(-0.3125, 0.3125, 2)
            speed += random.uniform(1000, 2500) * grid.bump(centre, random.uniform(1 / 12, 1 / 6))
        # The published speeds are in metres per second, in what appears to be a box of 1280 m.
        return speed[None] / 1280

    def solve(self, grid: Grid, runs: Sequence[Run], time_step: float) -> Iterator[Frame]:
        (run,) = runs
        random, pulses = run.random(), []
        while len(pulses) < run.values["pulses"]:
            centre, width = random.uniform(1 / 6, 5 / 6, 2), random.uniform(0.039, 0.156)
            crowded = any(np.hypot(*(centre - other)) < 2 * spread for other, spread in pulses)
            # Wide pulses can leave no room for another, so now and then the search starts again.
            pulses = pulses * (random.random() > 0.01) if crowded else [*pulses, (centre, width)]
        # With unit density, the pressure of a sound wave obeys exactly this equation.
        displacement = np.sum([grid.bump(*pulse) for pulse in pulses], axis=0)
        return _from_rest(displacement, grid, np.ones(grid.shape), self.static_fields(grid, run)[0], time_step)

    def observe(self, state: Frame, runs: Sequence[Run]) -> Frame:
        return state[:, :1]


class AcousticScattering(Family):
    """Rings of sound that scatter from a jump in density, with walls at low x and y and open sides opposite.

    ∂p/∂t = -4 ∇·v and ∂v/∂t = -∇p / density, in the box [-1, 1].
    """

    name = "acoustic-scattering"
    scalars = ("pressure",)
    vectors = ("velocity",)
    static = ("density", "speed_of_sound")
    frames = 41
    parameters: ClassVar = {"rings": Parameter("1:3", "Rings at the start", least=1, most=100, whole=True)}

    def domain(self, shape: tuple[int, ...], values: Values) -> Grid:
        return Grid.cube(shape, -1, 1, ("wall", "open"))

    def static_fields(self, grid: Grid, run: Run) -> Float[np.ndarray, "2 x y"]:
        random = run.random("medium")
        axis, position = random.integers(2), random.uniform(-0.8, 0.8)
        sides = []
        for span in ((-1, position), (position, 1)):
            box = np.array([span if each == axis else (-1, 1) for each in range(2)])
            sides.append(_material(grid, box, random))
        density = np.where(grid.points[axis] < position, *sides)
        return np.stack([density, np.sqrt(BULK_MODULUS / density)])

    def solve(self, grid: Grid, runs: Sequence[Run], time_step: float) -> Iterator[Frame]:
        (run,) = runs
        samples = grid.sampling()
        random, (x, y), pressure = run.random(), samples.points, np.zeros(samples.shape)
        for _ in range(run.values["rings"]):
            centre, width = random.uniform(-0.95, 0.95, 2), random.uniform(0.05, 0.15)
            offset = (np.hypot(x - centre[0], y - centre[1]) - random.uniform(width + 0.01, 0.3)) / width
            pressure += (np.abs(offset) <= 1) * (random.uniform(0.5, 2) + np.cos(np.pi * offset))
        density, speed = self.static_fields(grid, run)
        return _from_rest(grid.average(pressure), grid, density, speed, time_step)


def _material(grid: Grid, box: Float[np.ndarray, "axis end"], random: np.random.Generator) -> np.ndarray:
    """Draw the density on one side of the interface: constant, bilinear, one bump, or smooth noise."""
    law, (x, y) = random.integers(4), grid.points
    if law == 0:
        return np.full(grid.shape, random.uniform(1, 7))
    if law == 1:
        across, up = ((points - low) / (high - low) for points, (low, high) in zip((x, y), box, strict=True))
        bottom, top = (left + (right - left) * across for left, right in random.uniform(1, 7, (2, 2)))
        return bottom + (top - bottom) * up
    if law == 2:
        base, peak = random.uniform(1, 7, 2)
        return base + (peak - base) * grid.bump(random.uniform(*box.T), np.sqrt(random.uniform(0.1, 5) / 2))
    # The noise is drawn on the published 256² grid, so that it is the same at any resolution.
    noise = ndimage.gaussian_filter(random.standard_normal((256, 256)), random.uniform(5, 10))
    cells = np.broadcast_arrays(128 * (x + 1) - 0.5, 128 * (y + 1) - 0.5)
    return random.uniform(1, 7) + ndimage.map_coordinates(noise, cells, order=1, mode="nearest")
