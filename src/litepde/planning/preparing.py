"""From what the user pointed at to the `Task` that training takes: read, split, reduce, check, measure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any, NamedTuple

from litepde import display
from litepde.data import calendars
from litepde.data.blocks import fingerprint, hold, size_in_bytes
from litepde.data.dataset import Dataset
from litepde.data.describing import describe
from litepde.data.formats import is_place, locate
from litepde.data.matching import open_like
from litepde.data.opening import open_dataset
from litepde.data.splits import VALID_MARKS, Split, marks, split
from litepde.data.statistics import common_mask, measure
from litepde.errors import DataError
from litepde.evaluation.scoring import scored_fields
from litepde.plan import Model, Plan, Reduction
from litepde.planning.reduction import reduced
from litepde.planning.request import Request
from litepde.training.validation import Task


class Origin(NamedTuple):
    """One dataset as the user gave it."""

    data: Any
    valid: Any = None
    test: Any = None
    name: str | None = None


def named_origins(datasets: Sequence[Any] | Mapping[str, Any]) -> list[Origin]:
    if isinstance(datasets, Mapping):
        return [Origin(data, name=str(name)) for name, data in datasets.items()]
    names = [locate(data).name if is_place(data) else "data" for data in datasets]
    return [
        Origin(data, name=name if names.count(name) == 1 else f"{name} {number + 1}")
        for number, (name, data) in enumerate(zip(names, datasets, strict=True))
    ]


def _in_memory(parts: Split, room: int) -> Split:
    """Hold the parts that fit, those that are read most often first."""
    held = {}
    for name, part in (("train", parts.train), ("valid", parts.valid), ("test", parts.test)):
        if (room := room - size_in_bytes(part)) >= 0:
            held[name] = hold(part)
    return replace(parts, **held)


def _held_out(option: str, data: Dataset, given: Any, reading: Mapping[str, Any]) -> Dataset | None:
    # The schema carries the other options.
    shared = ("frames",) if isinstance(given, Dataset) else ("frames", "files", "table")
    options: dict[str, Any] = {name: reading.get(name) for name in shared}
    try:
        return None if given is None else open_like(data.schema, given, **options)
    except DataError as error:
        advice = "To read it with options of its own, pass what litepde.open_dataset returns."
        raise DataError(f"--{option}: {error} {advice}") from error


def _task(origin: Origin, request: Request, saved: Plan | None, room: int) -> Task:
    data = open_dataset(origin.data, **request.reading)
    display.say(describe(data), quiet=request.quiet)
    valid, test = (_held_out(name, data, getattr(origin, name), request.reading) for name in ("valid", "test"))
    if valid and valid.schema.grid != data.schema.grid:
        raise DataError(
            f"--valid has the grid {valid.schema.grid}, and the training data {data.schema.grid}. Validate on the "
            "same grid; another resolution can go to --test."
        )
    reduction, seed = (saved.data, saved.seed) if saved else (request.reduction, request.first_seed)
    whole = split(data, valid=valid, test=test)
    parts, holes = reduced(whole, reduction, seed), common_mask([whole.train, whole.valid, whole.test])
    known = marks(reduced(whole, Reduction(trajectories=reduction.trajectories, sample=reduction.sample), seed).train)
    if test and frozenset(known).intersection(marks(test)):
        display.say("Note: --test holds training trajectories, so the scores flatter the model.", quiet=request.quiet)
    grid = parts.train.schema.grid
    coarser = f"; trained on {'×'.join(map(str, grid))} cells" if grid != data.schema.grid else ""
    display.say(f"Split: {parts}{coarser}.", quiet=request.quiet)

    record, parts = parts.record() | {VALID_MARKS: marks(whole.valid)}, _in_memory(parts, room)
    prints = "".join(fingerprint(part) for part in (parts.train, parts.valid, parts.test))
    statistics = replace(measure(parts.train), holes=holes)
    scored_fields(data.schema, statistics.scales)
    name = origin.name or PurePath(data.trajectories[0].source.name).name
    return Task(name, parts, statistics, prints, tuple(known), record)


def prepare(origins: Sequence[Origin], request: Request, saved: Plan | None) -> list[Task]:
    """Return a task for each dataset. `saved` is the plan of a run that is being resumed."""
    tasks = [_task(origin, request, saved, request.room // len(origins)) for origin in origins]
    dimensions = {task.name: len(task.split.train.schema.axes) for task in tasks}
    if request.bases:
        dimensions["the base model"] = len(next(iter(request.bases.values())).axes)
    if len(set(dimensions.values())) > 1:
        found = ", ".join(f"{name} is {count}D" for name, count in dimensions.items())
        raise DataError(f"One network cannot serve grids of different dimensions: {found}. Fit them separately.")
    return tasks


def for_model(task: Task, model: Model) -> Task:
    """Return the task with the time of year and of day as forcing, if the model is to be told them."""
    parts = task.split
    if not (model.calendar and model.conditioning) or calendars.cycles_given(parts.train.schema):
        return task
    channels = calendars.channels_of(calendars.cycles_seen(parts.train))
    if not channels:
        return task
    schema, dated = parts.train.schema.model_copy(update={"forcing": channels}), {}
    for name in ("train", "valid", "test"):
        part = getattr(parts, name)
        if not all(calendars.own_dates(trajectory) is not None for trajectory in part):
            raise DataError(
                f"--{name}: {part.name} has no dates, and the model is to be told the time of year or of day. Give "
                "data with dates, or a plan with calendar = false."
            )
        dated[name] = calendars.with_calendar(part, schema)
    scales = task.statistics.scales | {channel.label: calendars.SCALE for channel in channels}
    return replace(task, split=replace(parts, **dated), statistics=replace(task.statistics, scales=scales))
