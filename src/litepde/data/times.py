"""Time axes of numbers, `datetime64` or `cftime` dates: their step, their months, and their future."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from litepde.data.dataset import Trajectory
from litepde.data.schema import Clock
from litepde.errors import DataError

JITTER = 0.08
"""How far a step may be from the usual one, as a share of it. Adaptive solvers leave a few percent."""
DAYS_IN_MONTH = 365.2425 / 12


def is_dated(times: np.ndarray) -> bool:
    return times.dtype.kind == "M" or (times.dtype == object and hasattr(times.flat[0], "month"))


def elapsed(times: np.ndarray) -> Float[np.ndarray, " time"]:
    """Return the time since the first frame, in days for dates and durations."""
    if times.dtype.kind in "Mm":
        times = _in_days_or_finer(times)
        return (times - times[0]) / np.timedelta64(1, "D")
    if is_dated(times):
        return np.array([(time - times[0]) / timedelta(days=1) for time in times])
    return times.astype(float) - float(times[0])


def _in_days_or_finer(times: np.ndarray) -> np.ndarray:
    coarse = np.datetime_data(times.dtype)[0] in "YMWDhm"
    return times.astype(f"{times.dtype.kind}8[s]") if coarse else times


def _month_counts(times: np.ndarray) -> np.ndarray:
    """Return the months since the start of year 0."""
    if times.dtype.kind == "M":
        return times.astype("datetime64[M]").astype(int) + 1970 * 12
    return np.array([time.year * 12 + time.month - 1 for time in times.flat], int).reshape(times.shape)


def months_of(times: np.ndarray) -> Int[np.ndarray, " time"]:
    """Return the month of each date, from 0 for January to 11."""
    return _month_counts(np.asarray(times)) % 12


def _month_starts(counts: np.ndarray, like: np.ndarray) -> np.ndarray:
    if like.dtype.kind == "M":
        return (counts - 1970 * 12).astype("datetime64[M]").astype(like.dtype)
    midnight = like[0].replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    return np.array([midnight.replace(year=int(count) // 12, month=int(count) % 12 + 1) for count in counts])


def _month_parts(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the days since the month began, and the days that it has."""
    counts = _month_counts(times)
    starts, ends = _month_starts(counts, times), _month_starts(counts + 1, times)
    day: Any = np.timedelta64(1, "D") if times.dtype.kind == "M" else timedelta(days=1)
    return ((times - starts) / day).astype(float), ((ends - starts) / day).astype(float)


def share_of_year(times: np.ndarray) -> Float[np.ndarray, " time"]:
    """Return how much of its year has passed at each date, in the dates' own calendar."""
    times = _in_days_or_finer(times) if times.dtype.kind == "M" else times
    januaries = _month_counts(times) // 12 * 12
    starts, ends = _month_starts(januaries, times), _month_starts(januaries + 12, times)
    return ((times - starts) / (ends - starts)).astype(float)


def share_of_day(times: np.ndarray) -> Float[np.ndarray, " time"]:
    """Return how much of its day has passed at each date."""
    if times.dtype.kind == "M":
        return (times - times.astype("datetime64[D]")) / np.timedelta64(1, "D")
    return np.array([(time.hour * 60 + time.minute) * 60 + time.second for time in times]) / 86400


def _whole_months(times: np.ndarray) -> int | None:
    steps = np.diff(_month_counts(times))
    if steps[0] < 1 or (steps != steps[0]).any():
        return None
    into, length = _month_parts(_in_days_or_finer(times) if times.dtype.kind == "M" else times)
    return int(steps[0]) if min(np.ptp(into), np.ptp(length - into)) <= 2 else None


