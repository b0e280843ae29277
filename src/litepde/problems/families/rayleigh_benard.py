"""Convection between a hot floor and a cold lid. After The Well's rayleigh_benard."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from jaxtyping import Complex

from litepde.problems.family import Frame, Run
from litepde.problems.grid import PERIODIC, WALLS, Grid
from litepde.problems.parameters import Parameter, Values
from litepde.problems.solvers.channel import Channel, channel
from litepde.problems.solvers.exponential import STEPPING, ExponentialFamily, State


class RayleighBenard(ExponentialFamily[Channel]):
    """Plumes that rise from a hot floor, sink from a cold lid, and settle into rolls.

    The Boussinesq equations between no-slip walls at y = 0 and 1, where the buoyancy is 1 and 0, in
    free-fall units. Below a Rayleigh number of 1708 nothing moves for long.
    """

    name = "rayleigh-benard"
    scalars = ("buoyancy", "pressure")
    vectors = ("velocity",)
    grids = ((128, 32),)
    frames = 61
    time_step = span = 0.5
    parameters: ClassVar = {
        "Rayleigh": Parameter("1e4:1e5", "Buoyancy over diffusion", least=1, logarithmic=True, stored=True),
        "Prandtl": Parameter("0.5,1,2", "Viscosity over diffusivity", above=True, logarithmic=True, stored=True),
        "stratification": Parameter(1, "Share of the buoyancy drop that starts in the interior", most=1),
        "noise": Parameter(0.05, "Size of the initial disturbance", most=1),
        "length": Parameter(4, "Width of the periodic box", least=0.1, shared=True),
        **STEPPING,
    }

    def domain(self, shape: tuple[int, ...], values: Values) -> Grid:
        return Grid(shape, ((0, values["length"]), (0, 1)), (PERIODIC, WALLS))

    def coarsest_spacing(self, values: Values) -> float:
        # The smaller of Kolmogorov's and Batchelor's lengths, for the heat flux that convection carries.
        rayleigh, prandtl = values["Rayleigh"], values["Prandtl"]
        return min(1.3 * (min(prandtl, 1) ** 2 / (rayleigh * 0.16 * rayleigh**0.3)) ** 0.25, 1 / 16)

    def basis(self, grid: Grid) -> Channel:
        return channel(grid)

    def start(self, basis: Channel, run: Run) -> Complex[np.ndarray, "2 wavenumber mode"]:
        """Return the buoyancy's departure from the conducting profile 1 - y, and the flow."""
        random, y = run.random(), basis.heights
        turns = np.arange(basis.columns)[:, None] / basis.columns
        most = max(1, round(2 * basis.grid.lengths[0]))
        sizes, phases = random.standard_normal((most, 3)), random.random((most, 3))
        noise = sum(
            sizes[i, j] * np.cos(2 * np.pi * ((i + 1) * turns + phases[i, j])) * np.sin(np.pi * (j + 1) * y)
            for i, j in np.ndindex(most, 3)
        )
        # What the interior lacks of the floor's buoyancy is made up in a thin layer.
        layer = (1 - run.values["stratification"]) * (1 - y) * np.expm1(-y / 0.05)
        departure = layer + run.values["noise"] * noise / np.sqrt(sizes.size / 4)
        still = np.zeros((2, *departure.shape))
        return basis.project(departure[None], still, still)

    def rates(self, basis: Channel, values: Values) -> np.ndarray:
        viscosity = np.sqrt(values["Prandtl"] / values["Rayleigh"])
        return -np.hstack([viscosity / values["Prandtl"], viscosity]) * basis.decay

    def nonlinear(self, basis: Channel, values: Values) -> Callable[[State], State]:
        def transport(state: State) -> State:
            departure, u, v, vorticity = fields = basis.expand(*state[0])
            force = np.stack([v * vorticity, departure - u * vorticity])
            return basis.project(v[None], departure * fields[1:3], force)[None]

        return transport

    def pace(self, state: State, basis: Channel, values: Values) -> np.ndarray:
        _, u, v, _ = np.abs(basis.expand(*state[0]))
        # Polynomials resolve ever finer scales towards the walls.
        vertical = basis.decay.shape[-1] / np.sqrt(basis.heights * (1 - basis.heights))
        return (4 + (u * basis.wavenumbers[-1] + v * vertical) / 2.5)[None]

    def to_grid(self, state: State, basis: Channel, values: Values) -> Frame:
        departure, u, v, vorticity = basis.expand(*state[0])
        force = np.stack([v * vorticity, departure + 1 - basis.heights - u * vorticity])
        total = basis.pressure(force, state[0, 1], np.sqrt(values["Prandtl"] / values["Rayleigh"]).item())
        departure, u, v = basis.sample(*state[0])
        # With advection written as velocity × vorticity, the solver's pressure includes the kinetic energy.
        pressure = total - (u**2 + v**2) / 2
        return np.stack([departure + 1 - basis.grid.points[1], pressure - pressure.mean(), u, v])[None]
