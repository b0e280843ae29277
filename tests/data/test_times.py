"""Time steps, dates and their continuation."""

import numpy as np
import pytest
import xarray as xr
from made_data import labelled

from litepde import open_dataset
from litepde.data.times import continue_times, months_of
from litepde.errors import DataError


def timed(times, **options):
    return open_dataset(labelled(t=len(times)).assign_coords(time=times), **options)


def test_jitter_and_rounding_count_as_even():
    jitter = np.random.default_rng(0).uniform(-0.025, 0.025, 20)
    assert timed(0.1 * (np.arange(20) + jitter)).schema.clock.step == pytest.approx(0.1, rel=0.01)
    assert timed((3e4 + 0.01 * np.arange(30)).astype("f4")).schema.clock.step == pytest.approx(0.01, rel=0.02)


@pytest.mark.parametrize("late", [[3, 4, 5, 6, 7], [1, 2, 3, 4, 5]])
def test_a_gap_or_a_repeat_is_shown_with_the_frames_that_avoid_it(late):
    times = np.array([0.0, 1, *late])
    with pytest.raises(DataError, match=r"from frame 1 .* to frame 2 .*--frames 2:7"):
        timed(times)
    assert timed(times, frames="2:7").schema.clock.step == 1


def test_skipping_frames_lengthens_the_step():
    assert timed(np.arange(9) / 2, frames="1::3").schema.clock.step == 1.5
    assert timed(xr.date_range("2001", periods=12, freq="MS"), frames=slice(0, None, 3)).schema.clock.months == 3


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize("frequency", ["6h", "D", "10D", "MS", "ME", "QS", "YS"])
def test_dates_continue_as_xarray_counts_them(calendar, frequency):
    dates = xr.date_range("1999-11-01", periods=40, freq=frequency, calendar=calendar)
    data = timed(dates[:9])
    past = data.trajectories[0].times()
    assert list(continue_times(past, data.schema.clock, 31)) == list(dates[9:].values)
    assert list(months_of(past)) == [date.month - 1 for date in dates[:9]]


def test_the_middles_of_months_continue_as_middles():
    edges = xr.date_range("2003", periods=31, freq="MS").values
    middles = edges[:-1] + np.diff(edges) // 2
    data = timed(middles[:10])
    np.testing.assert_array_equal(continue_times(middles[:10], data.schema.clock, 20), middles[10:])


def test_a_missing_month_is_shown():
    with pytest.raises(DataError, match=r"frame 4 .*2001-05.* frame 5 .*2001-07"):
        timed(xr.date_range("2001", periods=12, freq="MS").delete(5))


def test_times_that_are_not_dates_keep_their_units(tmp_path):
    data = labelled()
    data.time.attrs["units"] = "months since 2000-01-01"
    data.to_netcdf(tmp_path / "m.nc", engine="scipy")
    clock = open_dataset(tmp_path / "m.nc").schema.clock
    assert (clock.step, clock.units, clock.calendar) == (0.5, "months", None)
