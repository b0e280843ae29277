"""Truth, prediction and error as sheets of pictures, within a bounded number of bytes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np
from jaxtyping import Float

from litepde.data.blocks import spread_over
from litepde.data.schema import Schema
from litepde.report.planes import Plane, Quantity, lead_time, marked, planes, quantities, time_axis, with_units
from litepde.report.sheets import Panel, Row, Sheet, Span, span_of

MOST_INPUTS = 3
FEWEST_FRAMES = 12
SIDES = (256, 192, 128, 96, 64, 48, 32, 16)


def layout(schema: Schema, frames: int, rows: int, budget: int) -> tuple[list[Plane], list[int]]:
    """Return the planes and the frames that fit in `budget` bytes, giving up detail before the last few frames."""
    line = len(schema.axes) == 1
    # A row is three pictures of a byte a pixel, beside a steady problem's inputs or beside two curves of floats.
    cost = rows * (48 if line and schema.steady else 19 if line else 3 + MOST_INPUTS * schema.steady)
    views, room = [], 0
    for side in SIDES:
        views = planes(schema.axes, side * (2 if line else 1))
        room = budget // (cost * sum(prod(np.broadcast_shapes(*map(np.shape, view.cells))) for view in views))
        if room >= min(frames, FEWEST_FRAMES * (4 if line else 1)):
            break
    return views, spread_over(frames, max(2, min(room, 200 if line else 64)))


@dataclass
class Film:
    """The chosen planes of some frames: of one rollout, or of several steady samples."""

    views: Sequence[Plane]
    frames: dict[int, list[np.ndarray]] = field(default_factory=dict)

    def add(self, number: int, frame: Float[np.ndarray, "channel *grid"]) -> None:
        self.frames[number] = [view.take(frame) for view in self.views]

    def of(self, quantity: Quantity, numbers: Sequence[int]) -> list[Float[np.ndarray, "frame *plane"]]:
        return [quantity.of(np.stack([self.frames[n][i] for n in numbers])) for i in range(len(self.views))]


@dataclass
class Case:
    """What one row, or a row for each slice, shows: these frames of the films, under a caption each."""

    title: str
    numbers: Sequence[int]
    captions: Sequence[str]
    truth: Film
    predicted: Film
    inputs: Film | None = None


def scale_of(label: str, values: Sequence[np.ndarray]) -> Span:
    return span_of(label, np.concatenate([part.ravel() for part in values]))


def _error_scale(quantity: Quantity, errors: Sequence[np.ndarray], values: Span) -> Span:
    # A rollout that blows up must not wash out the frames before it does.
    peak = max(float(np.abs(error[np.isfinite(error)]).max(initial=0)) for error in errors)
    peak = min(peak, values.high - values.low) or 1e-6 * (values.high - values.low)
    return Span(label=with_units(f"error in {quantity.name}", quantity.units), low=-peak, high=peak)


def _inputs(case: Case, schema: Schema, number: int) -> list[Panel]:
    if case.inputs is None:
        return []
    panels, view = [], case.inputs.views[number]
    for quantity in quantities(schema.static)[:MOST_INPUTS]:
        values = case.inputs.of(quantity, case.numbers)
        draw = view.profiles if len(view.axes) == 1 else view.picture
        panels.append(draw("Input", values[number], scale_of(quantity.label, values)))
    return panels


def _rows(case: Case, quantity: Quantity, schema: Schema) -> list[Row]:
    truths = case.truth.of(quantity, case.numbers)
    predictions = [
        marked(values, np.isnan(truth))
        for values, truth in zip(case.predicted.of(quantity, case.numbers), truths, strict=True)
    ]
    errors = [predicted - truth for predicted, truth in zip(predictions, truths, strict=True)]
    scale = scale_of(quantity.label, truths)
    error_scale = _error_scale(quantity, errors, scale)
    rows = []
    for i, view in enumerate(case.truth.views):
        shown = {
            "Truth": (truths[i], scale),
            "Surrogate": (predictions[i], scale),
            "Surrogate − truth": (errors[i], error_scale),
        }
        panels = _inputs(case, schema, i)
        if len(view.axes) > 1:
            where = f", {view.name}" if view.name else ""
            panels += [view.picture(title + where, *content) for title, content in shown.items()]
        elif schema.steady:
            panels += [view.profiles("Truth and surrogate", predictions[i], scale, truths[i])]
            panels += [view.profiles("Surrogate − truth", errors[i], error_scale)]
        else:
            count = len(set(case.numbers))  # A shorter rollout ends by repeating its last frame.
            half = case.numbers[-1] / (count - 1) / 2
            time, step = time_axis(schema.clock, -half, case.numbers[-1] + half)
            cursor = step * np.array(case.numbers, float)
            panels += [view.space_time(title, v[:count], span, time, cursor) for title, (v, span) in shown.items()]
            panels += [view.profiles("At the marked time", predictions[i], scale, truths[i])]
        heading = {} if i else {"title": case.title, "captions": tuple(case.captions)}
        rows.append(Row.model_validate({"panels": panels, **heading}))
    return rows


def sheets(
    cases: Sequence[Case], shown: Sequence[Quantity], schema: Schema, stops: Sequence[str], first: int
) -> tuple[Sheet, ...]:
    """Return a sheet for each quantity. Truth and prediction share a colour scale over all frames of a case."""
    return tuple(
        Sheet(
            name=quantity.name,
            rows=tuple(row for case in cases for row in _rows(case, quantity, schema)),
            stops=tuple(stops),
            first=first,
        )
        for quantity in shown
    )


def step_names(steps: Sequence[int], schema: Schema) -> list[str]:
    return [f"after {lead_time(step, schema.clock)}" if step else "the given frame" for step in steps]
