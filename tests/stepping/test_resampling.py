import numpy as np
import pytest
import torch

from litepde.data.schema import Axis
from litepde.stepping.resampling import Resampler


def ring(size, repeats_end=False):
    points = np.arange(size + repeats_end) / size
    return Axis(name="x", coordinates=tuple(points), boundaries=("periodic", "periodic"), repeats_end=repeats_end)


def wave(axes, wavenumbers):
    points = np.meshgrid(*(axis.coordinates for axis in axes), indexing="ij")
    return torch.tensor(np.sin(2 * np.pi * sum(k * x for k, x in zip(wavenumbers, points, strict=True)) + 0.4)).float()


@pytest.mark.parametrize("sizes", [(15, 30), (16, 32), (16, 21)])
@pytest.mark.parametrize("wavenumbers", [(7,), (3, -7), (-7, 2), (1, -5, 7)])
@pytest.mark.parametrize("repeats_end", [False, True])
def test_waves_of_both_signs_move_exactly_between_periodic_grids(sizes, wavenumbers, repeats_end):
    coarse, fine = ([ring(size, repeats_end)] * len(wavenumbers) for size in sizes)
    for source, target in ((coarse, fine), (fine, coarse)):
        moved = Resampler(source, target)(wave(source, wavenumbers))
        assert (moved - wave(target, wavenumbers)).abs().max() < 1e-5


def test_going_down_filters_instead_of_aliasing():
    assert Resampler([ring(32)], [ring(16)])(wave([ring(32)], [13])).abs().max() < 1e-5


@pytest.mark.parametrize("direction", [1, -1])
def test_a_cubic_moves_exactly_along_a_walled_axis(direction):
    coarse, fine = (Axis(name="y", coordinates=tuple(direction * (np.arange(n) + 0.5) / n)) for n in (9, 20))
    few, many = (torch.tensor(np.polyval([2, -3, 1, 5], axis.coordinates)).float() for axis in (coarse, fine))
    assert torch.allclose(Resampler([coarse], [fine])(few), many, atol=1e-4)
    assert torch.allclose(Resampler([fine], [coarse])(many), few, atol=1e-4)
