"""The one training loop: stages of optimiser steps, validation by rollouts, and checkpoints."""

from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import accumulate
from math import inf

import torch
from torch import nn

from litepde.data.windows import Windows
from litepde.plan import Hybrid, Plan, Stage
from litepde.stepping.building import restore, share, snapshot, transduce, weights_of
from litepde.stepping.team import Team
from litepde.training.augmenting import augmenters
from litepde.training.batches import Batch, Batches
from litepde.training.clock import Clock
from litepde.training.gradients import Gradients
from litepde.training.interruption import Interruption
from litepde.training.optimiser import AdamW, Optimiser
from litepde.training.soap import Soap
from litepde.training.state import Run
from litepde.training.validation import Task, Validator

LOG_ENTRIES = 100
VALIDATION_SHARE = 0.08
"""Under a budget, a validation is skipped while more than this share of the time has gone on them."""


def _bounds(plan: Plan, stage: int) -> tuple[float, float]:
    """Return the shares of the whole run at which a stage begins and ends."""
    ends = [0, *accumulate(stage.share for stage in plan.stages)]
    return ends[stage] / ends[-1], ends[stage + 1] / ends[-1]


class Loop:
    """Trains a `Run` to its end, or until it is interrupted.

    With a length in steps or epochs, the clock decides only when checkpoints are written, which leaves
    no trace in the weights. In a team, only the first process reads the clock.

    Args:
        run: New, or read from a checkpoint.
        tasks: One for each of the run's Steppers.
        team: The processes that share the run.
        clock: The time spent in this process.
        save: Writes a checkpoint.
        report: Shows the share done, and a status.
    """

    def __init__(
        self,
        run: Run,
        tasks: Sequence[Task],
        team: Team,
        clock: Clock,
        save: Callable[[Run], None] | None,
        report: Callable[[float, str], None],
    ) -> None:
        self.run, self.plan, self.progress, self.tasks = run, run.plan, run.progress, tasks
        self.team, self.save, self.report = team, save, report
        self.clock, self.earlier = clock, run.progress.seconds
        self.next_checkpoint = self.validating = 0.0
        self.seconds_per_cell = 0.0
        """What a step of a rollout costs. Guessed from training, until a validation has measured it."""
        self.losses: list[torch.Tensor] = []
        self.validated_at: int | None = None
        self.interruption, self.stopped_by = Interruption(), 0

    @property
    def seconds(self) -> float:
        return self.earlier + self.clock.seconds

    def train(self) -> int:
        """Leave the best weights in the run's Steppers, and return the signal that stopped it, or 0."""
        device = self.run.steppers[0].device
        own_generators = torch.random.fork_rng([device] if device.type == "cuda" else [])
        with self.interruption, own_generators, torch.enable_grad():
            while not self.run.finished and not self.stopped_by:
                self._stage(self.plan.stages[self.progress.stage])
        restore(self.run.steppers, self.run.best)
        self._mode(training=False)
        return self.stopped_by

    def _mode(self, *, training: bool) -> None:
        for stepper in self.run.steppers:
            stepper.train(training)
            stepper.autocast = torch.bfloat16 if training and self.plan.precision == "bfloat16" else None

    def _begin(self, stage: Stage) -> None:
        run, progress = self.run, self.progress
        if stage.transduce:
            if run.best:
                restore(run.steppers, run.best)
            run.steppers = share([transduce(stepper, stage.transduce) for stepper in run.steppers])
            run.best, progress.best_error = {}, inf
        progress.step, run.moments = 0, {}

    def _stage(self, stage: Stage) -> None:
        run, plan, progress = self.run, self.plan, self.progress
        if progress.began is None:
            self._begin(stage)
        datasets = [task.split.train for task in self.tasks]
        batches = Batches(datasets, run.steppers, stage, (plan.seed, progress.stage), self.team)
        self._mode(training=True)
        gradients = Gradients(run.steppers, stage, batches, self.team, self._look_ahead(stage))
        optimiser = (Soap if stage.optimiser == "soap" else AdamW)(nn.ModuleList(run.steppers).parameters(), stage)
        saved, run.moments = run.moments, optimiser.state | gradients.state
        for name, value in saved.items():
            run.moments[name].copy_(value)
        self.validator = Validator(run.steppers, self.tasks, plan, self.team)
        # The hybrid network starts as persistence, which one noisy series may give no way to beat.
        persists = isinstance(plan.model.network, Hybrid) and any(task.split.by_time for task in self.tasks)
        if not run.best and (stage.transduce or run.pretrained or persists):
            self._validate()
        self._mode(training=True)
        if progress.began is None:
            progress.began = self.seconds

        first, last = _bounds(plan, progress.stage)
        pace = self._pace(batches, first, last)
        with closing(batches.starting_at(progress.step)) as feed:
            while True:
                done, may_validate = self._agree(pace)
                if self.save and done < 1 and (self.stopped_by or self.seconds >= self.next_checkpoint):
                    self._checkpoint(self.save)
                if done >= 1 or self.stopped_by:
                    break
                overall = first + (last - first) * done
                if len(self.losses) > 1 and int(overall * LOG_ENTRIES) > progress.logs:
                    progress.logs = int(overall * LOG_ENTRIES)
                    self._log(optimiser)
                if int(overall * plan.validation.count) > progress.validations:
                    progress.validations = int(overall * plan.validation.count)
                    if progress.step and may_validate:
                        self._validate(optimiser)
                        continue
                self._step(next(feed), gradients, optimiser, done)
                best = f", best validation VRMSE {progress.best_error:.3g}" if run.best else ""
                self.report(overall, f"step {progress.steps}{best}")
        if self.validated_at != progress.steps or not run.best:
            self._validate(optimiser)
        if done >= 1:
            progress.stage, progress.began, self.stopped_by = progress.stage + 1, None, 0

    def _look_ahead(self, current: Stage) -> float:
        """Refuse now what would stop a later stage, and return by how much its activations can grow."""
        history, frames, growth = self.run.steppers[0].blueprint.model.history, 1, 1.0
        for stage in self.plan.stages[self.progress.stage + 1 :]:
            if stage.transduce:
                history = frames = stage.transduce.window
            augmenters(self.run.steppers, stage)
            for task in self.tasks:
                Windows(task.split.train, history=history, steps=stage.unroll, pad_start=stage.cold_starts != "none")
            growth = max(growth, frames * stage.unroll / current.unroll)
        return growth

    def _agree(self, pace: Callable[[], float]) -> tuple[float, bool]:
        """Return the share of the stage that has passed, and whether there is time to validate."""
        leads, signal = self.team.leads, self.interruption.signal or 0
        in_time = not self.plan.length.budget or self.validating <= VALIDATION_SHARE * self.seconds
        done, may_validate, stopped_by = self.team.largest(leads and pace(), leads and in_time, signal)
        self.stopped_by = int(stopped_by)
        return done, bool(may_validate)

    def _pace(self, batches: Batches, first: float, last: float) -> Callable[[], float]:
        """Return the function that says what share of this stage has passed."""
        length, progress = self.plan.length, self.progress
        if budget := length.budget:
            began, most = progress.began or 0.0, batches.stage.most_steps or inf

            def by_clock() -> float:
                # What is left is divided among the stages to come, less the time for the final scores.
                scoring = min(self.validator.test_cells * self.seconds_per_cell, 0.3 * budget)
                allowed = (budget - scoring - began) * (last - first) / (1 - first)
                allowed -= min(self.validator.cells * self.seconds_per_cell, 0.3 * allowed)
                if not progress.steps:
                    return 0.0
                return max((self.seconds - began) / allowed, progress.step / most) if allowed > 0 else 1.0

            return by_clock
        total = length.steps or (length.epochs or 0) * batches.per_epoch
        steps = round(total * last) - round(total * first)
        return lambda: progress.step / steps if steps else 1.0

    def _step(self, batch: Batch, gradients: Gradients, optimiser: Optimiser, done: float) -> None:
        progress, started = self.progress, self.seconds
        # Noise and dropout are drawn afresh from the step's number, so no generator's state need be saved.
        seed = hash((self.plan.seed, progress.steps, self.team.rank)) % 2**63
        torch.default_generator.manual_seed(seed)
        if (device := self.run.steppers[0].device).type == "cuda":
            torch.cuda.default_generators[device.index or 0].manual_seed(seed)
        self.losses.append(gradients.accumulate(batch))
        optimiser.step(done)
        progress.step, progress.steps = progress.step + 1, progress.steps + 1
        if not self.validating and batch.parts:
            cells = sum(part.frames[:, 0, 0].numel() for part in batch.parts) * optimiser.stage.unroll
            self.seconds_per_cell = (self.seconds - started) / (3 * cells * self.team.size)

    def _log(self, optimiser: Optimiser | None, **more: float) -> None:
        progress = self.progress
        entry = {"step": progress.steps, "stage": progress.stage + 1, "seconds": round(self.seconds, 2)}
        if optimiser and self.losses:
            loss = sum(self.team.gather(torch.stack(self.losses).mean().nan_to_num(inf, inf).item()))
            entry |= {"learning_rate": optimiser.rate, "loss": loss}
        progress.log.append(entry | more)
        self.losses = []

    def _validate(self, optimiser: Optimiser | None = None) -> None:
        run, progress, started = self.run, self.progress, self.seconds
        self._mode(training=False)
        error = self.validator.error()
        self._mode(training=True)
        if error <= progress.best_error:
            run.best, progress.best_error = snapshot(weights_of(run.steppers)), error
        self._log(optimiser, validation=error)
        self.validated_at = progress.steps
        self.validating += self.seconds - started
        self.seconds_per_cell = (self.seconds - started) / self.validator.cells

    def _checkpoint(self, save: Callable[[Run], None]) -> None:
        started = self.progress.seconds = self.seconds
        save(self.run)
        # Often at first, and never for more than a small share of the time.
        self.next_checkpoint = self.seconds + max(min(max(1, started / 10), 120), 40 * (self.seconds - started))
