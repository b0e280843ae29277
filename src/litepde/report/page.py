"""The report: one HTML file that holds its own style, script and data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup

from litepde.data.schema import Schema
from litepde.display import percent, plain
from litepde.evaluation.scores import Scores
from litepde.plan import Plan
from litepde.report import charts
from litepde.report.findings import Findings
from litepde.report.planes import duration
from litepde.report.sheets import MASKED, NOT_FINITE, Panel, Sheet, palette
from litepde.report.verdict import judge, tolerance_table

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Chapter:
    """What the page says of one dataset. A pretrained model has several.

    Attributes:
        basis: What the scores were measured on, as a sentence.
        cautions: To add to the verdict's own.
        bands: What the error bands cover, or why there are none.
        widths: A table of the bands, or none.
        facts: The data as understood.
    """

    name: str
    schema: Schema
    scores: Scores | None
    findings: Findings | None
    basis: str
    cautions: Sequence[str]
    bands: str
    widths: Rows
    facts: Rows


def _asset(name: str) -> str:
    return (files("litepde.report") / name).read_text(encoding="utf-8")


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else plain(value),
    )
    return environment.from_string(
        _asset("page.html"), {name: Markup(_asset(f"page.{name}")) for name in ("css", "js")}
    )


def seconds_text(seconds: float) -> str:
    for limit, unit, size in ((1, "ms", 1e-3), (120, "s", 1), (7200, "min", 60)):
        if seconds < limit:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 3600:.3g} h"


def _speed(chapter: Chapter) -> Rows:
    if chapter.findings is None:
        return []
    speed, clock = chapter.findings.speed, chapter.schema.clock
    grid = " × ".join(map(str, speed.grid))
    rows = [(f"one {'step' if clock else 'sample'}", f"{seconds_text(speed.seconds)} on {grid} points")]
    if clock and (clock.step or clock.months):
        steps = float(f"{1 / speed.seconds:.2g}")
        rows.append(("in one second", f"about {steps:,g} steps, which span {duration(steps, clock)}"))
    return [*rows, ("measured on", f"{speed.device}, one at a time, from Python")]


def _conserved(findings: Findings | None) -> Rows:
    rows = [
        [one.name, f"{one.truth:.3g}", "not finite" if one.surrogate is None else f"{one.surrogate:.3g}"]
        for one in (findings.conserved if findings else ())
    ]
    return [["Change by the last step", "truth", "surrogate"], *rows] if rows else []


def _gaps(sheets: Sequence[Sheet]) -> dict[str, bool]:
    pictures = [p.shades for sheet in sheets for row in sheet.rows for p in row.panels if p.shades is not None]
    kinds = {"masked": MASKED, "broken": NOT_FINITE}
    return {kind: any((picture == shade).any() for picture in pictures) for kind, shade in kinds.items()}


def render(
    title: str, chapters: Sequence[Chapter], model: Rows, plan: Plan, log: Sequence[Mapping[str, Any]], tolerance: float
) -> str:
    """Return the page. Every text in it is escaped, and the script only ever sets text."""
    drawings: list[Any] = []

    def drawn(things: Sequence[Panel | Sheet]) -> int:
        drawings.append([thing.model_dump(mode="json", exclude_none=True) for thing in things])
        return len(drawings) - 1

    def view(chapter: Chapter) -> dict[str, Any]:
        scores, findings, clock = chapter.scores, chapter.findings, chapter.schema.clock
        verdict = judge(scores, findings, clock, tolerance)
        leaves_at = findings.departure.step if findings and findings.departure else None
        return {
            **vars(chapter),
            "verdict": verdict,
            "tone": "mixed" if chapter.cautions and verdict.tone == "good" else verdict.tone,
            "tolerances": tolerance_table(scores, tolerance) if scores and clock else [],
            "errors": charts.error_charts(scores, clock, tolerance, leaves_at) if scores else [],
            "coverage": charts.coverage_charts(scores, clock) if scores else [],
            "conserved": _conserved(findings),
            "gaps": _gaps(findings.sheets if findings else ()),
            "speed": _speed(chapter),
        }

    return _template().render(
        title=title,
        chapters=[view(chapter) for chapter in chapters],
        model=model,
        reasons=plan.reasons,
        plan=plan.model_copy(update={"reasons": ()}).to_toml().replace("reasons = []\n", ""),
        training=charts.training_charts(log),
        tolerance=percent(tolerance),
        most_fields=charts.MOST_FIELDS,
        drawn=drawn,
        drawings=drawings,
        palettes={name: palette(name == "signed").tolist() for name in ("plain", "signed")},
    )
