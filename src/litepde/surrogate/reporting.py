"""From a model, and any data for it, to its report and its display in a notebook."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isfinite
from numbers import Real
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from litepde import display
from litepde.data.dataset import Dataset
from litepde.data.describing import facts, schema_facts
from litepde.data.schema import labels
from litepde.display import counted
from litepde.errors import OptionError, OutputError
from litepde.evaluation.ranges import margin_for
from litepde.evaluation.scores import Scores
from litepde.evaluation.scoring import check_counts, starts_of
from litepde.files import atomic, check_output
from litepde.report.findings import PICTURE_BYTES, Findings, examine
from litepde.report.page import Chapter, render, seconds_text
from litepde.report.verdict import TOLERANCE, judge
from litepde.stepping.rollout import Start
from litepde.surrogate.calibrating import SEEN, UNCALIBRATED
from litepde.surrogate.folder import PAGE, Contents, Member

if TYPE_CHECKING:
    from litepde.surrogate.surrogate import Location, Surrogate

PARTS = {"train": "training", "valid": "validation", "test": "test"}


def _without_folders(text: str, data: Dataset) -> str:
    """A report is made to be passed on, so it does not tell where its author keeps things."""
    folders = {os.path.dirname(trajectory.source.name) for trajectory in data}  # noqa: PTH120 (keeps a URL whole)
    for folder in sorted(filter(None, folders), key=len, reverse=True):
        text = re.sub(rf"(?<![^\s(]){re.escape(folder)}[/\\]", "", text)
    return text


def _names(data: Dataset, starts: Sequence[Start], places: Sequence[Mapping[str, Any]] | None) -> list[str]:
    """Say where each rollout begins in the user's files. `places` is the split's record, if the data was copied."""
    records = defaultdict(list)
    for whole, place in zip(data, places or (), strict=False):
        records[id(whole.source), whole.index].append((whole.span, place))
    names = []
    for trajectory, given, _ in starts:
        file, index, frame = PurePath(trajectory.source.name).name, trajectory.index, trajectory.span[given - 1]
        if places:
            span, place = next(pair for pair in records[id(trajectory.source), index] if frame in pair[0])
            file, index, frame = place["file"], place["trajectory"], range(*place["frames"])[span.index(frame)]
        names.append(f"Trajectory {index} of {file}, from frame {frame}" if given else f"Sample {index} of {file}")
    return names


def _examine(
    member: Member,
    data: Dataset,
    scores: Scores,
    horizon: int | None,
    places: Sequence[Mapping[str, Any]] | None = None,
    budget: int = PICTURE_BYTES,
) -> Findings:
    stepper = member.stepper.at(data.schema.axes)
    starts = starts_of(data, stepper.reads, horizon=horizon, given=scores.given)
    names, notes = _names(data, starts, places), [_without_folders(note, data) for note in data.notes]
    scales, margin = member.statistics.scales, margin_for(len(member.marks))
    return examine(stepper, data, starts, names, scores, scales, margin, notes=notes, budget=budget)


def examine_held_out(members: Sequence[Member], tests: Sequence[Dataset]) -> None:
    """Give each scored member the findings on its test data."""
    for member, test in zip(members, tests, strict=True):
        if member.scores:
            found = _examine(
                member, test, member.scores, member.horizon, member.split["test"], PICTURE_BYTES // len(members)
            )
            member.findings = found.model_dump(mode="json")


def _saved_findings(member: Member) -> Findings | None:
    try:
        return Findings.model_validate(member.findings)
    except ValidationError:  # There are none, or they are another version's. The page then says how to get some.
        return None


def _split(member: Member) -> list[tuple[str, str]]:
    if not member.split:
        return []
    by_time = member.split["by"] == "time"
    sizes = [sum(len(range(*place["frames"])) if by_time else 1 for place in member.split[part]) for part in PARTS]
    unit = "frames, in that order" if by_time else "trajectories" if member.stepper.reads else "samples"
    return [
        ("split", f"{', '.join(f'{size:,} {name}' for size, name in zip(sizes, PARTS.values(), strict=True))} {unit}")
    ]


def _facts(member: Member, findings: Findings | None) -> list[tuple[str, str]]:
    schema, scales = member.stepper.blueprint.data, member.statistics.scales
    variables = labels((*schema.fields, *schema.static, *schema.parameters, *schema.forcing))
    ranges = "; ".join(f"{name} from {scales[name].low:.6g} to {scales[name].high:.6g}" for name in variables)
    notes = [("note", note) for note in (findings.notes if findings else ())]
    files = len({place["file"] for place in member.split.get("train", ())})
    source = member.name + f" and {counted(files - 1, 'other file')}" * (files > 1)
    return [("trained on", source), *schema_facts(schema), ("ranges in training", ranges), *_split(member), *notes]


def _overlap(horizon: int | None) -> str:
    return " The rollouts start from many frames of a series, so they are not independent." if horizon else ""


def _flattery(member: Member, seen: int, count: int) -> list[str]:
    share = f"{seen} or more of {count} {'trajectories' if member.stepper.reads else 'samples'}"
    return [f"The model was trained or validated on part of this data ({share}), which flatters it."] * bool(seen)


def _short_start(member: Member, scores: Scores | None) -> list[str]:
    reads = member.stepper.reads
    advice = f"The model reads {reads} frames, and started here from fewer. Given {reads}, it may do much better."
    return [advice] * bool(scores and scores.given < reads)


def _chapter(member: Member) -> Chapter:
    findings, seen = _saved_findings(member), member.split.get(SEEN, 0)
    basis = "the test data" if seen else "held-out data, which neither trained the model nor chose its checkpoint"
    return Chapter(
        name=member.name,
        schema=member.stepper.blueprint.data,
        scores=member.scores,
        findings=findings,
        basis=" ".join([f"Measured on {basis}.{_overlap(member.horizon)}", *_short_start(member, member.scores)]),
        cautions=_flattery(member, seen, len(member.split.get("test", ()))),
        bands=member.bands.describe() if member.bands else UNCALIBRATED,
        widths=member.bands.cells() if member.bands else [],
        facts=_facts(member, findings),
    )


def _model_facts(model: "Contents | Surrogate") -> list[tuple[str, str]]:
    stepper = model.members[0].stepper
    wiring, weights = stepper.blueprint.model, sum(parameter.numel() for parameter in stepper.parameters())
    settings = wiring.network.model_dump(exclude_none=True)
    network = [settings.pop("family"), *(f"{k} {v}" for k, v in settings.items() if not isinstance(v, bool))]
    rows = [("network", f"{', '.join(network)}; {weights:,} weights")]
    if stepper.reads:
        rows.append(("step", f"reads {counted(stepper.reads, 'frame')} and predicts the {wiring.predict}"))
    if model.log:
        spent = f"{counted(model.log[-1]['step'], 'optimiser step')} in {seconds_text(model.log[-1]['seconds'])}"
        rows.append(("training", f"{spent}, {counted(len(model.plan.stages), 'stage')}"))
    return rows


def _write(
    path: Path, title: str, chapters: Sequence[Chapter], model: "Contents | Surrogate", tolerance: float
) -> None:
    page = render(title, chapters, _model_facts(model), model.plan, model.log, tolerance)
    with atomic(path) as partial:
        partial.write_bytes(page.encode(errors="backslashreplace"))


def write_page(folder: Path, contents: "Contents | Surrogate") -> None:
    """Write the report on the held-out data into a model's folder."""
    _write(folder / PAGE, folder.resolve().name, list(map(_chapter, contents.members)), contents, TOLERANCE)


