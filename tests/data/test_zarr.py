import sys

import numpy as np
import pytest
from made_data import labelled, names, waves

from litepde import open_dataset
from litepde.data.formats import is_data, is_store, read_path
from litepde.errors import DataError

zarr = pytest.importorskip("zarr")
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")
versions = pytest.mark.parametrize("version", [2, 3])


@versions
def test_a_store_from_xarray_reads_like_the_object(tmp_path, version):
    original = labelled()
    original.to_zarr(tmp_path / "store", zarr_format=version)
    assert is_store(tmp_path / "store") and is_data(tmp_path / "store") and not is_store(tmp_path)
    data, expected = open_dataset(tmp_path / "store"), open_dataset(original)
    assert data.schema == expected.schema
    np.testing.assert_array_equal(data.to_numpy(), waves())
    assert [trajectory.parameters().item() for trajectory in data] == [100, 200, 300]


@versions
def test_packing_missing_values_dates_and_labels_are_decoded(tmp_path, version):
    original = labelled()[["u", "v"]].assign_coords(time=np.datetime64("2001-01-01", "D") + 2 * np.arange(9))
    original = original.to_dataarray("field").astype(float).to_dataset(name="state")
    original["state"][..., 2, 3] = np.nan
    expected = np.moveaxis(original["state"].values, 0, 2)
    for name, encoding in {
        "packed": {"dtype": "int16", "scale_factor": 1e-3, "_FillValue": -32000},
        "filled": {"_FillValue": -999.0},
    }.items():
        original.to_zarr(tmp_path / name, zarr_format=version, encoding={"state": encoding})
        data = open_dataset(tmp_path / name)
        assert names(data.schema.fields) == ["u", "v"]
        assert data.schema.clock.step == 2
        np.testing.assert_allclose(data.to_numpy(), expected, atol=6e-4)


@versions
def test_bare_arrays_and_groups_are_read_and_zeros_are_not_missing(tmp_path, version):
    values = waves().round()
    zarr.save_array(tmp_path / "bare.zarr", values, zarr_format=version)
    np.testing.assert_array_equal(open_dataset(tmp_path / "bare.zarr").to_numpy(), values)
    group = zarr.open_group(tmp_path / "group.zarr", zarr_format=version, attributes={"viscosity": 0.5})
    dims = {"_ARRAY_DIMENSIONS": ["trajectory", "time", "x", "y"]}
    group.create_array("results/h", data=values[:, :, 0], fill_value=0, attributes=dims)
    data = open_dataset(tmp_path / "group.zarr")
    assert (names(data.schema.fields), data.schema.constants) == (["h"], {"viscosity": 0.5})
    np.testing.assert_array_equal(data.to_numpy(), values[:, :, :1])


def test_chunks_are_read_only_when_needed_and_a_damaged_one_is_named(tmp_path):
    labelled().to_zarr(tmp_path / "a.zarr", zarr_format=2, encoding={"u": {"chunks": (1, 1, 16, 12)}})
    data = open_dataset(tmp_path / "a.zarr")
    (tmp_path / "a.zarr/u/1.4.0.0").write_bytes(b"damaged" * 9)
    np.testing.assert_array_equal(data.trajectories[1].frames(0, 4), waves()[1, :4])
    with pytest.raises(DataError, match=r"a\.zarr cannot be read"):
        data.trajectories[1].frames(4, 5)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    zarr.save_array(tmp_path / "a.zarr", waves())
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(DataError, match=r"pip install '\.\[zarr\]'"):
        read_path(tmp_path / "a.zarr")


def test_parts_of_chunks_are_read_as_numpy_would(tmp_path):
    values, random = waves(7, 11), np.random.default_rng(0)
    zarr.create_array(tmp_path / "u.zarr", data=values, chunks=(3, 4, 2, 5, 12))
    data = open_dataset(tmp_path / "u.zarr")
    for run, first, count, step in random.integers([0, 0, 1, 1], [7, 11, 6, 4], (40, 4)):
        frames = slice(first, first + count, step)
        np.testing.assert_array_equal(data.trajectories[run].cut(frames).frames(), values[run, frames])
