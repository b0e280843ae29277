"""The Kuramoto-Sivashinsky equation."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import numpy as np

from litepde.problems.family import Run
from litepde.problems.grid import Grid
from litepde.problems.parameters import Parameter, Values
from litepde.problems.solvers.exponential import STEPPING, PeriodicFamily, State
from litepde.problems.solvers.fourier import Fourier, Spectrum


class KuramotoSivashinsky(PeriodicFamily):
    """Chaotic cells about 9 long that split and merge, as on a flame front.

    On a line, ∂u/∂t + u ∂u/∂x = -Δu - viscosity Δ²u. In 2D and 3D the second term is |∇u|² / 2 less its
    mean: u is then the height of the front, and on a line it is the slope. Nearby runs part by a factor
    of e in about 10 time units.
    """

    name = "kuramoto-sivashinsky"
    scalars = ("u",)
    grids = ((128,), (64, 64), (32, 32, 32))
    frames = 51
    time_step = 0.5
    span = 50
    parameters: ClassVar = {
        "viscosity": Parameter(1, "Strength of the fourth-order damping", above=True, stored=True),
        "length": Parameter(64, "Side of the periodic box", least=1, shared=True, by_dimension={2: 32, 3: 16}),
        "warmup": replace(STEPPING["warmup"], default=50),
        "courant": STEPPING["courant"],
    }

    def domain(self, shape: tuple[int, ...], values: Values) -> Grid:
        return Grid.cube(shape, 0, values["length"])

    def coarsest_spacing(self, values: Values) -> float:
        return 0.5 * values["viscosity"] ** 0.5

    def start(self, basis: Fourier, run: Run) -> Spectrum:
        random, grid = run.random(), basis.grid
        # Sixteen waves from the band that grows, the same on any grid.
        most = max(1, int(grid.lengths[0] / (2 * np.pi * max(run.values["viscosity"], 1) ** 0.5)))
        counts = random.integers(-most, most + 1, (grid.dimensions, 16))
        turns = sum(x[..., None] * count for x, count in zip(grid.points, counts, strict=True))
        waves = random.normal(0, 0.3, 16) * np.cos(2 * np.pi * (turns / grid.lengths[0] + random.random(16)))
        return basis.project(waves.sum(axis=-1)[None]) * (basis.squared > 0)

    def rates(self, basis: Fourier, values: Values) -> np.ndarray:
        return basis.squared - values["viscosity"] * basis.squared**2

    def nonlinear(self, basis: Fourier, values: Values) -> Callable[[State], State]:
        if basis.grid.dimensions == 1:
            factor = -basis.gradient / 2
            return lambda state: factor * basis.forward(np.square(basis.inverse(state)))
        factor = basis.factors(-0.5 * (basis.squared > 0))

        def steepening(state: State) -> State:
            squares = np.square(basis.inverse(basis.gradient * state))
            return factor * basis.forward(squares.sum(axis=1, keepdims=True))

        return steepening

    def pace(self, state: State, basis: Fourier, values: Values) -> np.ndarray:
        # Time scales as the viscosity.
        return 8 / values["viscosity"]
