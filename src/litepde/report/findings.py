"""`Findings`: all that the page shows and that takes the data to find out. A model's folder keeps them."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Literal

import numpy as np
import torch

from litepde.data.blocks import frame_values, hold, spread_over
from litepde.data.dataset import Dataset
from litepde.data.schema import Record, Schema, labels
from litepde.data.statistics import Scale, scales_of
from litepde.display import counted, percent
from litepde.evaluation.ranges import limits
from litepde.evaluation.scores import Scores
from litepde.report.charts import MOST_FIELDS, shown_fields
from litepde.report.filming import Case, Film, layout, sheets, step_names
from litepde.report.physics import Conserved, Integrals, Spectra
from litepde.report.planes import Plane, quantities
from litepde.report.sheets import Panel, Sheet
from litepde.stepping.rollout import Start, Steps, stream

PICTURE_BYTES = 4_000_000
"""Before compression. As text, and with the charts, the page then stays under 10 MB."""
MOST_ROLLOUTS = 16
MOST_VALUES = 2**24
"""Fewer rollouts are examined where they would predict more numbers than this."""


class Departure(Record):
    """The first time that a prediction left the range of the training data."""

    step: int
    field: str
    rollouts: int
    """How many of those examined leave it, at any step."""
    with_truth: bool
    """The truth of that field has left it by then too."""


class Speed(Record):
    seconds: float
    """For one step of one trajectory."""
    device: str
    grid: tuple[int, ...]


class Findings(Record):
    format: Literal[1] = 1
    notes: tuple[str, ...] = ()
    """From reading the data."""
    examined: int
    sheets: tuple[Sheet, ...]
    spectra: tuple[Panel, ...]
    drifts: tuple[Panel, ...]
    conserved: tuple[Conserved, ...]
    departure: Departure | None
    speed: Speed


@dataclass
class _Rollout:
    start: Start
    name: str
    errors: np.ndarray
    rank: int
    truth: Film
    predicted: Film

    def describe(self, schema: Schema) -> str:
        pairs = zip(schema.parameters, self.start.trajectory.parameters(), strict=True)
        return ", ".join([self.name, *(f"{v.label} = {x:.4g} {v.units or ''}".strip() for v, x in pairs)])


class _Ranges:
    def __init__(self, schema: Schema, scales: dict[str, Scale], margin: float, fields: Sequence[int]) -> None:
        self.fields, self.names = list(fields), [schema.fields[i].label for i in fields]
        bounds = np.array([limits(scale, margin) for scale in scales_of(scales, schema.fields)])[self.fields]
        self.low, self.high = bounds.T[..., None]
        self.first: dict[int, np.ndarray] = {}
        """For each rollout, the first step outside, as (truth or prediction, field)."""

    def add(self, rollout: int, done: int, truth: np.ndarray, predicted: np.ndarray) -> None:
        values = np.stack([truth, predicted])[:, :, self.fields].reshape(2, len(truth), len(self.fields), -1)
        outside = ~((values >= self.low) & (values <= self.high) | np.isnan(values[0])).all(-1)
        steps = np.where(outside.any(1), done + 1 + outside.argmax(1), np.inf)
        self.first[rollout] = np.minimum(self.first.get(rollout, steps), steps)

    def departure(self) -> Departure | None:
        truth, predicted = np.stack(list(self.first.values()), 1)
        if np.isinf(predicted).all():
            return None
        # One that the truth does not explain matters more than an earlier one that it does.
        alone = np.where(predicted < truth, predicted, np.inf)
        steps = predicted if np.isinf(alone).all() else alone
        where = np.unravel_index(steps.argmin(), steps.shape)
        count = int(np.isfinite(steps).any(1).sum())
        return Departure(
            step=int(steps[where]), field=self.names[where[1]], rollouts=count, with_truth=steps is predicted
        )


def _speed(stepper: Steps, data: Dataset, start: Start) -> Speed:
    steps = min(start.steps, 4)
    (held,) = hold(data.holding([start.trajectory.cut(slice(start.given + steps))]))
    times: list[float] = []
    while len(times) < 5 and sum(times) < 0.2:
        began = perf_counter()
        for chunk in stream(stepper, data.schema, [Start(held, start.given, steps)]):
            chunk.frames.cpu()
        times.append(perf_counter() - began)
    kind = stepper.device.type
    device = f"the CPU, with {counted(torch.get_num_threads(), 'thread')}" if kind == "cpu" else kind
    device = torch.cuda.get_device_name(stepper.device) if kind == "cuda" else device
    return Speed(seconds=min(times) / steps, device=device, grid=data.schema.grid)


def _error(by_field: np.ndarray) -> str:
    return f"The error{' over all fields' * (len(by_field) > 1)} is {percent(by_field.mean())}"


def _over_time(title: str, rollout: _Rollout, steps: Sequence[int], schema: Schema) -> Case:
    numbers, name = [min(step, rollout.start.steps) for step in steps], rollout.describe(schema)
    captions = [
        f"{name}. {_error(rollout.errors[n - 1])} at {'its last step, ' if n < step else 'step '}{n}."
        if n
        else f"{name}."
        for n, step in zip(numbers, steps, strict=True)
    ]
    return Case(title, numbers, captions, rollout.truth, rollout.predicted)


def _over_samples(title: str, samples: Sequence[_Rollout], views: Sequence[Plane], schema: Schema) -> Case:
    truth, predicted, inputs = Film(views), Film(views), Film(views)
    for number, sample in enumerate(samples):
        truth.frames[number], predicted.frames[number] = sample.truth.frames[1], sample.predicted.frames[1]
        inputs.add(number, sample.start.trajectory.static())
    captions = [f"{sample.describe(schema)}. {_error(sample.errors[0])}." for sample in samples]
    return Case(title, range(len(samples)), captions, truth, predicted, inputs)


def examine(
    stepper: Steps,
    data: Dataset,
    starts: Sequence[Start],
    names: Sequence[str],
    scores: Scores,
    scales: dict[str, Scale],
    margin: float,
    *,
    notes: Sequence[str] = (),
    budget: int = PICTURE_BYTES,
) -> Findings:
    """Repeat some of the scored rollouts, from the best to the worst, and keep what there is to see.

    Args:
        stepper: The model, on the data's grid.
        data: What was scored.
        starts: The rollouts, in the order of `scores.errors`.
        names: What to call each.
        scores: Their scores.
        scales: Of the training data.
        margin: By what share of their range a prediction may pass them.
        notes: To keep with the findings.
        budget: Bytes for the pictures.
    """
    schema, count, longest = data.schema, len(starts), scores.errors.shape[1]
    order = np.argsort(np.nanmean(scores.errors, (1, 2)), kind="stable")
    typical, worst = (count - 1) // 2, count - 1
    most = min(MOST_ROLLOUTS, MOST_VALUES // (longest * frame_values(schema)))
    scored = [labels(schema.fields).index(name) for name in scores.fields]
    fields = [scored[i] for i in shown_fields(scores)]
    shown = [one for one in quantities(schema.fields) if set(one.channels) <= set(fields)][:MOST_FIELDS]

    if schema.steady:
        views, kept = layout(schema, max(1, min(count, most)), len(shown), budget * 3 // 4)
        ranks, steps = sorted({*spread_over(count, min(most, len(kept)) - 1), typical, worst}), [1]
    else:
        length = max(starts[order[rank]].steps for rank in (typical, worst))
        views, steps = layout(schema, length + 1, len(shown) * len({typical, worst}), budget)
        ranks = sorted({*spread_over(count, most - 1), typical, worst})
    rollouts = [
        _Rollout(starts[i], names[i], scores.errors[i], rank, Film(views), Film(views))
        for rank, i in zip(ranks, map(int, order[ranks]), strict=True)
    ]
    last = max(rollout.start.steps for rollout in rollouts)
    spectra, integrals, ranges = (
        Spectra(schema, fields),
        Integrals(schema, fields, last),
        _Ranges(schema, scales, margin, scored),
    )

    def watch(rollout: _Rollout, done: int, predicted: np.ndarray) -> None:
        trajectory, given, total = rollout.start
        truth = trajectory.frames(given + done, given + done + len(predicted)).astype(np.float64)
        frames = list(enumerate(zip(truth, predicted, strict=True), done + 1))
        ranges.add(rollout.rank, done, truth, predicted)
        if given:
            start = trajectory.frames(given - 1, given).astype(np.float64)
            integrals.add(done, start, truth, predicted)
            frames += [(0, (start[0], start[0]))] * (not done)
        for step, pair in frames:
            if step in (1, last):
                spectra.add(step, *pair)
            if (schema.steady or rollout.rank in (typical, worst)) and (step in steps or step == total):
                rollout.truth.add(step, pair[0])
                rollout.predicted.add(step, pair[1])

    with np.errstate(all="ignore"):  # A rollout that blows up is a finding, and no fault of the arithmetic here.
        for chunk in stream(stepper, schema, [rollout.start for rollout in rollouts]):
            for rollout, predicted in zip(rollouts[chunk.first :], chunk.frames.cpu().double().numpy(), strict=False):
                watch(rollout, chunk.done, predicted)
        middle = ranks.index(typical)
        if schema.steady:
            cases = [_over_samples("Samples, from the best to the worst", rollouts, views, schema)]
            cases += [_over_samples(f"The worst of {count} samples", rollouts[-1:], views, schema)] * (count > 1)
            stops = [f"rank {rank + 1} of {count}{' (typical)' * (rank == typical)}" for rank in ranks]
        else:
            title = {1: "The only rollout", 2: "The better rollout"}.get(
                count, f"A typical rollout: the median of {count}"
            )
            cases = [_over_time(title, rollouts[middle], steps, schema)]
            cases += [_over_time(f"The worst of {count} rollouts", rollouts[-1], steps, schema)] * (count > 1)
            stops = step_names(steps, schema)
        drifts, conserved = ([], []) if schema.steady else integrals.results()
        return Findings(
            notes=tuple(notes),
            examined=len(rollouts),
            sheets=sheets(cases, shown, schema, stops, middle if schema.steady else len(stops) - 1),
            spectra=tuple(spectra.charts()),
            drifts=tuple(drifts),
            conserved=tuple(conserved),
            departure=ranges.departure(),
            speed=_speed(stepper, data, rollouts[middle].start),
        )
