"""Data saved in the ways that people are used to is read as they mean it, or refused."""

import h5py
import numpy as np
import pytest
import xarray as xr
from made_data import names, waves
from scipy.io import savemat

from litepde import open_dataset
from litepde.data.matching import open_like
from litepde.errors import DataError

TIMES = np.arange(9) / 4
HOURS = np.arange(9) * np.timedelta64(6, "h")
DATES = np.datetime64("2021-01-30T00:00") + HOURS


def write(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **options)
    return path


@pytest.mark.parametrize("form", ["{}", "u_{}", "{}_u"])
def test_arrays_named_for_a_split_are_its_parts_and_not_fields(form):
    values = waves(6)
    arrays = {form.format("train"): values[:3], form.format("test"): values[3:]}
    np.testing.assert_array_equal(open_dataset(arrays, split="train").to_numpy(), values[:3])
    np.testing.assert_array_equal(open_dataset(arrays, split="test").to_numpy(), values[3:])


def test_steady_pairs_named_for_a_split():
    x, y = waves(10)[:, 0, 0], waves(10)[:, 1, 1]
    arrays = {"x_train": x[:7], "y_train": y[:7], "x_test": x[7:], "y_test": y[7:]}
    data = open_dataset(arrays, inputs="x", targets="y", split="test")
    np.testing.assert_array_equal(data.to_numpy().squeeze(), y[7:])


def test_indices_of_a_split_do_not_repeat_the_data():
    data = open_dataset({"u": waves(10), "train_index": np.arange(6), "test_index": np.arange(6, 10)})
    np.testing.assert_array_equal(data.to_numpy(), waves(10))


@pytest.mark.parametrize("form", ["Re{}/u", "runs/nu=0.{}/fields/u", "a{}_b2/u"])
def test_groups_named_for_a_parameter_are_runs(tmp_path, form):
    values = waves(fields=1)
    arrays = {form.format(number): run[:, 0] for number, run in zip((100, 250, 400), values, strict=True)}
    data = open_dataset(write(tmp_path / "sweep.h5", arrays | {"t": TIMES}))
    np.testing.assert_array_equal(data.to_numpy(), values)
    assert any("model is not told" in note for note in data.notes)


def test_groups_of_species_stay_fields():
    values = waves(1)
    data = open_dataset({"species1": {"n": values[0, :, 0]}, "species2": {"n": values[0, :, 1]}, "t": TIMES})
    np.testing.assert_array_equal(data.to_numpy(), values)


def test_many_nameless_arrays_are_runs(tmp_path):
    np.savez(tmp_path / "runs.npz", *waves(11, fields=1)[:, :, 0], t=TIMES)
    np.testing.assert_array_equal(open_dataset(tmp_path / "runs.npz").to_numpy(), waves(11, fields=1))


def test_a_matlab_struct_array_of_runs(tmp_path):
    values = waves(fields=1)
    runs = np.array([(run[:, 0], 1.0 + at) for at, run in enumerate(values)], [("u", "O"), ("nu", "O")])
    savemat(tmp_path / "runs.mat", {"runs": runs, "t": TIMES})
    data = open_dataset(tmp_path / "runs.mat")
    np.testing.assert_array_equal(data.to_numpy(), values)
    assert [trajectory.parameters().item() for trajectory in data] == [1, 2, 3]


def test_members_of_a_compound_type_are_fields(tmp_path):
    records = np.rec.fromarrays(np.moveaxis(waves(1)[0], 1, 0), names="h,q")
    data = open_dataset(write(tmp_path / "run.h5", {"state": records, "t": TIMES}))
    assert names(data.schema.fields) == ["h", "q"]
    np.testing.assert_array_equal(data.to_numpy(), waves(1))


def with_hole(value):
    values = waves()
    values[..., 4:7, 3:5] = value
    return values


@pytest.mark.parametrize("fill", [-9999, 9.969209968386869e36])
def test_a_datasets_own_fill_value_is_missing(tmp_path, fill):
    path = write(tmp_path / "sea.h5", {"u": with_hole(fill)}, fillvalue=fill)
    np.testing.assert_array_equal(open_dataset(path).to_numpy(), with_hole(np.nan))


@pytest.mark.parametrize("fill", [-999, -9999, 1e20, -1e34])
def test_a_fill_value_that_is_not_stated_is_refused_unless_masked(fill):
    with pytest.raises(DataError, match=r"in 6 cells.*missing values"):
        open_dataset(with_hole(fill))
    with pytest.raises(DataError, match="missing values"):
        open_like(open_dataset(waves()).schema, with_hole(fill))
    masked = open_dataset(with_hole(fill), mask=np.isnan(with_hole(np.nan)[0, 0, 0]))
    np.testing.assert_array_equal(masked.to_numpy(), with_hole(np.nan))


def test_large_values_are_not_taken_for_fill_values():
    for values in (np.minimum(waves() * 300, 999), waves() * 1e22, np.where(waves() > 2, 9999.0, 300)):
        np.testing.assert_array_equal(open_dataset(values).to_numpy(), values)


@pytest.mark.parametrize(("lead", "leads"), [("step", HOURS), ("prediction_timedelta", HOURS), ("lead_time", TIMES)])
def test_each_start_of_a_forecast_is_a_trajectory(lead, leads):
    values = waves(fields=1)
    forecast = xr.DataArray(values[:, :, 0], {"time": DATES[:3], lead: leads}, ("time", lead, "x", "y"))
    data = open_dataset(forecast)
    np.testing.assert_array_equal(data.to_numpy(), values)
    assert data.schema.clock.step == 0.25


def test_a_short_sweep_after_time_is_not_taken_for_fields():
    values = waves(fields=1)
    sweep = xr.DataArray(values[:, :, 0].swapaxes(0, 1), {"Re": [100, 200, 400]}, ("time", "Re", "x", "y"))
    with pytest.raises(DataError, match="--axes time,trajectory,x,y"):
        open_dataset(sweep)
    data = open_dataset(sweep, axes="time,trajectory,x,y")
    np.testing.assert_array_equal(data.to_numpy(), values)
    assert names(data.schema.parameters) == ["Re"]


def test_numbers_that_only_label_runs_are_not_parameters():
    runs = xr.DataArray(waves(fields=1)[:, :, 0], {"n": [0, 1, 2]}, ("n", "time", "x", "y"), name="u")
    schema = open_dataset(runs.to_dataset().assign_attrs(created=1.7e9, job_id=41)).schema
    assert (schema.parameters, schema.constants) == ((), {})


def test_dates_as_text_give_the_step_and_show_gaps(tmp_path):
    texts = np.datetime_as_string(DATES).astype("S")
    data = open_dataset(write(tmp_path / "even.h5", {"u": waves(), "time": texts}))
    np.testing.assert_array_equal(data.trajectories[0].times(), DATES)
    texts[-1] = b"2021-02-09 00:00"
    with pytest.raises(DataError, match="uneven"):
        open_dataset(write(tmp_path / "gap.h5", {"u": waves(), "time": texts}))


def test_a_flattened_grid_is_named_as_such():
    flat = {"u": waves()[0, :, 0].reshape(9, -1), "x": np.repeat(np.arange(16.0), 12), "t": TIMES}
    with pytest.raises(DataError, match="flattened grid"):
        open_dataset(flat)
