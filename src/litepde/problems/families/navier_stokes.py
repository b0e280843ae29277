"""Incompressible flow in the periodic unit square. After PDEgym."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from jaxtyping import Float

from litepde.problems.family import Frame, Run
from litepde.problems.grid import Grid
from litepde.problems.parameters import Parameter, Values
from litepde.problems.solvers.exponential import STEPPING, PeriodicFamily, State
from litepde.problems.solvers.fourier import Fourier, Spectrum

DISSIPATION = {
    "viscosity": Parameter(0, "Ordinary kinematic viscosity", stored=True),
    "spectral_viscosity": Parameter(0.05, "Damps only modes above √N, as a viscosity of this / N", stored=True),
    **STEPPING,
}


class IncompressibleFamily(PeriodicFamily):
    """The Navier-Stokes equations with no mean flow. The state is the vorticity."""

    vectors = ("velocity",)
    span = 0.1

    def rates(self, basis: Fourier, values: Values) -> np.ndarray:
        size = min(basis.grid.shape)
        waves = np.sqrt(basis.squared / size) / (2 * np.pi)
        share = np.where(waves > 1, -np.expm1(-((waves / 1.25) ** 18)), 0)
        return -(values["viscosity"] + values["spectral_viscosity"] / size * share) * basis.squared

    def nonlinear(self, basis: Fourier, values: Values) -> Callable[[State], State]:
        # Basdevant's form, v·∇ω = (∂xx - ∂yy) uv + ∂xy (v² - u²), takes four transforms instead of five.
        kx, ky = basis.wavenumbers
        swirl, (of_product, of_difference) = basis.swirl(), basis.factors(kx**2 - ky**2, -kx * ky)

        def advection(state: State) -> State:
            velocity = basis.inverse(swirl * state)
            u, v = velocity[:, :1], velocity[:, 1:]
            rate = basis.forward(u * v)
            rate *= of_product
            np.square(velocity, out=velocity)
            difference = basis.forward(u - v)
            rate += np.multiply(of_difference, difference, out=difference)
            return rate

        return advection

    def pace(self, state: State, basis: Fourier, values: Values) -> np.ndarray:
        u, v = np.abs(self.to_grid(state, basis, values)).swapaxes(0, 1)
        # The method is stable up to a phase of 2.8 per step.
        return (u * basis.largest[0] + v * basis.largest[1]) / 2

    def to_grid(self, state: State, basis: Fourier, values: Values) -> Frame:
        return basis.inverse(basis.swirl() * state)


class PiecewiseConstant(IncompressibleFamily):
    """Decaying turbulence from a 10 by 10 patchwork of constant vorticity."""

    name = "ns-pwc"
    parameters: ClassVar = {"vorticity": Parameter(10, "Bound on the vorticity of a patch"), **DISSIPATION}

    def start(self, basis: Fourier, run: Run) -> Spectrum:
        patches = run.values["vorticity"] * run.random().uniform(-1, 1, (10, 10))
        # The exact coefficients of each patch, so that no grid has to line up with their borders.
        centres = (np.arange(10) + 0.5) / 10
        along_x, along_y = (
            np.sinc(k.ravel() / (20 * np.pi)) * np.exp(-1j * np.outer(centres - width / 2, k)) / (10 * width)
            for k, width in zip(basis.wavenumbers, basis.grid.spacing, strict=True)
        )
        return basis.factors(along_x.T @ patches @ along_y * (basis.squared > 0))


class KolmogorovFlow(PiecewiseConstant):
    """The same patchwork of vorticity, stirred by a steady diagonal force.

    The force is (f, -f), where f is the static field `force`, a multiple of sin 2π(x + y).
    """

    name = "fns-kf"
    static = ("force",)
    parameters: ClassVar = {"force": Parameter(0.1, "Amplitude of f"), **PiecewiseConstant.parameters}

    def static_fields(self, grid: Grid, run: Run) -> Float[np.ndarray, "1 x y"]:
        return run.values["force"] * _diagonal_wave(grid)[None]

    def nonlinear(self, basis: Fourier, values: Values) -> Callable[[State], State]:
        advection = super().nonlinear(basis, values)
        curl = -basis.gradient.sum(axis=0) * basis.forward(_diagonal_wave(basis.grid))
        source = (values["force"] * curl).astype(basis.complex)
        return lambda state: advection(state) + source

    def pace(self, state: State, basis: Fourier, values: Values) -> np.ndarray:
        gain = values["force"][:, 0] * self.span * basis.largest.sum()
        return super().pace(state, basis, values) + gain / 2


def _diagonal_wave(grid: Grid) -> Float[np.ndarray, "x y"]:
    x, y = grid.points
    return np.sin(2 * np.pi * (x + y))


class ShearLayers(IncompressibleFamily):
    """Two thin, rippled shear layers that roll up into vortices, which then pair."""

    name = "ns-sl"
    parameters: ClassVar = {
        "modes": Parameter("7:12", "Waves that ripple the layers", least=1, most=64, whole=True),
        "width": Parameter("0.08:0.12", "2π times the half-thickness of a layer", least=0.01, most=0.5),
        **DISSIPATION,
    }

    def start(self, basis: Fourier, run: Run) -> Spectrum:
        # The layers are about a cell thick at 64², so they are sampled more finely and then truncated.
        fine = Fourier(basis.grid.sampling(), real=np.float64)
        random, (x, y) = run.random(), fine.grid.points
        y = y + random.uniform(-0.0625, 0.0625)
        for k in range(1, run.values["modes"] + 1):
            y = y + 0.025 * random.random() * np.sin(2 * np.pi * (k * x - random.random()))
        u = np.tanh(2 * np.pi * (0.25 - np.abs(y % 1 - 0.5)) / run.values["width"])
        # Keeping only the vorticity removes the divergence.
        return basis.truncate(-fine.gradient[1:] * fine.forward(u), fine)
