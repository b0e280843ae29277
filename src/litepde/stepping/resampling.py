"""Moving fields between two grids of one domain, one matrix per axis."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise, starmap

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from litepde.data.schema import Axis


def _interpolation(coarse: Axis, fine: Axis) -> Float[np.ndarray, "fine coarse"]:
    """Interpolate trigonometrically along a periodic axis, and with a cubic spline along any other."""
    few, many = (axis.size - axis.repeats_end for axis in (coarse, fine))
    if coarse.periodic:
        wavenumbers = np.fft.fftfreq(few, 1 / few)
        synthesis = np.exp(2j * np.pi * np.outer(np.arange(many) / many, wavenumbers))
        return (synthesis @ np.fft.fft(np.eye(few), axis=0)).real / few
    from scipy.interpolate import make_interp_spline

    if coarse.located and fine.located:
        direction = 1 if coarse.coordinates[-1] >= coarse.coordinates[0] else -1
        known, wanted = (direction * np.array(axis.coordinates) for axis in (coarse, fine))
    else:
        known, wanted = ((np.arange(size) + 0.5) / size for size in (few, many))
    return make_interp_spline(known, np.eye(few), k=min(3, few - 1))(wanted)


def resampling(source: Axis, target: Axis) -> Float[np.ndarray, "target source"]:
    """Return the matrix that moves values along one axis.

    Going down is the least-squares inverse of going up, so it filters out what the coarser grid cannot
    hold, and a round trip through the finer grid changes nothing.
    """
    inner_source, inner_target = (axis.size - axis.repeats_end for axis in (source, target))
    if inner_source == inner_target:
        matrix = np.eye(inner_source)
    elif inner_source < inner_target:
        matrix = _interpolation(source, target)
    else:
        matrix = np.linalg.pinv(_interpolation(target, source))
    return np.pad(matrix[np.arange(target.size) % inner_target], ((0, 0), (0, int(source.repeats_end))))


def without_repeat(axis: Axis) -> Axis:
    if not axis.repeats_end:
        return axis
    return axis.model_copy(update={"coordinates": axis.coordinates[:-1], "repeats_end": False})


def resized(axis: Axis, size: int) -> Axis:
    """Return an even periodic axis with this many cells over the same period."""
    if size == axis.size:
        return axis
    first, period = (
        axis.coordinates[0],
        (axis.coordinates[-1] - axis.coordinates[0]) / max(1, axis.size - 1) * axis.size,
    )
    return axis.model_copy(update={"coordinates": tuple((first + period * np.arange(size) / size).tolist())})


class Resampler(nn.Module):
    """Moves the last axes of a tensor through some grids in turn. Between equal grids it does nothing."""

    def __init__(self, *grids: Sequence[Axis]) -> None:
        super().__init__()
        self.moves: list[tuple[int, int]] = []
        self.loses_detail = False
        for dim, route in enumerate(zip(*grids, strict=True), -len(grids[0])):
            sizes = [axis.size - axis.repeats_end for axis in route]
            self.loses_detail |= min(sizes) < sizes[0]
            if len(set(sizes)) > 1:
                matrix = reduce(np.matmul, reversed(list(starmap(resampling, pairwise(route)))))
                self.register_buffer(f"matrix{-dim}", torch.from_numpy(matrix).float(), False)
            elif route[0].size == route[-1].size:
                continue
            self.moves.append((dim, route[-1].size))

    def forward(self, values: Tensor) -> Tensor:
        for dim, size in self.moves:
            if (matrix := getattr(self, f"matrix{-dim}", None)) is not None:
                values = (values.movedim(dim, -1) @ matrix.T.to(values.dtype)).movedim(-1, dim)
            elif size < values.shape[dim]:
                values = values.narrow(dim, 0, size)
            else:
                values = torch.cat([values, values.narrow(dim, 0, 1)], dim)
        return values
