"""The public sample files, each read as its authors meant it."""

import json

import numpy as np
import pytest
import scipy.io
import xarray as xr

from litepde import open_dataset
from litepde.data.describing import describe, examine, summary
from litepde.data.matching import open_like
from litepde.errors import DataError


@pytest.mark.parametrize(
    ("file", "name", "step", "boundary"),
    [
        ("burgers_shock.mat", "usol", 0.01, "wall"),
        ("NLS.mat", "uu", np.pi / 400, "periodic"),
        ("kuramoto_sivishinky.mat", "uu", 0.4, "periodic"),
    ],
)
def test_matlab_files_are_one_trajectory_with_time_last(samples, file, name, step, boundary):
    data = open_dataset(samples / file)
    np.testing.assert_array_equal(data.to_numpy(), scipy.io.loadmat(samples / file)[name].T[None, :, None])
    (axis,) = data.schema.axes
    assert axis.boundaries == (boundary, boundary)
    assert not axis.repeats_end
    assert data.schema.clock.step == pytest.approx(step)


def test_burgers_trajectories_are_told_by_their_first_frame(samples):
    data = open_dataset(samples / "burgers_train_16.pt")
    assert data.to_numpy().shape == (800, 17, 1, 16)
    assert data.schema.axes[0].periodic
    assert data.schema.static == data.schema.parameters == ()
    assert data.schema.constants == {"visc": pytest.approx(0.01)}
    assert "x: a copy of the first frame" in describe(data)


def test_darcy_is_steady_pairs_at_two_resolutions(samples):
    with pytest.raises(DataError, match="--inputs x --targets y"):
        open_dataset(samples / "darcy_train_16.pt")
    data = open_dataset(samples / "darcy_train_16.pt", inputs="x", targets="y")
    assert data.schema.steady
    assert data.to_numpy().shape == (1000, 1, 1, 16, 16)
    assert not any(axis.periodic for axis in data.schema.axes)
    finer = open_like(data.schema, samples / "darcy_test_32.pt")
    assert set(np.unique(finer.trajectories[0].static())) == {0, 1}
    assert finer.to_numpy().shape == (50, 1, 1, 32, 32)


@pytest.mark.parametrize(
    ("file", "name", "months", "periodic", "missing"),
    [
        ("A1B_north_america.nc", "air_temperature", 12, [False, False], 0),
        ("ostia_monthly.nc", "surface_temperature", 1, [False, True], 0.26),
    ],
)
def test_climate_files_agree_with_xarray(samples, file, name, months, periodic, missing):
    data = open_dataset(samples / file)
    with xr.open_dataset(samples / file) as peer:
        np.testing.assert_array_equal(data.to_numpy(), peer[name].values[None, :, None])
        np.testing.assert_array_equal(data.trajectories[0].times(), peer.time.values)
        assert open_dataset(peer).schema == data.schema
    assert np.isnan(data.to_numpy()).mean() == pytest.approx(missing, abs=0.01)
    assert [axis.periodic for axis in data.schema.axes] == periodic
    assert data.schema.clock.months == months
    assert data.schema.axes[0].latitude
    assert data.schema.static == data.schema.parameters == data.schema.forcing == ()
    assert "time_bnds" in describe(data)
    assert json.loads(json.dumps(summary(examine(data)), allow_nan=False))["fields"][0]["units"] == "K"