def _even_step(trajectory: Trajectory, times: np.ndarray) -> tuple[float, int | None]:
    """Return the mean step, and that in months if it is a whole number of them."""
    since = elapsed(times)
    steps = np.diff(since)
    if is_dated(times) and (months := _whole_months(times)):
        return float(steps.mean()), months
    usual = np.median(np.nan_to_num(steps))
    rounding = 2 * np.spacing(np.abs(times).max()) if times.dtype.kind == "f" else 0
    uneven = np.flatnonzero(~((np.abs(steps - usual) <= JITTER * usual + rounding) & (steps > 0)))
    # Calendar months differ by up to a tenth, and a gap among them is what should be shown.
    if is_dated(times) and 28 <= usual <= 31:
        uneven = np.flatnonzero(~((steps >= 27) & (steps <= 32))) if uneven.size else uneven
    if uneven.size:
        at, span = int(uneven[0]), trajectory.span
        edges = [-1, *uneven, len(steps)]
        longest = int(np.diff(edges).argmax())
        even = span[edges[longest] + 1 : edges[longest + 1] + 1]
        fix = f"--frames {even.start}:{even[-1] + 1}{f':{even.step}' if even.step > 1 else ''}"
        raise DataError(
            f"The time steps of {trajectory} are uneven: from frame {span[at]} (time {times[at]}) to frame "
            f"{span[at + 1]} (time {times[at + 1]}) is {steps[at]:.6g}, where the usual step is {usual:.6g}. A "
            f"model takes steps of one size. Interpolate to even times, or use an even stretch, such as {fix}."
        )
    return float(steps.mean()), None


def measure_clock(clock: Clock, trajectories: Iterable[Trajectory]) -> Clock:
    """Return the clock with the step that the trajectories' times show, which must be even and shared."""
    measured: dict[tuple[int, range], tuple[Trajectory, np.ndarray, float, int | None]] = {}
    for trajectory in trajectories:
        stored = trajectory.source.times(trajectory.index)
        if stored is None:
            continue
        if clock.calendar is None and is_dated(stored):
            calendar = getattr(stored[0], "calendar", "standard")
            clock = clock.model_copy(update={"calendar": calendar})
        if len(trajectory) > 1 and (key := (id(stored), trajectory.span)) not in measured:
            measured[key] = (trajectory, stored, *_even_step(trajectory, stored[trajectory.span]))
    if not measured:
        return clock
    owners, _, steps, months = zip(*measured.values(), strict=True)
    shortest, longest = int(np.argmin(steps)), int(np.argmax(steps))
    in_months = months[0] if len(set(months)) == 1 else None
    if not in_months and steps[longest] > (1 + JITTER) * steps[shortest]:
        raise DataError(
            f"The time step is {steps[shortest]:.6g} in {owners[shortest]} but {steps[longest]:.6g} in "
            f"{owners[longest]}. A model takes steps of one size: bring them to the same, or fit them apart."
        )
    step = np.average(steps, weights=[len(owner) - 1 for owner in owners])
    return clock.model_copy(update={"step": float(f"{step:.12g}"), "months": in_months})


def faster(clock: Clock, factor: int) -> Clock:
    """Return the clock of frames that are this many times closer."""
    months = clock.months // factor if clock.months and clock.months % factor == 0 else None
    return clock.model_copy(update={"step": clock.step and clock.step / factor, "months": months})


def continue_times(times: np.ndarray, clock: Clock, steps: int) -> np.ndarray | None:
    """Return the times of the `steps` frames that follow `times`, or None if the step is unknown.

    Calendar months keep their place in the month: its start, its middle, its end or a fixed day.
    """
    if clock.step is None:
        return None
    ahead = np.arange(1, steps + 1)
    if times.dtype.kind in "iuf":
        whole = times.dtype.kind != "f" and float(clock.step).is_integer()
        return int(times[-1]) + ahead * int(clock.step) if whole else float(times[-1]) + ahead * clock.step
    if times.dtype.kind in "Mm":
        # Nanoseconds would overflow in the year 2262.
        times = times.astype(f"{times.dtype.kind}8[us]")
    if not (clock.months and is_dated(times)):
        # The step was rounded to 12 digits, and most are whole seconds.
        return times[-1] + _durations(ahead * round(clock.step * 86400, 6) / 86400, times)
    counts = _month_counts(times)[-1] + ahead * clock.months
    starts = _month_starts(counts, times)
    into, length = _month_parts(times[-12:])
    lengths = _month_parts(starts)[1]
    if (length - into <= 1).all():
        days = lengths - (length - into)[-1]
    elif np.allclose(into, length / 2):
        days = lengths / 2
    else:
        days = np.minimum(into[-1], lengths - 1 + into[-1] % 1)
    return starts + _durations(days, times)


def _durations(days: np.ndarray, like: np.ndarray) -> np.ndarray:
    durations = np.round(days * 86400e6).astype("timedelta64[us]")
    return durations.astype(object) if like.dtype == object else durations
