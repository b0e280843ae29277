"""Line charts of scores and of the training log."""

from collections.abc import Mapping, Sequence
from itertools import cycle, pairwise
from typing import Any

import numpy as np
from jaxtyping import Float

from litepde.data.blocks import spread_over
from litepde.data.schema import Clock
from litepde.evaluation.scores import NOMINAL_COVERAGE, Scores
from litepde.report.planes import time_axis
from litepde.report.sheets import BLACK, BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Curve, Panel, Span, span_of

MOST_POINTS = 200
MOST_FIELDS = 12
WORST_SHOWN = 1e3
"""Errors above this leave the chart, which keeps the steps before a blow-up readable."""


def line(name: str, x: Any, y: Any, colour: str = BLUE, *, dashed: bool = False, lower: Any = None) -> Curve:
    kept = spread_over(len(x), MOST_POINTS)
    x, y, lower = (None if values is None else np.asarray(values, float)[kept] for values in (x, y, lower))
    return Curve.model_validate({"name": name, "x": x, "y": y, "colour": colour, "dashed": dashed, "lower": lower})


def level(name: str, across: Span, height: float, colour: str = GREY) -> Curve:
    return line(name, [across.low, across.high], [height, height], colour, dashed=True)


def log_span(label: str, values: Sequence[np.ndarray], *, decades: int = 8, ceiling: float = np.inf) -> Span:
    """Return a logarithmic axis for the positive values, which leaves out any far below the largest."""
    every = np.concatenate([part.ravel() for part in values])
    every = every[np.isfinite(every) & (every > 0)].clip(max=ceiling)
    low, high = (every.min(), every.max()) if every.size else (1.0, 1.0)
    low = max(low, high * 10.0**-decades)
    margin = max(1.15, (high / low) ** 0.04)
    return Span(label=label, low=low / margin, high=high * margin, log=True)


def lead_axis(clock: Clock | None, first: int, last: int) -> tuple[Span, Float[np.ndarray, " step"]]:
    """Return an axis of lead time, and where these steps lie on it."""
    span, step = time_axis(clock, first - 0.5 * (first == last), last + 0.5 * (first == last))
    return span.widened(0.02), step * np.arange(first, last + 1.0)


def shown_fields(scores: Scores) -> list[int]:
    """Return which of the scored fields to draw: all, or of very many those with the largest errors."""
    return sorted(np.argsort([-error for error in scores.by_field().values()])[:MOST_FIELDS].tolist())


def _by_lead_time(
    scores: Scores, fields: Sequence[int], clock: Clock | None, tolerance: float
) -> tuple[Span, list[Curve]]:
    errors = 100 * scores.errors[..., fields].mean(2)
    across, x = lead_axis(clock, 1, errors.shape[1])
    curves = [line("surrogate", x, np.nanmean(errors, 0))]
    if len(errors) > 1:
        curves.append(line("best to worst rollout", x, np.nanmax(errors, 0), lower=np.nanmin(errors, 0)))
    for (name, values), colour in zip(scores.baselines.items(), cycle((ORANGE, GREEN, PURPLE)), strict=False):
        curves.append(line(name, x, 100 * values[:, fields].mean(1), colour))
    return across, [*curves, level("tolerance", across, 100 * tolerance)]


def _by_sample(scores: Scores, fields: Sequence[int], tolerance: float) -> tuple[Span, list[Curve]]:
    errors = np.sort(100 * scores.errors[:, 0, fields].mean(1))
    across = Span(label="samples, from best to worst", low=0.5, high=len(errors) + 0.5, whole=True)
    curves = [line("surrogate", 1 + np.arange(len(errors)), errors)]
    for (name, values), colour in zip(scores.baselines.items(), cycle((GREEN, PURPLE)), strict=False):
        curves.append(level(f"{name}, on average", across, 100 * values[0, fields].mean(), colour))
    return across, [*curves, level("tolerance", across, 100 * tolerance)]


def error_charts(scores: Scores, clock: Clock | None, tolerance: float, leaves_at: int | None) -> list[Panel]:
    """Chart the error beside the baselines', over all fields and for each, on one scale."""
    groups = [("All fields", list(range(len(scores.fields))))] if len(scores.fields) > 1 else []
    groups += [(scores.fields[i], [i]) for i in shown_fields(scores)]
    drawn = [
        _by_lead_time(scores, fields, clock, tolerance) if clock else _by_sample(scores, fields, tolerance)
        for _, fields in groups
    ]
    values = [y for _, curves in drawn for curve in curves for y in (curve.y, curve.lower) if y is not None]
    up = log_span("error (%)", values, ceiling=100 * WORST_SHOWN)
    marks = []
    if clock and leaves_at:
        x = lead_axis(clock, leaves_at, leaves_at)[1].repeat(2)
        marks = [line("leaves the training range", x, [up.low, up.high], RED, dashed=True)]
    return [
        Panel(title=title, across=across, up=up, curves=(*curves, *marks))
        for (title, _), (across, curves) in zip(groups, drawn, strict=True)
    ]


def drift_chart(
    title: str, label: str, clock: Clock | None, truth: np.ndarray, predicted: np.ndarray, least: float
) -> Panel:
    """The axis reaches up to `least` in any case, so that rounding does not look like drift."""
    across, x = lead_axis(clock, 0, len(truth) - 1)
    up = span_of(label, np.concatenate([truth, predicted, [least]])).widened()
    curves = (line("surrogate", x, predicted), line("truth", x, truth, BLACK))
    return Panel(title=title, across=across, up=up, curves=curves)


def coverage_charts(scores: Scores, clock: Clock | None) -> list[Panel]:
    if scores.coverage is None or clock is None:
        return []
    across, x = lead_axis(clock, 1, len(scores.coverage))
    shares, nominal = 100 * scores.coverage, level("nominal", across, 100 * NOMINAL_COVERAGE)
    up = Span(label="cells inside the band (%)", low=min(70, shares.min()), high=100).widened()
    return [
        Panel(title=scores.fields[i], across=across, up=up, curves=(line("measured", x, shares[:, i]), nominal))
        for i in shown_fields(scores)
    ]


def training_charts(log: Sequence[Mapping[str, Any]]) -> list[Panel]:
    if not log:
        return []
    across = Span(label="optimiser step", low=0, high=max(1, log[-1]["step"]), whole=True).widened(0.02)
    panels = []
    titles = {"loss": ("Training", "loss", 1), "validation": ("Validation", "error (%)", 100)}
    for key, (title, label, factor) in titles.items():
        if entries := [entry for entry in log if entry.get(key) is not None]:
            steps, values = (np.array([entry[name] for entry in entries], float) for name in ("step", key))
            values = factor * values
            up = log_span(label, [values], ceiling=WORST_SHOWN * np.min(values, initial=np.inf, where=values > 0))
            changes = [one["step"] for one, after in pairwise(log) if one["stage"] != after["stage"]]
            marks = [line("next stage", [step, step], [up.low, up.high], GREY, dashed=True) for step in changes]
            panels.append(Panel(title=title, across=across, up=up, curves=(line("", steps, values), *marks)))
    return panels
