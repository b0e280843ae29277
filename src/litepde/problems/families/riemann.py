"""Riemann problems: gas that starts in patches of constant state. After PDEgym and The Well."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import ClassVar

import numpy as np
from jaxtyping import Int

from litepde.problems.families.compressible import GAS, CompressibleFamily, Gas
from litepde.problems.family import Frame, Run
from litepde.problems.grid import Grid
from litepde.problems.parameters import Parameter, Values

Range = tuple[float, float]


def _speed(default: float) -> Parameter:
    return Parameter(default, "Bound on each component of the initial velocity", most=100)


class Quadrants(CompressibleFamily):
    """Shocks, contacts and fans from four constant quadrants of gas."""

    name = "ce-rp"
    parameters: ClassVar = {"speed": _speed(1), **GAS}
    densities: ClassVar[Range] = (0.1, 1)
    pressures: ClassVar[Range] = (0.1, 1)

    def patches(self, grid: Grid, run: Run) -> tuple[int, Sequence[Int[np.ndarray, "#x #y"]]]:
        """Return the number of patches per side, and the column and row of the patch at each point."""
        return 2, [(points >= 0.5).astype(int) for points in grid.points]

    def start(self, grid: Grid, run: Run) -> Gas:
        count, (column, row) = self.patches(grid, run)
        random, speeds = run.random(), (-run.values["speed"], run.values["speed"])
        ranges = (self.densities, speeds, speeds, self.pressures)
        return [random.uniform(low, high, (count, count))[column, row] for low, high in ranges]


class CurvedPatches(Quadrants):
    """Shocks and rolled-up shear layers from constant patches of gas with curved borders."""

    name = "ce-crp"
    parameters: ClassVar = {
        "modes": Parameter(3, "Waves per axis that bend the borders", least=1, most=8, whole=True),
        **Quadrants.parameters,
    }
    amplitude: ClassVar[float] = 0.1

    def first_wavenumber(self, modes: int) -> int:
        return 1

    def patches(self, grid: Grid, run: Run) -> tuple[int, Sequence[Int[np.ndarray, "#x #y"]]]:
        random, modes, (x, y) = run.random("borders"), run.values["modes"], grid.points
        wavenumbers, indices = self.first_wavenumber(modes) + np.arange(modes), []
        for warped in (x, y):
            for i, j in product(wavenumbers, repeat=2):
                size, phase = random.uniform(-self.amplitude, self.amplitude), random.random()
                wave = np.exp(2j * np.pi * (i * x + phase)) * np.exp(2j * np.pi * j * y)
                warped = warped + size * wave.imag
            indices.append(np.floor(warped * (modes + 1)).astype(int) % (modes + 1))
        return modes + 1, indices


class UncertainInterfaces(CurvedPatches):
    """Shocks and shear layers from four quadrants of hot gas with rippled borders.

    speed=10 is the recipe as printed. It passes Mach 5, opens near-vacuum, and crosses half the box
    between frames.
    """

    name = "ce-rpui"
    parameters: ClassVar = {
        "modes": Parameter(1, "Waves per axis that ripple the borders", least=1, most=4, whole=True),
        "speed": _speed(1),
        **GAS,
    }
    amplitude = 0.01
    densities = (1, 3)
    pressures = (5, 7)

    def first_wavenumber(self, modes: int) -> int:
        return 1 + 2 * modes**2


class MultiQuadrants(Quadrants):
    """Interacting shocks from uneven rectangles of gas, with open, periodic or solid sides."""

    name = "euler-quadrants"
    scalars = ("energy", "density", "pressure")
    vectors = ("momentum",)
    frames = 41
    time_step = 0.025
    parameters: ClassVar = {
        "boundary": Parameter("open", "All four sides", words=("open", "periodic", "wall"), shared=True),
        "pieces": Parameter(6, "Rectangles along each side", least=1, most=64, whole=True),
        "speed": _speed(1),
        "gamma": replace(GAS["gamma"], default="1.13,1.22,1.3,1.33,1.365,1.4,1.404,1.453,1.597,1.76"),
        "courant": GAS["courant"],
    }
    densities = (0.2, 1.6)
    pressures = (0.2, 1.6)

    def domain(self, shape: tuple[int, ...], values: Values) -> Grid:
        return Grid.cube(shape, 0, 1, (values["boundary"], values["boundary"]))

    def patches(self, grid: Grid, run: Run) -> tuple[int, Sequence[Int[np.ndarray, "#x #y"]]]:
        count = run.values["pieces"]
        edges = run.random("borders").uniform(0.7, 1.3, (2, count)).cumsum(axis=1)
        return count, [np.searchsorted(cuts / cuts[-1], x) for cuts, x in zip(edges, grid.points, strict=True)]

    def observe(self, state: Frame, runs: Sequence[Run]) -> Frame:
        density, pressure, energy, *_ = super().observe(state, runs)[0]
        return np.stack([energy, density, pressure, *state[0, 1:3]])[None]