def _chapter_on(
    model: "Surrogate", data: Any, horizon: int | None, given: int | None, quiet: bool, reading: dict[str, Any]
) -> Chapter:
    from litepde.surrogate.surrogate import open_truth, score_member

    check_counts(given=given)
    member, opened, horizon, trained = open_truth(model.members, data, reading, horizon=horizon, quiet=quiet)
    scores = score_member(member, opened, horizon=horizon, given=given)
    findings = _examine(member, opened, scores, horizon)
    heading = _without_folders(facts(opened)[0], opened)
    own = _chapter(member)
    elsewhere = member.bands and member.bands.reach() and member.bands.grid != opened.schema.grid
    return replace(
        own,
        schema=opened.schema,
        scores=scores,
        findings=findings,
        basis=" ".join([f"Measured on {heading}.{_overlap(horizon)}", *_short_start(member, scores)]),
        bands=own.bands
        + " It was calibrated on another grid than this data's, and does not apply here." * bool(elsewhere),
        cautions=_flattery(member, trained, len(opened)),
        facts=[*own.facts, ("scored on", heading), *(("note", note) for note in findings.notes)],
    )


def report(
    model: "Surrogate",
    out: "Location",
    data: Any = None,
    *,
    tolerance: float = TOLERANCE,
    horizon: int | None = None,
    given: int | None = None,
    title: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **reading: Any,
) -> Path:
    """Do `Surrogate.report`."""
    if not isinstance(tolerance, Real) or not isfinite(tolerance) or tolerance <= 0:
        raise OptionError(f"--tolerance is an error above zero, such as 0.1 for 10%, not {tolerance!r}.")
    if not isinstance(out, str | os.PathLike):
        raise OptionError(f"report takes the page to write and then any data, but got a {type(out).__name__} first.")
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise OutputError(f"The report is a web page, so its name must end in .html, and {out} does not.")
    path = check_output(out, overwrite=overwrite)
    if data is not None:
        chapters = [_chapter_on(model, data, horizon, given, quiet, reading)]
    elif idle := [
        name for name, value in ({"horizon": horizon, "given": given} | reading).items() if value is not None
    ]:
        raise OptionError(f"--{idle[0]} does nothing without data to score. Give DATA, or leave it out.")
    else:
        chapters = list(map(_chapter, model.members))
    _write(path, title or ", ".join(chapter.name for chapter in chapters), chapters, model, float(tolerance))
    return path


def summary_html(model: "Surrogate") -> str:
    """Return what a notebook shows of a model: what it is, and the verdict on its held-out data."""
    parts = []
    for chapter in map(_chapter, model.members):
        verdict = judge(chapter.scores, chapter.findings, chapter.schema.clock, TOLERANCE)
        rows = [*_model_facts(model), *(row for row in chapter.facts if row[0] != "note")]
        notes = [" ".join([verdict.headline, *verdict.details]), *verdict.cautions]
        parts.append(display.notebook(f"Surrogate of {', '.join(labels(chapter.schema.fields))}", rows, notes))
    return "".join(parts)
