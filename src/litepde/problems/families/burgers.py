"""The viscous Burgers equation, after Zhou and Farimani's 2D set."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from litepde.problems.family import Run
from litepde.problems.grid import Grid
from litepde.problems.parameters import Parameter, Values
from litepde.problems.solvers.exponential import STEPPING, PeriodicFamily, State
from litepde.problems.solvers.fourier import Fourier, Spectrum


class Burgers(PeriodicFamily):
    """Waves that steepen into thin fronts, merge and fade.

    ∂u/∂t + u c·∇u = viscosity Δu in the periodic box [-1, 1]. The fronts are thinner than the cells of
    the default grids, so the solver works on a finer one.
    """

    name = "burgers"
    scalars = ("u",)
    grids = ((64, 64), (256,), (32, 32, 32))
    frames = 100
    time_step = 0.02
    span = 0.2
    parameters: ClassVar = {
        "viscosity": Parameter(
            "0.0075:0.015", "Sets the width of fronts", above=True, stored=True, by_dimension={3: "0.03:0.06"}
        ),
        **{
            f"c_{axis}": Parameter("0.5:1", f"Speed along {axis} where u = 1", least=-np.inf, stored=True, axes=n)
            for n, axis in enumerate("xyz", start=1)
        },
        **STEPPING,
    }

    def domain(self, shape: tuple[int, ...], values: Values) -> Grid:
        return Grid.cube(shape, -1, 1)

    def coarsest_spacing(self, values: Values) -> float:
        return min(1.4 * values["viscosity"] / max(*map(abs, _speeds(values)), 1e-9), 1 / 8)

    def start(self, basis: Fourier, run: Run) -> Spectrum:
        random, u = run.random(), np.zeros(basis.grid.shape)
        for _ in range(5):
            size, phase = random.uniform(-0.5, 0.5), random.uniform(0, 2 * np.pi)
            u += size * np.sin(phase + np.pi * sum(random.integers(1, 4) * x for x in basis.grid.points))
        return basis.project(u[None])

    def rates(self, basis: Fourier, values: Values) -> np.ndarray:
        return -values["viscosity"] * basis.squared

    def nonlinear(self, basis: Fourier, values: Values) -> Callable[[State], State]:
        # The flux form keeps the mean to round-off.
        slope = sum(c * derivative for c, derivative in zip(_speeds(values), basis.gradient, strict=True))
        factor = np.asarray(-slope / 2, basis.complex)
        return lambda state: factor * basis.forward(np.square(basis.inverse(state)))

    def pace(self, state: State, basis: Fourier, values: Values) -> np.ndarray:
        reach = sum(abs(c) * k for c, k in zip(_speeds(values), basis.largest, strict=True))
        return np.abs(basis.inverse(state)).max(axis=-1, keepdims=True) * reach / 3


def _speeds(values: Values) -> list:
    return [values[name] for name in ("c_x", "c_y", "c_z") if name in values]
