"""The time of year and of day, as forcing that the dates supply by themselves.

Each cycle is two channels, the sine and cosine of 2π times the share of it that has passed. They come last
in a schema's forcing, and are known there by their names.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal

import numpy as np
from jaxtyping import Float

from litepde.data.blocks import Held
from litepde.data.dataset import Dataset, Trajectory
from litepde.data.schema import Clock, Schema, Variable
from litepde.data.sources import Wrapped
from litepde.data.statistics import Scale
from litepde.data.times import continue_times, is_dated, months_of, share_of_day, share_of_year
from litepde.errors import DataError, OptionError

Cycle = Literal["year", "day"]

DAYS: dict[Cycle, float] = {"year": 360.0, "day": 1.0}
"""The length of each cycle, in the calendar that has the shortest."""
LONGEST_STEP = 0.75
"""As a share of a cycle. A longer step finds every frame at much the same point of it."""
SCALE = Scale(mean=0.0, spread=0.5**0.5, low=-1.0, high=1.0)
"""The statistics of every channel: those of a whole cycle."""


def channels_of(cycles: Sequence[Cycle]) -> tuple[Variable, ...]:
    return tuple(Variable(name=f"{f}(time of {cycle})", gridded=False) for cycle in cycles for f in ("sin", "cos"))


def cycles_of(schema: Schema) -> tuple[Cycle, ...]:
    """Return the cycles that the time step resolves: none for yearly or undated data."""
    clock = schema.clock
    if clock is None or clock.calendar is None or not clock.step:
        return ()
    return tuple(cycle for cycle, days in DAYS.items() if clock.step <= LONGEST_STEP * days)


def cycles_seen(data: Dataset) -> tuple[Cycle, ...]:
    """Return the resolved cycles that the dates go through at least once, so that they can be learned.

    Over a fortnight the time of year is only a count of the frames, and would mislead in any other month.
    """
    cycles, clock = cycles_of(data.schema), data.schema.clock
    rows = [own_dates(trajectory) for trajectory in data] if cycles else []
    if not (clock and clock.step and rows) or any(dates is None for dates in rows):
        return ()
    ends = np.concatenate([_day_numbers(dates[[0, -1]]) for dates in rows if dates is not None])
    return tuple(cycle for cycle in cycles if np.ptp(ends) + clock.step >= 0.99 * DAYS[cycle])


def cycles_given(schema: Schema) -> tuple[Cycle, ...]:
    """Return the cycles that are among a schema's forcing."""
    names = {variable.name for variable in schema.forcing}
    return tuple(cycle for cycle in DAYS if f"sin(time of {cycle})" in names)


def without_calendar(schema: Schema) -> Schema:
    """Return the schema with only the forcing that users supply."""
    count = 2 * len(cycles_given(schema))
    return schema.model_copy(update={"forcing": schema.forcing[:-count]}) if count else schema


def own_dates(trajectory: Trajectory) -> np.ndarray | None:
    times = trajectory.times()
    return times if times is not None and is_dated(times) else None


def _day_numbers(dates: np.ndarray) -> np.ndarray:
    """Count days from 1970 in the dates' own calendar, since trajectories need not share a kind of date."""
    if dates.dtype.kind == "M":
        return dates.astype("datetime64[ms]").astype(float) / 86400e3
    origin = dates[0].replace(year=1970, month=1, day=1, hour=0, minute=0, second=0, microsecond=0)
    return ((dates - origin) / timedelta(days=1)).astype(float)


def phases(dates: np.ndarray, clock: Clock, cycles: Sequence[Cycle]) -> Float[np.ndarray, "time channel"]:
    """Return the channels at these dates.

    In steps of whole months a frame stands at the middle of its month, whichever day of it is its label.
    """

    def share(cycle: Cycle) -> np.ndarray:
        if cycle == "day":
            return share_of_day(dates)
        return (months_of(dates) + 0.5) / 12 if clock.months else share_of_year(dates)

    angles = [2 * np.pi * share(cycle) for cycle in cycles]
    channels = np.array([wave(angle) for angle in angles for wave in (np.sin, np.cos)], np.float32)
    return channels.reshape(2 * len(cycles), len(dates)).T


def extended(dates: np.ndarray, clock: Clock, count: int) -> np.ndarray:
    """Return the first `count` dates of a series that begins with these."""
    later = continue_times(dates, clock, count - len(dates)) if count > len(dates) else None
    return dates[:count] if later is None else np.concatenate([dates.astype(later.dtype), later])


