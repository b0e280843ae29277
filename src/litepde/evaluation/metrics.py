"""Errors of predicted frames: one number for each trajectory, step and field."""

from math import log10, pi, sqrt

import torch
from jaxtyping import Float
from torch import Tensor

VARIANCE_FLOOR = 1e-4
"""A frame's variance counts as at least this share of its field's overall variance."""
WELL_EPSILON = 1e-7
BANDS = ("low", "middle", "high")

Frames = Float[Tensor, "trajectory time field *grid"]
Errors = Float[Tensor, "trajectory time field"]


class Truth:
    """True frames, ready to be compared with any number of predictions.

    Cells that are NaN in the truth are masked and never count. A prediction that is not finite in any
    other cell has an infinite error.

    Args:
        frames: In physical units.
        weights: The size of each cell.
        floor: The least variance that an error is divided by, for each field.
    """

    def __init__(self, frames: Frames, weights: Float[Tensor, "*grid"], floor: Float[Tensor, " field"]) -> None:
        self.grid, self.floor = frames.shape[3:], floor
        self.values = frames.flatten(3).to(weights.dtype)
        self.weights, self.total = weights.flatten(), weights.sum()
        missing = self.values.isnan()
        self.missing = missing if missing.any() else None
        if self.missing is not None:
            self.values = self.values.masked_fill(missing, 0)
            self.total = ((~missing).to(weights.dtype) @ self.weights).clamp(min=1e-30)
        self.deviation = self._visible(self.values - self.mean(self.values)[..., None])
        self.variance = self.mean(self.deviation.square())

    def _visible(self, values: Tensor) -> Tensor:
        return values if self.missing is None else values.masked_fill(self.missing, 0)

    def mean(self, values: Float[Tensor, "trajectory time field cell"]) -> Errors:
        return values @ self.weights / self.total

    def error(self, predicted: Frames) -> Float[Tensor, "trajectory time field cell"]:
        return self._visible(predicted.flatten(3) - self.values)

    def mse(self, predicted: Frames) -> Errors:
        return _infinite(self.mean(self.error(predicted).square()))

    def vrmse(self, predicted: Frames) -> Errors:
        """Return the RMS error over the frame's standard deviation. 1 is no better than the frame's mean."""
        return (self.mse(predicted) / self.variance.maximum(self.floor)).sqrt()

    def well_vrmse(self, predicted: Frames) -> Errors:
        """Return The Well's VRMSE, with its unbiased variance and its absolute epsilon."""
        cells = self.values.shape[-1] if self.missing is None else (~self.missing).sum(-1).clamp(min=2).double()
        return (self.mse(predicted) / (self.variance * cells / (cells - 1) + WELL_EPSILON)).sqrt()

    def _spectrum(self, values: Tensor) -> Tensor:
        dims = tuple(range(-len(self.grid), 0))
        spectrum = torch.view_as_real(torch.fft.fftn(values.unflatten(3, self.grid), dim=dims, norm="forward"))
        return (spectrum[..., 0].square() + spectrum[..., 1].square()).flatten(3)

    def _bands(self) -> Float[Tensor, "cell band"]:
        """Return The Well's three bands: logarithmic in radians per cell, the first starting from zero."""
        lines = [2 * pi * torch.fft.fftfreq(size, dtype=torch.float64) for size in self.grid]
        wavenumber = torch.stack(torch.meshgrid(*lines, indexing="ij")).norm(dim=0).flatten()
        top = pi * sqrt(len(self.grid)) + 1e-6
        edges = torch.logspace(log10(2 * pi / max(self.grid)), log10(top), 4, dtype=torch.float64)
        band = torch.bucketize(wavenumber, edges[1:-1], right=True)
        return torch.nn.functional.one_hot(band, len(BANDS)).to(self.values)

    def standard_metrics(self, predicted: Frames) -> dict[str, Errors]:
        """Return our metrics. All but `mse` are free of units, and divide by no less than the floor."""
        error, mse, bands = self.error(predicted), self.mse(predicted), self._bands()
        deviation = self._visible(error + self.deviation - self.mean(error)[..., None])
        power, predicted_power = self._spectrum(self.deviation), self._spectrum(deviation)
        in_bands = (self._spectrum(error) @ bands / (power @ bands).maximum(self.floor[:, None])).sqrt()
        amplitudes = (predicted_power.sqrt() - power.sqrt()).square().sum(-1)
        metrics = {
            "vrmse": self.vrmse(predicted),
            "mse": mse,
            "relative_l1": self.mean(error.abs()) / self.mean(self.values.abs()).maximum(self.floor.sqrt()),
            "relative_l2": (mse / self.mean(self.values.square()).maximum(self.floor)).sqrt(),
            "spectrum_error": (amplitudes / power.sum(-1).maximum(self.floor)).sqrt(),
            **{f"{band}_band_error": in_bands[..., i] for i, band in enumerate(BANDS)},
        }
        return {name: _infinite(values) for name, values in metrics.items()}

    def well_metrics(self, predicted: Frames) -> dict[str, Errors]:
        """Return The Well's metrics, under its names for the spectral ones."""
        error, mse, bands = self.error(predicted), self.mse(predicted), self._bands()
        in_bands, true_bands = self._spectrum(error) @ bands, self._spectrum(self.values) @ bands
        relative = in_bands / (true_bands + WELL_EPSILON)
        metrics = {
            "vrmse": self.well_vrmse(predicted),
            "mse": mse,
            "rmse": mse.sqrt(),
            "nrmse": (mse / (self.mean(self.values.square()) + WELL_EPSILON)).sqrt(),
            "nmae": self.mean(error.abs()) / (self.mean(self.values.abs()) + WELL_EPSILON),
            "l_infinity": error.abs().amax(-1),
            **{f"spectral_error_mse_per_bin_{i}": in_bands[..., i] for i in range(len(BANDS))},
            **{f"spectral_error_nmse_per_bin_{i}": relative[..., i] for i in range(len(BANDS))},
        }
        return {name: _infinite(values) for name, values in metrics.items()}


def _infinite(errors: Errors) -> Errors:
    return errors.nan_to_num(torch.inf, torch.inf)
