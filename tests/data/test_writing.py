"""Labelled predictions, in memory and on disk."""

import tracemalloc

import numpy as np
import pytest
import xarray as xr
from made_data import labelled, waves

from litepde import open_dataset
from litepde.data.matching import open_like
from litepde.data.writing import check_format, to_xarray, write_prediction
from litepde.errors import OutputError

SUFFIXES = [".nc", ".h5", ".npz", ".mat", ".pt"]


def in_chunks(values):
    return (
        (i, j, values[i : i + 2, j : j + 3]) for i in range(0, len(values), 2) for j in range(0, values.shape[1], 3)
    )


def variants():
    whole = labelled(t=12, nx=12)
    yield whole
    yield whole.isel(trajectory=0).assign(u=lambda data: data.u * (1 + 2j))
    yield whole.assign_coords(time=xr.date_range("2000", periods=12, freq="MS", calendar="360_day"))
    yield whole.assign_coords(time=xr.date_range("2000", periods=12, freq="6h")).rename(u="speed (x/y)")


@pytest.mark.parametrize("whole", list(variants()))
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_written_prediction_reopens_as_the_rest_of_the_run(tmp_path, suffix, whole):
    data, rest = open_dataset(whole, frames=":6"), open_dataset(whole, frames="4:")
    path = tmp_path / f"future{suffix}"
    write_prediction(path, data, in_chunks(rest.to_channels()), steps=8, last_given=[3] * len(data))
    np.testing.assert_array_equal(open_dataset(path).to_numpy(), rest.to_numpy())
    back = open_like(data.schema, path)
    assert back.schema.axes == data.schema.axes
    for ours, theirs in zip(back, rest, strict=True):
        for part in ("frames", "static", "parameters", "times"):
            np.testing.assert_array_equal(getattr(ours, part)(), getattr(theirs, part)())


def test_netcdf_looks_natural_in_xarray(tmp_path):
    write_prediction(
        tmp_path / "f.nc", open_dataset(labelled()), in_chunks(waves()[:, 2:]), steps=7, last_given=[1] * 3
    )
    with xr.open_dataset(tmp_path / "f.nc") as written:
        xr.testing.assert_equal(written[["u", "v", "Re"]], labelled()[["u", "v", "Re"]].isel(time=slice(2, None)))
        assert written.u.units == "m/s"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_trajectories_that_start_at_different_times(tmp_path, suffix):
    data = open_dataset(labelled())
    write_prediction(tmp_path / f"f{suffix}", data, in_chunks(waves()), steps=9, last_given=[0, 4, 8])
    assert [t.times()[0] for t in open_like(data.schema, tmp_path / f"f{suffix}")] == [0.5, 2.5, 4.5]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_steady_predictions_have_no_time(tmp_path, suffix):
    data = open_dataset({"x": waves(20)[:, 0, 0], "y": waves(20)[:, 1, 0]}, inputs="x", targets="y")
    write_prediction(tmp_path / f"f{suffix}", data, in_chunks(data.to_channels()), steps=1, last_given=[0] * 20)
    np.testing.assert_array_equal(open_like(data.schema, tmp_path / f"f{suffix}").to_numpy(), data.to_numpy())


def test_npy_is_the_standard_array(tmp_path):
    data = open_dataset(waves() * (1 + 1j))
    write_prediction(tmp_path / "f.npy", data, in_chunks(data.to_channels()), steps=9, last_given=[0] * 3)
    np.testing.assert_array_equal(np.load(tmp_path / "f.npy"), waves() * (1 + 1j))


@pytest.mark.parametrize("suffix", [".nc", ".npy"])
def test_long_predictions_are_streamed(tmp_path, suffix):
    data, block = open_dataset(waves(1, nx=64, ny=64)), waves(1, 10, 64, 64)
    write_prediction(tmp_path / f"warm{suffix}", data, [(0, 0, block)], steps=10, last_given=[0])
    tracemalloc.start()
    write_prediction(
        tmp_path / f"f{suffix}", data, ((0, s, block) for s in range(0, 400, 10)), steps=400, last_given=[0]
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * block.nbytes


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".npy"])
def test_a_failed_prediction_leaves_no_file(tmp_path, suffix):
    def failing():
        yield 0, 0, waves()[:, :1]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_prediction(tmp_path / f"f{suffix}", open_dataset(waves()), failing(), steps=2, last_given=[0] * 3)
    assert not list(tmp_path.iterdir())


def test_an_unknown_format_lists_the_known(tmp_path):
    with pytest.raises(OutputError, match=r"\.nc, \.h5"):
        check_format(tmp_path / "future.csv")


@pytest.mark.parametrize(
    "shape",
    [
        lambda d: d,
        lambda d: d.transpose("y", "trajectory", "x", "time").sortby("y", ascending=False),
        lambda d: d.rename(trajectory="member", u="U").assign_coords(member=[4, 5, 6]).expand_dims(run=2),
        lambda d: d.isel(trajectory=0).expand_dims(level=[5], axis=1),
        lambda d: d[["v", "u"]].to_dataarray("channel").transpose(..., "channel"),
        lambda d: d.to_dataarray("channel", name="flow").drop_vars("channel"),
        lambda d: d.to_dataarray("channel").to_dataset(name="flow"),
    ],
)
def test_xarray_comes_back_in_the_form_it_was_given(shape):
    whole = shape(labelled()[["u", "v"]])
    schema = open_dataset(labelled()[["u", "v"]]).schema
    options = {"fields": "flow"} if getattr(whole, "name", None) == "flow" else {}
    future = open_like(schema, whole, frames="3:", **options).to_channels()
    given = whole.isel(time=slice(3))
    data = open_like(schema, given, **options)
    xr.testing.assert_equal(
        to_xarray(data, future, last_given=[2] * len(data), like=given), whole.isel(time=slice(3, None))
    )


def test_a_frame_without_a_time_axis_gains_one():
    given = labelled().u.isel(time=2)
    data = open_like(open_dataset(labelled().u).schema, given, starts_only=True)
    result = to_xarray(data, waves()[:, 3:, :1], last_given=[0] * 3, like=given)
    xr.testing.assert_identical(result, labelled().u.isel(time=slice(3, None)))


def test_steady_xarray_inputs_give_labelled_targets():
    pairs = labelled().isel(time=0, drop=True)
    schema = open_dataset(pairs, inputs="u", targets="v").schema
    for given in (pairs[["u"]], pairs.u):
        result = to_xarray(
            open_like(schema, given, starts_only=True), waves()[:, :1, 1:], last_given=[0] * 3, like=given
        )
        xr.testing.assert_identical(result if isinstance(given, xr.DataArray) else result.v, pairs.v)


def test_a_dataset_becomes_the_xarray_it_came_from():
    whole = labelled().assign(inlet=("time", np.arange(9.0)))
    xr.testing.assert_equal(
        open_dataset(whole, forcing="inlet").to_xarray().assign(bed=lambda d: d.bed[0], inlet=lambda d: d.inlet[0]),
        whole,
    )