def first_dates(date: Any, schema: Schema, count: int, name: str) -> np.ndarray:
    """Read the `date` option, in the model's calendar, as one date for each of `count` trajectories."""
    if date is None:
        raise DataError(
            f"This model is told the time of {' and of '.join(cycles_given(schema))}, and {name} has no dates. Give "
            "data with dates, or the date of its first frame: --date 2021-01-31, or date= in Python."
        )
    if not (calendar := schema.clock and schema.clock.calendar):
        raise OptionError("This model was fitted to data without dates, so it has no use for --date.")
    import xarray

    given = np.asarray(date).ravel()
    if len(given) not in (1, count):
        raise OptionError(f"--date takes one date, or one for each of the {count} trajectories, not {len(given)}.")
    dates = []
    for text in map(str, given):
        try:
            whole_seconds = re.sub(r"(:\d\d)\.\d+$", r"\1", text)
            dates.append(xarray.date_range(whole_seconds, periods=1, calendar=calendar, use_cftime=True)[0])
        except ValueError:
            raise OptionError(
                f"--date {text!r} is no date in the model's calendar ({calendar}). Write it like 2021-01-30 or "
                "2021-01-30T06:00, with no time zone."
            ) from None
    return np.broadcast_to(np.array(dates), count)


def _after(own: np.ndarray, channels: Float[np.ndarray, "time channel"]) -> np.ndarray:
    """Put the channels after the data's own forcing, as far as that reaches."""
    length, cells = len(own) if own.shape[1] else len(channels), own.shape[2:]
    spread = np.broadcast_to(channels[:length][(..., *[None] * len(cells))], (length, channels.shape[1], *cells))
    return np.concatenate([own, spread], axis=1) if own.shape[1] else spread.copy()


class _Dated(Wrapped):
    """One trajectory, whose calendar goes on past its last frame."""

    def __init__(self, trajectory: Trajectory, dates: np.ndarray, clock: Clock, cycles: Sequence[Cycle]) -> None:
        super().__init__(trajectory.source)
        self._span, self._dates, self._clock, self._cycles = trajectory.span, dates, clock, cycles
        self._channels = np.empty((0, 2 * len(cycles)), np.float32)
        self._stated = own_dates(trajectory) is None

    def forcing(self, index: int, time: slice) -> np.ndarray:
        span = self._span
        frames = np.arange(time.start or 0, span.stop if time.stop is None else time.stop, time.step or 1)
        at = (frames - span.start) // span.step
        if at.size and at[-1] >= len(self._channels):
            count = max(len(span), 2 * len(self._channels), int(at[-1]) + 1)
            self._channels = phases(extended(self._dates, self._clock, count), self._clock, self._cycles)
        return _after(self.source.forcing(index, time), self._channels[at])

    def times(self, index: int) -> np.ndarray | None:
        if not self._stated:
            return self.source.times(index)
        # Stored frames outside the span are never asked for, and repeat a neighbour's date.
        at = (np.arange(self._span[-1] + 1) - self._span.start) // self._span.step
        return self._dates[at.clip(0)]


def with_calendar(data: Dataset, model: Schema, date: Any = None) -> Dataset:
    """Add the channels that `model` has to data that has its other forcing. `date` is for undated data."""
    cycles, clock = cycles_given(model), data.schema.clock or Clock()
    if not cycles and date is None:
        return data
    own = [own_dates(trajectory) for trajectory in data]
    rows = [dates for dates in own if dates is not None]
    if len(rows) < len(data):
        firsts = first_dates(date, model, len(data), data.name)
        clock = clock.model_copy(update={"calendar": model.clock and model.clock.calendar})
        rows = [
            extended(firsts[i : i + 1], clock, length) if dates is None else dates
            for i, (dates, length) in enumerate(zip(own, data.lengths, strict=True))
        ]
    elif date is not None:
        raise OptionError(f"{data.name} has dates of its own. Leave --date out, or change them.")
    schema = data.schema.model_copy(update={"forcing": data.schema.forcing + channels_of(cycles), "clock": clock})
    held = data.trajectories[0].source
    in_order = all(t.source is held and t.index == i for i, t in enumerate(data))
    if isinstance(held, Held) and in_order and sum(data.lengths) == len(held.all_forcing) and date is None:
        # It stays in memory as one array, from which a batch is one gather.
        channels = np.concatenate([phases(dates, clock, cycles) for dates in rows])
        sources = [replace(held, all_forcing=_after(held.all_forcing, channels))] * len(data)
    else:
        sources = [_Dated(t, dates, clock, cycles) for t, dates in zip(data, rows, strict=True)]
    trajectories = tuple(replace(t, source=source) for t, source in zip(data, sources, strict=True))
    return Dataset(schema, trajectories, data.notes)
