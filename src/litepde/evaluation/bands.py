"""Split-conformal error bands: a half-width for each field and lead time.

The cells of one rollout err together, so it is rollouts that count as independent, however fine the grid. With n
of them, the half-width for a coverage c is the least that holds a share c of the cells of n + 1: those n, and one
more that is as bad as the worst. If all cells of a rollout err alike, that is the usual ⌈c (n + 1)⌉-th smallest
error. For a new rollout drawn like the n, the expected share is at least c - g / (n + 1), where g ≤ 1 is the gap
between the shares that the worst and the second worst of the n + 1 miss.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, prod
from numbers import Real

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from litepde.data.blocks import spread_over
from litepde.data.dataset import Dataset
from litepde.data.schema import Schema, labels
from litepde.display import counted, notebook, table
from litepde.errors import DataError, OptionError
from litepde.evaluation.metrics import Errors, Truth
from litepde.evaluation.protocols import from_first_frame, from_many_frames
from litepde.evaluation.scores import NOMINAL_COVERAGE, ByStep, leading
from litepde.stepping.rollout import Chunk, Start, Steps, stream
from litepde.stepping.team import ALONE, Team

LEVELS = np.array([*range(50, 500, 50), *range(500, 1000, 10), 995, 999]) / 1000
"""The coverages that are saved. One in between takes the next higher."""
FEWEST_ROLLOUTS, MOST_ROLLOUTS = 4, 2000
FEWEST_CELLS, MOST_CELLS, MOST_ERRORS = 16, 256, 2**22
"""How many cells of a frame are sampled, and how many errors that should come to in all."""
FOLDS = 10
KINDS = ("trajectories", "stretches", "samples")
RECALIBRATE = "(`litepde calibrate`, or model.calibrate)"


def rollouts_needed(coverage: float) -> int:
    """With fewer, a new rollout is too likely to be worse than all of them."""
    return max(FEWEST_ROLLOUTS, ceil(coverage / (1 - coverage) - 1e-9))


def _level(coverage: object) -> int:
    if not isinstance(coverage, Real) or not 0 < float(coverage) <= LEVELS[-1]:
        raise OptionError(f"--coverage is a share above 0 and up to {LEVELS[-1]}, such as 0.9, not {coverage!r}.")
    return int(LEVELS.searchsorted(float(coverage) - 1e-7))


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


@dataclass(frozen=True, repr=False, eq=False)
class Bands:
    """How far predictions lay from the truth on rollouts that chose nothing. It prints as a table.

    Attributes:
        fields: Every real channel that the model predicts.
        grid: That of the calibration data.
        kind: What was rolled out: whole `trajectories`, separate `stretches` of a series, or steady `samples`.
        given: How many true frames each rollout began with, of those that the model reads.
        counts: How many rollouts reached each step.
        table: The half-widths for each of `LEVELS`, in physical units. NaN where there were too few rollouts.
        held_out: The share of cells inside the 90% band, each tenth of the rollouts measured with the band of the rest.
    """

    fields: tuple[str, ...]
    grid: tuple[int, ...]
    kind: str
    given: int
    counts: Int[np.ndarray, " step"]
    table: Float[np.ndarray, "level step field"]
    held_out: ByStep

    def reach(self, coverage: float = NOMINAL_COVERAGE) -> int:
        """Return for how many steps there is a band of this coverage."""
        return leading(np.isfinite(self.table[_level(coverage)]).all(1))

    def widths(self, coverage: float = NOMINAL_COVERAGE, steps: int | None = None) -> ByStep:
        """Return the half-widths for so many steps, by default as far as they reach, or say why there are none."""
        reach = self.reach(coverage)
        if reach < (steps or 1):
            raise DataError(self._refusal(coverage, steps or 1))
        return self.table[_level(coverage), : steps or reach]

    def _refusal(self, coverage: float, steps: int) -> str:
        reach, needed = self.reach(coverage), rollouts_needed(LEVELS[_level(coverage)])
        band, fewer = f"{_percent(coverage)} band", f"Ask for {counted(reach, 'step')} at most, or " if reach else ""
        if reach == len(self.counts):
            return (
                f"The bands were calibrated up to step {reach}, and say nothing about step {steps}. {fewer}calibrate "
                f"on longer rollouts {RECALIBRATE}."
            )
        if (count := int(self.counts[reach])) >= needed:
            return (
                f"There is no {band} from step {reach + 1} on, since too many of the held-out predictions were not "
                f"finite there. {fewer or 'To get one, '}train for longer."
            )
        there = f" that reach step {reach + 1}" * bool(reach)
        lower = f", or ask for a coverage of {int(100 * count / (count + 1))}% at most" * (count >= FEWEST_ROLLOUTS)
        return (
            f"There was too little data to calibrate a {band}: it takes {needed} held-out {self.kind}{there}, and "
            f"the data had {count}. {fewer or 'To get one, '}calibrate on more {RECALIBRATE}{lower}."
        )

    def describe(self, coverage: float = NOMINAL_COVERAGE) -> str:
        """Say what a band covers, or why there is none."""
        if not (reach := self.reach(coverage)):
            return self._refusal(coverage, 1)
        share, count = _percent(coverage), self.counts[0]
        if self.kind == "samples":
            scope = f"over new samples like the {count} held-out ones"
        elif self.kind == "stretches":
            scope = (
                f"at each step up to {reach} from {counted(self.given, 'given frame')}, if the series goes on like "
                f"{count} separate stretches of its end"
            )
        else:
            scope = (
                f"at each step up to {reach}, over new trajectories like the {count} held-out ones, started from their "
                f"first {'frame' if self.given == 1 else f'{self.given} frames'}"
            )
        return (
            f"The {share} band holds on average {share} of each field's cells {scope}. It is no bound on every cell, "
            f"nor on any one {'sample' if self.kind == 'samples' else 'rollout'}."
        )

    def cells(self) -> list[list[str]]:
        """Return a table of the 90% band and of what it held, for a few steps."""
        rows = [["", *(f"{name} {column}" for name in self.fields for column in ("±", "held"))]]
        for step in spread_over(self.reach(), 4):
            pairs = zip(self.widths()[step], self.held_out[step], strict=True)
            name = "" if self.kind == "samples" else f"step {step + 1}"
            rows += [[name, *(text for width, held in pairs for text in (f"{width:.3g}", f"{held:.0%}"))]]
        return rows if len(rows) > 1 else []

    def __repr__(self) -> str:
        return f"{self.describe()}\n{table(self.cells(), numbers=True)}".rstrip()

    def _repr_html_(self) -> str:
        return notebook(self.describe(), self.cells(), numbers=True)

    def covered(self, truth: Truth, frames: Tensor, chunk: Chunk) -> Errors:
        """Return the share of cells inside the 90% band, for scoring. It is NaN beyond the band's reach."""
        widths = torch.from_numpy(self.widths()[chunk.done : chunk.done + frames.shape[1]].copy())
        inside = truth.error(frames)[:, : len(widths)].abs() <= widths[..., None]
        missed = torch.full(truth.values.shape, torch.nan, dtype=truth.values.dtype)
        missed[:, : len(widths)] = ~inside
        return 1 - truth.mean(missed)


