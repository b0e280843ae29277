"""How far a model can be trusted, in plain words."""

from typing import Literal, NamedTuple

import numpy as np

from litepde.data.schema import Clock
from litepde.display import counted, percent
from litepde.evaluation.scores import CLEAR_GAIN, NOMINAL_COVERAGE, Scores, leading
from litepde.report.findings import Findings
from litepde.report.planes import lead_time

TOLERANCE = 0.1
USUAL_TOLERANCES = (0.01, 0.03, 0.1, 0.3, 1.0)
FEW = 5
"""Scores from fewer rollouts than this come with a caution."""


class Verdict(NamedTuple):
    headline: str
    details: list[str]
    cautions: list[str]
    tone: Literal["good", "mixed", "bad"]


def _over_time(scores: Scores, clock: Clock, tolerance: float) -> tuple[str, list[str], bool]:
    count, total, _ = scores.errors.shape
    steps, limit = scores.steps_below(tolerance), percent(tolerance)
    if not steps:
        headline = (
            f"After one step the error is already {percent(scores.by_step()[0].mean())}, and the tolerance is {limit}."
        )
    elif steps < total:
        headline = f"The error stays below {limit} for {lead_time(steps, clock)}, of the {total:,} tested."
    else:
        headline = f"The error stays below {limit} for {'all ' * (total > 1)}{lead_time(steps, clock)} tested."
    details = []
    if steps and count > 1:
        # A rollout that ends below the tolerance has not failed, so only those that cross it count.
        fails = [leading(~(errors >= tolerance)) for errors in scores.errors.mean(2)]
        if min(fails) < steps:
            details.append(
                f"That is the mean of {count:,} rollouts. The first to exceed {limit} does so at step {min(fails) + 1}."
            )
    weakest = min(range(len(scores.fields)), key=lambda i: leading(scores.by_step()[:, i] < tolerance))
    if (held := leading(scores.by_step()[:, weakest] < tolerance)) < steps:
        details.append(f"The weakest field, {scores.fields[weakest]}, exceeds {limit} at step {held + 1}.")
    rival = max(scores.baselines, key=lambda name: (scores.steps_below(tolerance, name), -scores.mean(name)))
    if lasts := scores.steps_below(tolerance, rival):
        details.append(f"The baseline that lasts longest ({rival}) stays below {limit} for {counted(lasts, 'step')}.")
    else:
        details.append(f"No baseline stays below {limit} for even one step.")
    return headline, details, steps == total


def _over_samples(scores: Scores, tolerance: float) -> tuple[str, list[str], bool]:
    errors = scores.errors.mean((1, 2))
    good = int((errors < tolerance).sum())
    typical = percent(np.sort(errors)[(len(errors) - 1) // 2])
    share = f"{good:,} of {counted(len(errors), 'sample')}"
    headline = f"The error is typically {typical}, and below {percent(tolerance)} in {share}."
    return headline, [f"In the worst sample it is {percent(errors.max())}."] * (len(errors) > 1), good == len(errors)


def _cautions(scores: Scores, findings: Findings | None) -> list[str]:
    cautions, count, what = [], len(scores.errors), "rollout" if scores.given else "sample"
    if findings and (gone := findings.departure):
        when = f" at step {gone.step}" if scores.given else ""
        cautions.append(
            f"The prediction of {gone.field} leaves the range of the training data{when}"
            + (
                ", as the truth does: the model is extrapolating."
                if gone.with_truth
                else ", while the truth is inside it."
            )
            + f" That happens in {gone.rollouts} of the {counted(findings.examined, what)} examined."
        )
    if scores.coverage is not None and (share := scores.coverage.mean()) < NOMINAL_COVERAGE - 0.1:
        cautions.append(f"The {NOMINAL_COVERAGE:.0%} error bands hold only {share:.0%} of these cells.")
    if count < FEW:
        cautions.append(f"This rests on only {counted(count, what)}, so other data may give quite other figures.")
    return cautions


def judge(scores: Scores | None, findings: Findings | None, clock: Clock | None, tolerance: float) -> Verdict:
    if scores is None:
        advice = "Its training was interrupted. Finish that with --resume, or give litepde report some data to score."
        return Verdict("This model has not been scored.", [advice], [], "mixed")
    headline, details, within = _over_time(scores, clock, tolerance) if clock else _over_samples(scores, tolerance)
    overall = scores.verdict
    if np.isfinite(scores.mean()):
        figures = f"{percent(scores.mean())}, and the best baseline {percent(scores.mean(scores.best_baseline))}"
        overall = f"{'Over whole rollouts' if clock else 'On average'} the surrogate scores {figures}. {overall}"
    cautions = _cautions(scores, findings)
    skilled = scores.skill > 1 - CLEAR_GAIN
    tone = "bad" if not skilled else "good" if within and not cautions else "mixed"
    return Verdict(headline, [*details, overall], cautions, tone)


def tolerance_table(scores: Scores, tolerance: float) -> list[list[str]]:
    """Return for how many steps the model and each baseline stay below several tolerances."""
    tolerances, total = sorted({*USUAL_TOLERANCES, tolerance}), scores.errors.shape[1]

    def row(label: str, name: str | None) -> list[str]:
        counts = [scores.steps_below(one, name) for one in tolerances]
        return [label, *(f"{'all ' * (count == total > 1)}{count:,}" for count in counts)]

    return [["Steps below", *map(percent, tolerances)], row("surrogate", None), *(row(n, n) for n in scores.baselines)]
