"""Coarser grids."""

import numpy as np
import pytest
from made_data import labelled, waves

from litepde import open_dataset
from litepde.data.matching import open_like
from litepde.data.reducing import coarsen, coarsen_to


def test_blocks_are_averaged_as_xarray_averages_them():
    data, peer = coarsen(open_dataset(labelled()), (4, 2)), labelled().coarsen(x=4, y=2).mean()
    np.testing.assert_allclose(data.to_numpy()[:, :, 1], peer.v, atol=1e-6)
    np.testing.assert_allclose(data.trajectories[0].static()[0], peer.bed)
    np.testing.assert_allclose(data.schema.axes[0].coordinates, peer.x)


@pytest.mark.parametrize("grid", [(8, 6), (5, 7), (16, 5), (15, 11)])
def test_any_size_keeps_the_mean_and_the_domain(grid):
    fine = open_dataset(labelled())
    coarse = coarsen_to(fine, grid)
    np.testing.assert_allclose(coarse.to_numpy().mean((3, 4)), waves().mean((3, 4)), atol=1e-5)
    assert open_like(coarse.schema, labelled()).schema.axes == fine.schema.axes
    assert open_like(fine.schema, coarse).schema.grid == grid


def test_ripples_are_filtered_and_uniform_fields_stay_uniform():
    values = np.broadcast_to(101325.1 + np.array([0, 1])[:, None] * (-1) ** np.arange(30), (1, 3, 2, 30))
    assert np.ptp(open_dataset(values, coarsen=2).to_numpy()) < 1e-9
    assert np.ptp(open_dataset(values, coarsen=7).to_numpy()[:, :, 0]) == 0


def test_masked_cells_are_left_out_of_averages():
    values = np.ones((1, 2, 1, 12)) * np.arange(12)
    values[..., [0, 4, 5, 6]] = np.nan
    np.testing.assert_allclose(open_dataset(values, coarsen=4).to_numpy()[0, 0, 0], [2, np.nan, 9.5])


def test_a_repeated_end_stays_repeated():
    x, t = np.linspace(0, 1, 33), np.arange(9.0)
    file = {"u": np.sin(2 * np.pi * x - t[:, None]), "x": x, "t": t}
    coarse = open_dataset(file, coarsen=2)
    (axis,), values = coarse.schema.axes, coarse.to_numpy()[0, :, 0]
    assert (axis.size, axis.repeats_end) == (17, True)
    np.testing.assert_allclose(values, np.sin(2 * np.pi * np.array(axis.coordinates) - t[:, None]), atol=0.006)
    assert open_like(coarse.schema, file).schema.axes[0].repeats_end


def test_uneven_cells_count_by_their_size():
    file = labelled().assign_coords(y=np.linspace(1, 2, 12) ** 3)
    fine, coarse = open_dataset(file), open_dataset(file, coarsen=(1, 2))
    widths = np.gradient(file.y)[:2]
    np.testing.assert_allclose(coarse.to_numpy()[..., 0], np.average(waves()[..., :2], -1, widths), atol=1e-6)
    assert open_like(coarse.schema, file).schema.axes == fine.schema.axes
