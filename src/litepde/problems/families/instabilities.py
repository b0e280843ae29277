"""Shear layers, vortices and shocked interfaces in a compressible gas. After PDEgym."""

from typing import ClassVar

import numpy as np

from litepde.problems.families.compressible import GAS, CompressibleFamily, Gas
from litepde.problems.family import Run
from litepde.problems.grid import Grid
from litepde.problems.parameters import Parameter
from litepde.problems.solvers.fourier import Fourier

MODES = Parameter(10, "Waves that ripple an interface", least=1, most=64, whole=True)


def ripple(position: np.ndarray, modes: int, random: np.random.Generator) -> np.ndarray:
    """Return a random sum of the first harmonics of period 1, with weights that add up to 1."""
    weights, phases = random.random((2, modes))
    waves = (np.cos(2 * np.pi * (j + 1) * (position + phase)) for j, phase in enumerate(phases))
    return sum(weight * wave for weight, wave in zip(weights, waves, strict=True)) / weights.sum()


class KelvinHelmholtz(CompressibleFamily):
    """A dense stream against a light one, whose two rippled interfaces roll up into billows."""

    name = "ce-kh"
    parameters: ClassVar = {"modes": MODES, **GAS}

    def start(self, grid: Grid, run: Run) -> Gas:
        random, (x, y) = run.random(), grid.points
        low, high = (level + 0.05 * ripple(x, run.values["modes"], random) for level in (0.25, 0.75))
        inside = (low < y) & (y < high)
        return np.where(inside, 2.0, 1.0), np.where(inside, -0.5, 0.5), 0.0, 2.5


class GaussianVortices(CompressibleFamily):
    """Nearly incompressible eddies in a light gas, from a hundred Gaussian blobs of vorticity."""

    name = "ce-gauss"

    def start(self, grid: Grid, run: Run) -> Gas:
        random, vorticity = run.random(), np.zeros(grid.shape)
        for _ in range(100):
            strength, width = random.uniform(-1, 1), random.uniform(0.01, 0.1)
            vorticity += strength / width * grid.bump(random.random(2), width)
        basis = Fourier(grid, kept=1, real=np.float64)
        return 0.1, *basis.inverse(basis.swirl() * basis.forward(vorticity)), 2.5


class RichtmyerMeshkov(CompressibleFamily):
    """A blast wave that keeps crossing the rippled edge of a dense disc, and grows fingers on it."""

    name = "ce-rm"
    time_step = 0.1
    parameters: ClassVar = {
        "modes": MODES,
        "amplitude": Parameter(0.06, "Bound on the ripples of the disc's radius", most=0.15),
        **GAS,
    }

    def start(self, grid: Grid, run: Run) -> Gas:
        x, y = (points - 0.5 for points in grid.points)
        radius, turn = np.hypot(x, y), np.arctan2(y, x) / (2 * np.pi)
        edge = 0.25 + run.values["amplitude"] * ripple(turn, run.values["modes"], run.random())
        return np.where(radius < edge, 2.0, 1.0), 0.0, 0.0, np.where(radius < 0.1, 20.0, 1.0)