def independent_starts(data: Dataset, horizon: int | None, history: int, given: int | None = None) -> list[Start]:
    """Return one rollout of each trajectory or, with a horizon, rollouts that share no predicted frame."""
    if horizon is None or data.schema.steady:
        starts = from_first_frame(data, given=given or 1)
    else:
        every = (from_many_frames(data.holding([t]), horizon, given=given, history=history, most=None) for t in data)
        starts = [start for own in every for start in own[::horizon]]
    return [starts[i] for i in spread_over(len(starts), MOST_ROLLOUTS)]


def _draw_cells(frame: np.ndarray, weights: np.ndarray, count: int, seed: int) -> Int[np.ndarray, "field cell"]:
    """Draw a cell from each of `count` equal shares of the area that is not masked."""
    random, drawn = np.random.default_rng(seed), []
    for field in frame.reshape(len(frame), -1):
        area = np.cumsum(weights * ~np.isnan(field))
        marks = (np.arange(count) + random.random(count)) * area[-1] / count
        drawn.append(area.searchsorted(marks, side="right").clip(max=len(area) - 1))
    return np.stack(drawn)


def _sampled_errors(
    stepper: Steps, schema: Schema, starts: Sequence[Start], team: Team
) -> Float[np.ndarray, "start step field cell"]:
    """Return the size of the error in some cells: infinite if the prediction is not finite, NaN past the end."""
    steps, fields, weights = max(start.steps for start in starts), len(schema.fields), schema.weights().ravel()
    count = min(prod(schema.grid), MOST_CELLS, max(FEWEST_CELLS, MOST_ERRORS // (len(starts) * steps * fields)))
    portion = team.portion(len(starts))
    errors, cells = np.full((len(starts[portion]), steps, fields, count), np.nan), {}
    for first, some, done, frames in stream(stepper, schema, starts[portion]):
        length = frames.shape[1]
        for number, ((trajectory, given, _), own) in enumerate(zip(some, frames.cpu().numpy(), strict=True), first):
            truth = trajectory.frames(given + done, given + done + length)
            if not done:
                cells[number] = _draw_cells(truth[0], weights, count, portion.start + number)[None]
            true, predicted = (
                np.take_along_axis(x.reshape(length, fields, -1), cells[number], 2) for x in (truth, own)
            )
            error = np.abs(predicted.astype(float) - true)
            errors[number, done : done + length] = np.where(np.isfinite(error), error, np.inf)
    return np.concatenate(team.gather(errors))


class Ranking:
    """The errors of several rollouts at one step and field, pooled from the largest down."""

    def __init__(self, errors: Float[np.ndarray, "rollout cell"]) -> None:
        self.rollouts, self.cells = errors.shape
        pooled = np.sort(errors, axis=1)[:, ::-1].ravel()
        order = np.argsort(-pooled, kind="stable")
        self.errors, (self.owners, self.ranks) = pooled[order], np.divmod(order, self.cells)

    def widths(self, coverage: np.ndarray | float, among: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the conformal half-width for each coverage, from the rollouts whose errors `among` picks."""
        errors = self.errors[among]
        # Were the largest m errors left outside, the cells missed would be those m, and the worst rollout's again.
        missed = np.arange(1, len(errors) + 1) + np.maximum.accumulate(self.ranks[among] + 1)
        allowed = (1 - np.asarray(coverage)) * (len(errors) + self.cells)
        return errors[missed.searchsorted(allowed + 1e-6, side="right")]

    def held_out(self, coverage: float) -> float:
        """Return the share of cells inside the band when each fold of the rollouts takes that of the others."""
        folds, inside = self.owners % FOLDS, 0
        for fold in range(min(FOLDS, self.rollouts)):
            inside += np.count_nonzero(self.errors[folds == fold] <= self.widths(coverage, folds != fold))
        return inside / len(self.errors)


def calibrate(
    stepper: Steps, data: Dataset, *, horizon: int | None = None, given: int | None = None, team: Team = ALONE
) -> Bands:
    """Measure the bands on data that took no part in training, nor in choosing the checkpoint."""
    schema, starts = data.schema, independent_starts(data, horizon, stepper.reads, given)
    lengths = np.array([start.steps for start in starts])
    counts = (lengths > np.arange(lengths.max())[:, None]).sum(1)
    widths = np.full((len(LEVELS), len(counts), len(schema.fields)), np.nan)
    held_out, needed = widths[0].copy(), np.array([rollouts_needed(level) for level in LEVELS])
    if len(starts) >= FEWEST_ROLLOUTS:
        errors = _sampled_errors(stepper, schema, starts, team)
        for step, field in np.ndindex(leading(counts >= FEWEST_ROLLOUTS), len(schema.fields)):
            ranking, possible = Ranking(errors[lengths > step, step, field]), needed <= counts[step]
            widths[possible, step, field] = ranking.widths(LEVELS[possible])
            if possible[_level(NOMINAL_COVERAGE)]:
                held_out[step, field] = ranking.held_out(NOMINAL_COVERAGE)
    kind = "samples" if schema.steady else "stretches" if horizon else "trajectories"
    given = min(stepper.reads, max(start.given for start in starts))
    return Bands(tuple(labels(schema.fields)), schema.grid, kind, given, counts, widths, held_out)
