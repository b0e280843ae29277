"""Fourier series on a periodic grid of one to three axes."""

from functools import reduce

import numpy as np
from jaxtyping import Complex, Float
from scipy import fft

from litepde.problems.grid import Grid

Spectrum = Complex[np.ndarray, "..."]
"""Coefficients on the last axes, after any number of others."""


class Fourier:
    """Transforms between a grid and the modes that a solver keeps.

    SciPy transforms each line by itself, so a trajectory's numbers do not depend on its neighbours in
    a batch. (Those of torch do.) The dropped modes of the last axis are never stored, which spares
    the other axes a third of their transforms.

    Args:
        grid: Periodic along every axis.
        kept: The share of each axis's wavenumbers to keep. At 2/3, products of two fields have no aliasing.
        real: The precision of all arithmetic.
    """

    def __init__(self, grid: Grid, *, kept: float = 2 / 3, real: type[np.floating] = np.float32) -> None:
        self.grid, self.real, self.complex = grid, real, np.result_type(real, np.complex64)
        highest = [int(np.ceil(kept * size / 2 - 1e-9)) - 1 for size in grid.shape]
        lines = [np.rint(fft.fftfreq(size) * size) for size in grid.shape[:-1]] + [np.arange(highest[-1] + 1)]
        counts = np.meshgrid(*lines, indexing="ij", sparse=True)
        self.mask = reduce(np.logical_and, (abs(n) <= top for n, top in zip(counts, highest, strict=True)))
        self.wavenumbers = [2 * np.pi * n / length for n, length in zip(counts, grid.lengths, strict=True)]
        self.largest = (2 * np.pi * np.divide(highest, grid.lengths)).astype(real)
        """The largest wavenumber kept along each axis."""
        self.squared: Float[np.ndarray, "*mode"] = reduce(np.add, (k**2 for k in self.wavenumbers))
        self.gradient = self.factors(*(1j * k for k in self.wavenumbers))

    def swirl(self) -> Complex[np.ndarray, "2 *mode"]:
        """Return the factors that take a 2D vorticity to the divergence-free velocity with that curl."""
        (kx, ky), squared = self.wavenumbers, np.where(self.squared > 0, self.squared, np.inf)
        return self.factors(1j * ky / squared, -1j * kx / squared)

    def factors(self, *symbols: np.ndarray) -> Complex[np.ndarray, "symbol *mode"]:
        """Stack functions of the wavenumber, in the type and shape that multiply a spectrum fastest."""
        return np.stack([symbol * self.mask for symbol in symbols]).astype(self.complex)

    def forward(self, values: Float[np.ndarray, "..."]) -> Spectrum:
        """Transform values. Modes outside `mask` are left for the caller's next product to remove."""
        spectrum = np.asarray(fft.rfft(values.astype(self.real, copy=False)))[..., : self.mask.shape[-1]]
        for axis in range(-self.grid.dimensions, -1):
            spectrum = np.asarray(fft.fft(spectrum, axis=axis))
        return spectrum

    def inverse(self, spectrum: Spectrum) -> Float[np.ndarray, "..."]:
        for axis in range(-self.grid.dimensions, -1):
            spectrum = np.asarray(fft.ifft(spectrum, axis=axis))
        return np.asarray(fft.irfft(spectrum, self.grid.shape[-1]))

    def project(self, values: Float[np.ndarray, "..."]) -> Spectrum:
        """Return the kept modes of some values."""
        return self.forward(values) * self.mask

    def truncate(self, spectrum: Spectrum, fine: "Fourier") -> Spectrum:
        """Return the kept modes of a spectrum that belongs to a finer grid on the same box."""
        lines = [
            np.rint(k.ravel() * length / (2 * np.pi)).astype(int)
            for k, length in zip(self.wavenumbers, self.grid.lengths, strict=True)
        ]
        # The two grids' first cell centres are not at the same place.
        offsets = np.subtract(self.grid.spacing, fine.grid.spacing) / 2
        shift = np.exp(1j * sum(k * offset for k, offset in zip(self.wavenumbers, offsets, strict=True)))
        scale = self.mask * shift * self.grid.cells / fine.grid.cells
        return (spectrum[..., *np.ix_(*lines)] * scale).astype(self.complex)
