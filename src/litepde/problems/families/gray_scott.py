"""Gray-Scott reaction and diffusion, after The Well's gray_scott_reaction_diffusion."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import ClassVar

import numpy as np
from jaxtyping import Float

from litepde.problems.family import Run
from litepde.problems.grid import Grid
from litepde.problems.parameters import Parameter, Values
from litepde.problems.solvers.exponential import STEPPING, PeriodicFamily, State
from litepde.problems.solvers.fourier import Fourier, Spectrum

DIFFUSIVITIES = (2e-5, 1e-5)
REGIMES = {
    "gliders": (0.014, 0.054),
    "bubbles": (0.098, 0.057),
    "maze": (0.029, 0.057),
    "worms": (0.058, 0.065),
    "spirals": (0.018, 0.051),
    "spots": (0.030, 0.062),
}


class GrayScott(PeriodicFamily):
    """Two reacting chemicals that form spots, stripes and spirals.

    ∂A/∂t = 2e-5 ΔA - AB² + F (1 - A) and ∂B/∂t = 1e-5 ΔB + AB² - (F + k) B, in a periodic box.
    Features are about 0.05 wide and take some hundreds of time units to form.
    """

    name = "gray-scott"
    scalars = ("A", "B")
    grids = ((64, 64), (256,), (32, 32, 32))
    time_step = span = 50
    parameters: ClassVar = {
        "regime": Parameter(",".join(REGIMES), "A named pair of F and k", words=tuple(REGIMES)),
        "F": Parameter(None, "Feed rate, in place of the regime's", most=1, stored=True),
        "k": Parameter(None, "Kill rate, in place of the regime's", most=1, stored=True),
        "start": Parameter("gaussians", "Random bumps, or smooth noise", words=("gaussians", "fourier")),
        "length": Parameter(1, "Side of the box", least=0.25, shared=True, by_dimension={1: 4, 3: 0.5}),
        **STEPPING,
    }

    def domain(self, shape: tuple[int, ...], values: Values) -> Grid:
        return Grid.cube(shape, -values["length"] / 2, values["length"] / 2)

    def complete(self, values: Values) -> Values:
        feed, kill = REGIMES[values["regime"]]
        return {"F": feed, "k": kill, **values}

    def coarsest_spacing(self, values: Values) -> float:
        return 1 / 64

    def basis(self, grid: Grid) -> Fourier:
        # At this spacing, dropping the top third of the modes costs more accuracy than their aliasing does.
        return Fourier(grid, kept=1)

    def start(self, basis: Fourier, run: Run) -> Spectrum:
        random, grid = run.random(), basis.grid
        if run.values["start"] == "gaussians":
            return basis.project(np.stack([1 - _bumps(grid, random), _bumps(grid, random)]))
        feed, loss = run.values["F"], run.values["F"] + run.values["k"]
        base, scale = (1.0, 0.0), (1.0, 1.0)
        if feed > 4 * loss**2:
            high = (feed + np.sqrt(feed**2 - 4 * feed * loss**2)) / (2 * loss)
            base = (loss / high, high)
            scale = tuple(0.9 * min(level, 1 - level) for level in base)
        fields = [level + size * _noise(grid, random) for level, size in zip(base, scale, strict=True)]
        return basis.project(np.stack(fields))

    def rates(self, basis: Fourier, values: Values) -> np.ndarray:
        losses = (values["F"], values["F"] + values["k"])
        return np.hstack([-d * basis.squared - loss for d, loss in zip(DIFFUSIVITIES, losses, strict=True)])

    def nonlinear(self, basis: Fourier, values: Values) -> Callable[[State], State]:
        supply = values["F"].ravel().astype(basis.real) * basis.grid.cells
        mean_of_a = (slice(None), 0, *(0,) * basis.grid.dimensions)
        signs = basis.factors(np.array(-1), np.array(1))

        def reaction(state: State) -> State:
            a, b = basis.inverse(state).swapaxes(0, 1)
            a *= np.square(b, out=b)
            # What A loses B gains, so one transform serves both.
            rate = signs * basis.forward(a)[:, None]
            rate[mean_of_a] += supply
            return rate

        return reaction

    def pace(self, state: State, basis: Fourier, values: Values) -> np.ndarray:
        # The reaction is ten times as fast in the first moments as in a grown pattern.
        a, b = np.abs(basis.inverse(state)).swapaxes(0, 1)
        return 0.25 + b * (b + 2 * a) / 2


def _bumps(grid: Grid, random: np.random.Generator) -> Float[np.ndarray, "*grid"]:
    """Return a sum of bumps that spans [0, 1], as dense as 10 to 100 of them in a square of side 2."""
    count = np.prod(np.multiply(grid.lengths, np.sqrt(random.integers(10, 101)) / 2))
    low, high = np.transpose(grid.limits)
    bumps = [
        (random.uniform(1, 3), random.uniform(low, high), (2 * random.uniform(150, 300)) ** -0.5)
        for _ in range(max(1, round(count)))
    ]
    # The span is measured on a fixed grid, so that a seed gives the same start at any resolution.
    fixed = replace(grid, shape=tuple(round(64 * length) for length in grid.lengths))
    total, span = (sum(height * on.bump(*where) for height, *where in bumps) for on in (grid, fixed))
    return (total - np.min(span)) / np.ptp(span)


def _noise(grid: Grid, random: np.random.Generator) -> Float[np.ndarray, "*grid"]:
    """Return the trigonometric interpolant of U[-0.25, 0.25] noise on points 1/16 apart."""
    size = round(16 * grid.lengths[0])
    spectrum = np.fft.fftn(random.uniform(-0.25, 0.25, (size,) * grid.dimensions), norm="forward")
    wavenumbers = 2 * np.pi * np.fft.fftfreq(size, grid.lengths[0] / size)
    waves = (np.exp(1j * np.outer(wavenumbers, points)) for points in grid.points)
    return reduce(lambda field, wave: np.einsum("k...,kx->...x", field, wave), waves, spectrum).real
