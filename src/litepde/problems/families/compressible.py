"""What the families of compressible flow share: everything but the initial state."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
from jaxtyping import Float

from litepde.problems.family import Family, Frame, Run
from litepde.problems.grid import Grid
from litepde.problems.parameters import Parameter

Gas = Sequence[Float[np.ndarray, "*#grid"] | float] | Float[np.ndarray, "4 *grid"]
"""Density, x velocity, y velocity and pressure."""

GAS = {
    "gamma": Parameter(1.4, "Ratio of specific heats", least=1, above=True, most=3, stored=True),
    "courant": Parameter(0.9, "Cells that the fastest signal crosses in a step", above=True, most=1),
}


class CompressibleFamily(Family):
    """The Euler equations of an ideal gas, by default in the periodic unit square."""

    scalars = ("density", "pressure", "energy")
    vectors = ("velocity",)
    parameters: ClassVar = GAS

    @abstractmethod
    def start(self, grid: Grid, run: Run) -> Gas: ...

    def solve(self, grid: Grid, runs: Sequence[Run], time_step: float) -> Iterator[Frame]:
        from litepde.problems.solvers import euler

        (run,) = runs
        gamma, courant = run.values["gamma"], run.values["courant"]
        # Cell averages, not point samples: a staircase interface would seed instabilities of its own.
        samples = grid.sampling()
        start = grid.average(conserved(self.start(samples, run), samples, gamma))
        for state in euler.evolve(start, grid, gamma=gamma, time_step=time_step, courant=courant):
            yield state[None]

    def observe(self, state: Frame, runs: Sequence[Run]) -> Frame:
        density, along_x, along_y, energy = state[0]
        u, v = along_x / density, along_y / density
        pressure = (runs[0].values["gamma"] - 1) * (energy - (along_x * u + along_y * v) / 2)
        return np.stack([density, pressure, energy, u, v])[None]


def conserved(gas: Gas, grid: Grid, gamma: float) -> Float[np.ndarray, "4 *grid"]:
    """Return the density, the two momenta and the total energy."""
    density, u, v, pressure = (np.broadcast_to(field, grid.shape) for field in gas)
    return np.stack([density, density * u, density * v, pressure / (gamma - 1) + density * (u**2 + v**2) / 2])
