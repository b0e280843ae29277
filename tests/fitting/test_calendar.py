"""Dated data gets the time of year and of day as forcing, without the user supplying it."""

from datetime import datetime

import numpy as np
import pytest
import torch
import xarray as xr
from toys import labelled, quick_fit, small_plan, waves

import litepde
from litepde.cli import main
from litepde.data import calendars
from litepde.data.schema import Clock, labels
from litepde.errors import DataError, OptionError

X = 2 * np.pi * np.arange(16) / 16


def dated(dates):
    return labelled(waves(1, len(dates), diffusivity=0)).assign_coords(time=dates)


def seasons(years, calendar="standard", seed=0):
    """A monthly wave that is raised in July alone and soon forgets it, so that its state cannot foretell July."""
    dates = xr.date_range("1980-01-01", periods=12 * years, freq="MS", calendar=calendar)
    random, u = np.random.default_rng(seed), [np.sin(X)]
    for date in dates[1:]:
        u.append(0.2 * u[-1] + (date.month == 7) + 0.8 * np.sin(X) + 0.05 * np.sin(2 * X + random.uniform(0, 7)))
    return labelled(np.float32(u)[None, :, None]).assign_coords(time=dates)


def told(data, steps=3, dimensions=1, **options):
    return quick_fit(data, steps, plan=small_plan(dimensions, calendar=True), **options)


@pytest.fixture(scope="module")
def model():
    return told(seasons(12), 150)


@pytest.mark.parametrize(
    ("frequency", "periods", "resolved", "seen"),
    [
        ("YS", 9, (), ()),
        ("6MS", 9, ("year",), ("year",)),
        ("MS", 12, ("year",), ("year",)),
        ("MS", 9, ("year",), ()),
        ("D", 365, ("year",), ("year",)),
        ("6h", 40, ("year", "day"), ("day",)),
        ("12h", 730, ("year", "day"), ("year", "day")),
        ("s", 40, ("year", "day"), ()),
    ],
)
@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_cycles_follow_from_the_step_and_the_span(frequency, periods, resolved, seen, calendar):
    data = litepde.open_dataset(dated(xr.date_range("2001", periods=periods, freq=frequency, calendar=calendar)))
    assert (calendars.cycles_of(data.schema), calendars.cycles_seen(data)) == (resolved, seen)


def test_undated_data_has_no_calendar():
    assert calendars.cycles_of(litepde.open_dataset(labelled(waves())).schema) == ()
    model = told(waves())
    assert not model.schema.forcing
    with pytest.raises(OptionError, match="no use for --date"):
        model.rollout(waves()[:, :1], 1, date="2001-01-01")


def test_a_date_only_labels_the_predictions_of_a_model_that_is_not_told_it(tmp_path):
    model, start = quick_fit(seasons(3)), waves(1, 1) / 10
    expected = model.rollout(start, 2)
    assert np.array_equal(model.rollout(start, 2, date="1999-12"), expected)
    written = xr.load_dataset(model.predict(start, 2, date="1999-12", out=tmp_path / "future.nc", quiet=True))
    assert np.array_equal(written.u, expected[:, :, 0]) and written.time.dt.month.values.tolist() == [1, 2]


@pytest.mark.parametrize("calendar", ["standard", "noleap", "all_leap", "360_day", "julian"])
def test_the_channels_agree_with_xarrays_reading_of_each_calendar(calendar):
    dates = xr.DataArray(xr.date_range("1999-11-01", periods=200, freq="79h", calendar=calendar)).dt
    day = dates.hour / 24
    year = (dates.dayofyear - 1 + day) / dates.days_in_year
    expected = [wave(2 * np.pi * share) for share in (year, day) for wave in (np.sin, np.cos)]
    found = calendars.phases(dates._obj.values, Clock(calendar=calendar), ("year", "day"))
    assert found == pytest.approx(np.transpose(expected), abs=1e-6)


def test_the_season_foretells_what_the_state_cannot(model):
    new = seasons(3, seed=1)
    blind = quick_fit(seasons(12), 150)

    def error(fitted):
        future = fitted.rollout(new.isel(time=[0]), 35)
        return float(np.sqrt(((future.u - new.u) ** 2).mean()))

    assert labels(model.schema.forcing) == ["sin(time of year)", "cos(time of year)"]
    assert error(model) < 0.4 * error(blind)
    assert model.evaluate(new).mean("mse") == pytest.approx(error(model) ** 2, rel=1e-3)


