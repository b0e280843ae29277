"""A spectral basis for incompressible flow between two no-slip walls, periodic along them.

It is Fourier in x and Legendre-Galerkin in y. For each wavenumber, the polynomials are combined into
eigenfunctions of diffusion: scalar ones that vanish at the walls, and divergence-free Stokes modes for
the velocity. Diffusion is then diagonal, as exponential time stepping needs, and pressure drops out.
"""

from functools import lru_cache

import numpy as np
from jaxtyping import Complex, Float
from numpy.polynomial import legendre
from scipy import fft, linalg

from litepde.problems.grid import Grid

Modes = Complex[np.ndarray, "wavenumber mode"]
Values = Float[np.ndarray, "field x y"]


class Channel:
    """Transforms for a grid whose y axis runs from 0 to 1.

    Products are formed on quadrature points, 3/2 as many as there are modes, so they have no aliasing.
    """

    def __init__(self, grid: Grid) -> None:
        self.grid, count = grid, 2 * grid.shape[1] // 3
        self.columns = 3 * ((grid.shape[0] + 1) // 2)
        self.wavenumbers = k = 2 * np.pi / grid.lengths[0] * np.arange((grid.shape[0] + 1) // 2)
        roots, weights = legendre.leggauss(3 * (count + 4) // 2)
        self.heights: Float[np.ndarray, " y"] = (roots + 1) / 2
        """The quadrature points."""
        self._weights, centres = weights / 2, 2 * grid.points[1].ravel() - 1

        # Shen's combinations of Legendre polynomials: zero at both walls, and zero with zero slope.
        n, shape = np.arange(count), (count + 4, count)
        pinned = np.eye(*shape) - np.eye(*shape, -2)
        clamped = np.eye(*shape) - (4 * n + 10) / (2 * n + 7) * np.eye(*shape, -2)
        clamped += (2 * n + 3) / (2 * n + 7) * np.eye(*shape, -4)
        every = np.eye(count + 4)
        # Values of the polynomials and of their derivatives, at the quadrature points and the cell centres.
        inner, outer = (
            [legendre.legval(points, legendre.legder(every, order, scl=2)).T for order in range(3)]
            for points in (roots, centres)
        )

        def gram(*fields: np.ndarray) -> np.ndarray:
            return np.sum([field.T @ (self._weights[:, None] * field) for field in fields], axis=0)

        scalar_rates, scalar = linalg.eigh(gram(inner[1] @ pinned), gram(inner[0] @ pinned))
        scalar = pinned @ scalar

        def stokes(table: list[np.ndarray], wavenumber: float, combination: np.ndarray) -> np.ndarray:
            """Return u, v / i and the vorticity. The mean flow has no stream function that ends at zero."""
            value, slope, curvature = (part @ combination for part in table)
            if wavenumber == 0:
                return np.stack([value, 0 * value, -slope])
            return np.stack([slope, -wavenumber * value, wavenumber**2 * value - curvature])

        rates, at_roots, at_centres = [], [], []
        for wavenumber in k:
            polynomials = clamped if wavenumber else pinned
            u, v, vorticity = stokes(inner, wavenumber, polynomials)
            rate, vectors = linalg.eigh(gram(vorticity), gram(u, v))
            rates.append(rate)
            at_roots.append(stokes(inner, wavenumber, polynomials @ vectors))
            at_centres.append(stokes(outer, wavenumber, polynomials @ vectors))
        self.decay = np.stack([scalar_rates + k[:, None] ** 2, np.stack(rates)])
        """Minus the eigenvalues of the Laplacian, for the scalar and for the flow."""
        self._flow, self._flow_at_centres = np.stack(at_roots, axis=1), np.stack(at_centres, axis=1)[:2]
        self._scalar, self._scalar_slope = inner[0] @ scalar, inner[1] @ scalar
        self._scalar_at_centres = outer[0] @ scalar

        # The pressure solves ∫ ∇p·∇q = ∫ force·∇q for every polynomial q, and has zero mean.
        self._tests, stiffness, mass = inner[:2], gram(inner[1]), gram(inner[0])
        systems = stiffness + k[:, None, None] ** 2 * mass
        systems[0, 0, 0] = 1
        self._pressure_at_centres = outer[0] @ np.linalg.inv(systems)
        self._wall_values = legendre.legval([-1, 1], every).T
        self._fit = np.linalg.solve(mass, inner[0].T * self._weights)

    def expand(self, scalar: Modes, flow: Modes) -> Values:
        """Return the scalar, u, v and the vorticity at the quadrature points."""
        u, v, vorticity = _apply(self._flow, flow)
        return self._along_x(np.stack([_apply(self._scalar, scalar), u, 1j * v, vorticity]), self.columns)

    def project(self, source: Values, flux: Values, force: Values) -> Complex[np.ndarray, "2 wavenumber mode"]:
        """Return the modes of a scalar source - ∇·flux, and of the part of a force that moves the fluid."""
        source, flux_x, flux_y, force_x, force_y = self._weighted_spectrum(np.vstack([source, flux, force]))
        scalar = _apply(self._scalar.T, source - 1j * self.wavenumbers[:, None] * flux_x)
        scalar += _apply(self._scalar_slope.T, flux_y)
        flow = _apply(self._flow[0].mT, force_x) - 1j * _apply(self._flow[1].mT, force_y)
        return np.stack([scalar, flow])

    def sample(self, scalar: Modes, flow: Modes) -> Values:
        """Return the scalar, u and v at the centres of the grid's cells."""
        u, v = _apply(self._flow_at_centres, flow)
        return self._at_centres(np.stack([_apply(self._scalar_at_centres, scalar), u, 1j * v]))

    def pressure(self, force: Values, flow: Modes, viscosity: float) -> Float[np.ndarray, "x y"]:
        """Return, at the cell centres, the pressure that keeps a forced, viscous flow free of divergence."""
        (force_x, force_y), (value, slope) = self._weighted_spectrum(force), self._tests
        derivative = 1j * self.wavenumbers[:, None]
        # Viscosity acts on the pressure only through the vorticity at the walls.
        at_walls = _apply(self._wall_values @ self._fit, _apply(self._flow[2], flow))
        load = _apply(slope.T, force_y) - derivative * _apply(value.T, force_x)
        load += viscosity * derivative * _apply(self._wall_values.T * [-1, 1], at_walls)
        return self._at_centres(_apply(self._pressure_at_centres, load))

    def _weighted_spectrum(self, values: Values) -> np.ndarray:
        return np.asarray(fft.rfft(values, axis=-2, norm="forward"))[:, : len(self.wavenumbers)] * self._weights

    def _at_centres(self, spectrum: np.ndarray) -> np.ndarray:
        half_cell = np.exp(0.5j * self.wavenumbers[:, None] * self.grid.spacing[0])
        return self._along_x(spectrum * half_cell, self.grid.shape[0])

    @staticmethod
    def _along_x(spectrum: np.ndarray, points: int) -> np.ndarray:
        return np.asarray(fft.irfft(spectrum, points, axis=-2, norm="forward"))


channel = lru_cache(maxsize=1)(Channel)
"""The basis for a grid, shared by all trajectories of a simulation."""


def _apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Multiply each wavenumber's complex vector by a real matrix: one for all, or one of its own."""
    if matrices.ndim == 2:
        return vectors @ matrices.T
    pairs = np.ascontiguousarray(vectors)[..., None].view(np.float64)
    return (matrices @ pairs).view(np.complex128)[..., 0]
