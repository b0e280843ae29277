"""Short training runs, for the questions about the data that only a model can answer."""

import signal
from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch

from litepde.data.blocks import spread_over
from litepde.data.statistics import scales_of
from litepde.data.windows import Conditions, Windows
from litepde.plan import Length, Model, Plan, Stage, Symmetry, Validation
from litepde.planning.evidence import shared_harmonics
from litepde.stepping.adapting import from_scratch
from litepde.stepping.blueprint import draft
from litepde.stepping.building import move
from litepde.stepping.rollout import batch_size
from litepde.stepping.stepper import Stepper
from litepde.stepping.team import Team
from litepde.training.augmenting import Reflection, obstacle
from litepde.training.clock import Clock
from litepde.training.loop import Loop
from litepde.training.objective import Objective
from litepde.training.state import Run
from litepde.training.validation import Task

VALIDATION = Validation(count=1, rollouts=8, horizon=8)
ALIKE = 1.06
"""A symmetry holds if it raises a trial model's error by less than this factor."""
MOST_SIGNS = 16
LEARNED = 0.7


class Trial(NamedTuple):
    stepper: Stepper
    """The first dataset's."""
    loss: float
    """In one step, over the last third of training."""
    error: float
    """Over short rollouts from the validation data."""
    learned: bool
    """Whether the loss fell well below that of the first steps. If not, the trial says little about the data."""


def try_out(model: Model, stage: Stage, steps: int, tasks: Sequence[Task], seed: int, device: torch.device) -> Trial:
    """Train a model for some steps. Trials with one seed see the same batches."""
    plan = Plan(seed=seed, length=Length(steps=steps), model=model, stages=(stage,), validation=VALIDATION)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        steppers = from_scratch([draft(t.split.train.schema, model, t.statistics.scales) for t in tasks], None)
    run = Run(plan, move(steppers, device), [], {})
    for stepper, task in zip(run.steppers, tasks, strict=True):
        stepper.fix_mask(task.statistics.holes)
    (loop := Loop(run, tasks, Team(), Clock(quiet=True), None, lambda *_: None)).train()
    if stopped_by := loop.interruption.signal:
        signal.raise_signal(stopped_by)  # There is nothing to save yet.
    losses = {entry["step"]: entry["loss"] for entry in run.progress.log if "loss" in entry}
    early = fmean(losses[step] for step in sorted(losses)[:3])
    late = fmean(loss for step, loss in losses.items() if 3 * step > 2 * steps)
    return Trial(run.steppers[0], late, run.progress.best_error, late < LEARNED * early)


@torch.no_grad()
def missed_harmonics(trial: Trial, task: Task, patch: Sequence[int]) -> list[int]:
    """Return for each axis up to which wavenumber the model's steps are too large or too small in fixed places.

    A medium that varies by a few percent hides in the data itself, but is much of what a model blind to it gets wrong.
    """
    stepper, train, patterns = trial.stepper, task.split.train, []
    count = min(len(train), 48, max(8, 12 * batch_size(stepper.device, train.schema.grid)))
    if count < 8 or not stepper.reads:
        return [0] * len(stepper.axes)
    for number in spread_over(len(train), count):
        windows = Windows(train[number : number + 1], history=stepper.reads, pad_start=True)
        frames, conditions = windows.batch(np.array(spread_over(len(windows), 4)))
        frames, conditions = frames.to(stepper.device, stepper.dtype), conditions.to(stepper.device, stepper.dtype)
        predicted = stepper(frames[:, :-1], *conditions)
        step, error = (((predicted - frames[:, at, None]) / stepper.fields.spread).nan_to_num(0.0) for at in (-2, -1))
        pattern = (step * error).sum((0, 1, 2))[None].cpu()
        # Only waves longer than two patches are kept, since the errors also follow the place within a patch.
        for dim, side in enumerate(patch, 1):
            waves = torch.fft.rfft(pattern, dim=dim).narrow(dim, 0, -(-pattern.shape[dim] // (2 * side)))
            pattern = torch.fft.irfft(waves, pattern.shape[dim], dim)
        patterns.append((pattern / pattern.std().clamp(min=1e-30)).numpy())
    return shared_harmonics(np.stack(patterns))


def _candidates(stepper: Stepper, axes: tuple[int, ...]) -> Iterator[Symmetry]:
    """Nothing says whether a plain variable is a vorticity, or a velocity on a line, so signs are tried too."""
    schema, scales = stepper.blueprint.data, stepper.blueprint.scales
    variables = [v for v in schema.fields + schema.static + schema.parameters + schema.forcing if not v.along]
    signed = [
        v.label
        for v, scale in zip(variables, scales_of(scales, variables), strict=True)
        if scale.low < 0 < scale.high and abs(scale.mean) < scale.spread
    ]
    choices = (names for count in range(len(signed) + 1) for names in combinations(signed, count))
    return (Symmetry(axes=axes, negate=names) for _, names in zip(range(MOST_SIGNS), choices, strict=False))


@torch.no_grad()
def find_symmetries(trial: Trial, task: Task) -> list[Symmetry]:
    """Return the reflections of the validation data that the model, which never saw one, predicts as well."""
    stepper, schema = trial.stepper, task.split.valid.schema
    if stepper.holes is not None or not trial.learned:  # A model that has learned little is as wrong on any data.
        return []
    windows = Windows(task.split.valid, history=stepper.reads, pad_start=True)
    count = min(32, max(4, 4 * batch_size(stepper.device, schema.grid)))
    batch, objective = windows.batch(np.array(spread_over(len(windows), count))), Objective(stepper, Stage())

    def error(frames: torch.Tensor, conditions: Conditions) -> float:
        place = stepper.device, stepper.dtype
        return objective(frames.to(*place), conditions.to(*place)).mean().item()

    plain, found, numbers = error(*batch), [], range(len(schema.axes))
    for axes in (*combinations(numbers, 1), *combinations(numbers, 2)):
        allowed = (symmetry for symmetry in _candidates(stepper, axes) if not obstacle(schema, symmetry))
        holding = (symmetry for symmetry in allowed if error(*Reflection(schema, symmetry)(*batch)) < ALIKE * plain)
        if symmetry := next(holding, None):
            found.append(symmetry)
    return found