def test_dates_may_come_from_the_data_from_the_call_or_from_another_calendar(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("litepde.stepping.rollout.STREAMED_VALUES", 80)
    model.save("model")
    loaded, series = litepde.load("model"), seasons(3, seed=1)
    start = series.isel(time=[3, 4])
    bare, expected = start.u.values[:, :, None], model.rollout(start, 26).u.values[:, :, None]
    for date in ("1980-04", "2300-04-16 12:00", datetime(1980, 4, 1), start.time[0], start.time.values[:1]):
        assert np.array_equal(loaded.rollout(bare, 26, date=date), expected)
    assert np.array_equal(loaded.rollout(torch.tensor(bare), 26, date="1980-04-01"), expected)
    assert np.array_equal(loaded.predict(series, 26, start=4).u, expected[:, :, 0])
    other = start.assign_coords(time=xr.date_range("0005-04-01", periods=2, freq="MS", calendar="360_day"))
    assert np.array_equal(loaded.rollout(other, 26).u, expected[:, :, 0])
    both = loaded.rollout(bare.repeat(2, 0), 26, date=["1980-04", "1980-10"])
    assert np.allclose(both[0], expected[0], atol=1e-5) and not np.allclose(both[1], expected[0], atol=0.3)

    np.save("start.npy", bare)
    main(["predict", "model", "start.npy", "--steps", "20", "--date", "1980-04-01", "--out", "future.nc"])
    assert np.array_equal(xr.load_dataset("future.nc").time, series.time[5:25])
    assert np.array_equal(loaded.rollout("future.nc", 6), expected[:, 20:])
    assert loaded.evaluate(series.u.values[:, :, None], date="1980-01-01").vrmse == loaded.evaluate(series).vrmse


def test_missing_wrong_or_double_dates_are_refused(model):
    start = seasons(1).isel(time=[0])
    bare = start.u.values[:, :, None]
    with pytest.raises(DataError, match="time of year, and a bare array has no dates"):
        model.rollout(bare, 1)
    with pytest.raises(DataError, match="has no dates"):
        model.evaluate(waves(1))
    for date in ("2001-02-30", "July", 5.5):
        with pytest.raises(OptionError, match="is no date"):
            model.rollout(bare, 1, date=date)
    with pytest.raises(OptionError, match="not 2"):
        model.rollout(bare, 1, date=["2001-01", "2001-02"])
    with pytest.raises(OptionError, match="dates of its own"):
        model.rollout(start, 1, date="2001-01")
    with pytest.raises(DataError, match=r"--test: .* has no dates"):
        told(seasons(3), test=waves(1))


def test_the_calendar_follows_the_users_forcing_in_memory_and_streamed():
    data = dated(xr.date_range("2001-01-01", periods=120, freq="3h", calendar="noleap"))
    data["wind"] = data.u.roll(x=3) ** 2
    model, streamed = (told(data, forcing="wind", frames="1::2", memory=memory) for memory in ("1GB", 0))
    assert labels(model.schema.forcing) == ["wind", "sin(time of day)", "cos(time of day)"]
    future = model.predict(data, 5, start=2, frames="1::2").u.values
    assert np.array_equal(streamed.predict(data, 5, start=2, frames="1::2").u, future)
    given = {"forcing": {"wind": data.wind.values[:, 5::2]}, "date": "2001-01-01T15:00"}
    assert np.array_equal(model.rollout(data.u.values[:, 5:6, None], 5, **given)[:, :, 0], future)
    with pytest.raises(DataError, match="forcing ends early"):
        model.predict(data, 5, frames="1::2")
    with pytest.raises(DataError, match="forcing ends early"):
        model.rollout(data.u.values[:, 5:6, None], 70, **given)


def test_sea_surface_temperature_is_stepped_by_its_own_months(samples):
    path = samples / "ostia_monthly.nc"
    model, u = told(path, dimensions=2), litepde.open_dataset(path).to_numpy()
    future = model.predict(path, 3)
    assert np.array_equal(model.rollout(u[:, -1:], 3, date="2010-09-16"), future, equal_nan=True)
    assert not np.array_equal(model.rollout(u[:, -1:], 3, date="2010-03-16"), future, equal_nan=True)
    assert np.isfinite(model.scores.vrmse)
