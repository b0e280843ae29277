"""What `--model auto` does: measure the data and the machine, try what is in doubt, and say why."""

from collections.abc import Sequence
from itertools import compress
from math import prod
from typing import Any, cast

import torch

from litepde.data.calendars import cycles_seen
from litepde.plan import Hybrid, Length, Model, Stage, Symmetry
from litepde.planning import designing, sizing
from litepde.planning.evidence import Evidence
from litepde.planning.laws import FEWEST_TRAJECTORIES, find_constraints
from litepde.planning.preparing import for_model
from litepde.planning.request import Request
from litepde.planning.trials import Trial, find_symmetries, missed_harmonics, try_out
from litepde.training.clock import Clock
from litepde.training.validation import Task

TRIAL_STEPS = (150, 300)
"""A shorter trial tells nothing, and a longer one little more."""
TRIAL_SHARES = (0.0125, 0.08)
"""The usual and the largest part of the run that one trial takes."""
HIDDEN_STATE = 0.75
"""A second frame is read if it brings a trial's rollout error below this share."""
LOCAL = 1.12
"""The spectral branch is dropped if a trial without it has less than this times the loss. Dropping it wrongly
costs far more than keeping it."""
MANY_PASSES = 3
"""Symmetries pay once the run sees each window more often than this."""
FINISH, NOISY_FINISH = (2, 0.35), (8, 0.7)
"""The steps that the last stage is unrolled over, and its share of the run."""
NOISY_PASSES, NOISY_STEPS = 12, 300
"""After so many passes over a noisy series, but no fewer steps, a model only learns it by heart."""
PREDICTABLE = 0.4
"""A trial whose validation error is below this share of a step's change shows an oscillation, and no noise."""
AHEAD = 1.7
"""How far along a trend a model is prepared to go, relative to where the validation data lies."""
DAMPING = 0.3


def _listed(names: Sequence[str]) -> str:
    return " and ".join([", ".join(names[:-1]), names[-1]] if len(names) > 1 else names)


class Automatic:
    """Plans a hybrid model. Each step settles a part of `model` or of the stages, and adds to `reasons`.

    Args:
        request: What the user asked for.
        tasks: The data.
        work: Its size.
        length: That of the run, if it is given.
    """

    def __init__(self, request: Request, tasks: Sequence[Task], work: sizing.Workload, length: Length) -> None:
        self.request, self.tasks, self.work, self.length = request, tasks, work, length
        self.evidence = [Evidence(task.split.train, task.statistics) for task in tasks]
        self.schema = max((task.split.train.schema for task in tasks), key=lambda schema: prod(schema.grid))
        self.steady = any(task.split.train.schema.steady for task in tasks)
        self.by_time = any(task.split.by_time for task in tasks)
        self.noisy = self.by_time and len(tasks) == 1 and self.evidence[0].is_noisy()
        self.unpredictable = False
        """Whether a trial confirmed the noise."""
        self.reasons: list[str] = []
        self.seconds = self._seconds(designing.MINUTE_STEP)
        self.model = Model(network=self._shaped(), predict="state" if self.steady else "change")
        self.placed = [False] * len(work.grid)
        """The axes along which position matters."""
        self._place([max(each) for each in zip(*(each.harmonics() for each in self.evidence), strict=True)])

    @property
    def network(self) -> Hybrid:
        return cast(Hybrid, self.model.network)

    def _seconds(self, step: float) -> float:
        """Return about how long the run is to be, on the usual machine if no budget says."""
        if self.length.budget:
            return self.length.budget
        if self.length.steps:
            return max(20, self.length.steps * step)
        patches = self.work.windows * self.work.cells / 4 ** len(self.work.grid)
        passes = (self.length.epochs or sizing.PASSES) * patches / designing.MINUTE_PATCHES[self.work.device]
        return max(20, passes * step if self.length else min(passes * step, sizing.LONGEST_SECONDS))

    def _change(self, **changes: Any) -> None:
        self.model = self.model.model_copy(update=changes)

    def _shaped(self) -> Hybrid:
        """Choose what the spectrum decides: the patch and the modes."""
        axes = self.schema.axes
        bandwidths = [max(shares) for shares in zip(*(each.bandwidths() for each in self.evidence), strict=True)]
        patch = designing.choose_patch(axes, bandwidths, self.work, self.seconds)
        what = (
            "The answer takes up"
            if self.steady
            else f"A step changes the fields by {self.evidence[0].change():.2g} of their spread, and takes up"
        )
        self.reasons.append(
            f"{what} {_listed([f'{share:.0%}' for share in bandwidths])} of the grid's wavenumbers, so a patch is "
            f"{'×'.join(map(str, patch))} cells."
        )
        return Hybrid(patch=patch, modes=min(16, max(self.work.patch_grid(patch)) // 2 + 1), harmonics=(0,) * len(axes))

    def _resolved(self, harmonics: Sequence[int], patch: Sequence[int]) -> tuple[int, ...]:
        """Cut harmonics down to those that patches of this size tell apart."""
        counts = zip(harmonics, self.work.patch_grid(patch), self.schema.axes, strict=True)
        return tuple(min(wanted, count // 2 if axis.periodic else count) for wanted, count, axis in counts)

    def _place(self, highest: Sequence[int]) -> None:
        """Tell the network its position along the axes where the physics varies, up to these wavenumbers."""
        harmonics = list(self.network.harmonics)
        for number, (axis, wavenumber) in enumerate(zip(self.schema.axes, highest, strict=True)):
            if wavenumber and not self.placed[number]:
                # Along a closed axis the harmonics are half waves.
                harmonics[number], self.placed[number] = wavenumber * (1 if axis.periodic else 2), True
        resolved = self._resolved(harmonics, self.network.patch)
        self._change(network=self.network.model_copy(update={"harmonics": resolved}))

    def _stage(self, network: Hybrid, batch: int, steps: int) -> Stage:
        early = not self.by_time and (self.model.history > 1 or any(each.start_differs() for each in self.evidence))
        stage = designing.first_stage(network, batch, steps, by_time=self.by_time, favour_start=early)
        fixed = any(task.statistics.holes is not None for task in self.tasks)
        shifts = [
            number
            for number, placed in enumerate(self.placed)
            if not (placed or fixed)
            and all((a := t.split.train.schema.axes[number]).periodic and a.even for t in self.tasks)
        ]
        return stage.model_copy(update={"shifts": tuple(shifts)})

    def _keep_laws(self) -> None:
        if len(self.tasks) > 1 or self.steady:
            return
        split = self.tasks[0].split
        # Parts that were cut from the same trajectories are no further witnesses.
        parts = (
            [split.train]
            if split.by_time or split.valid.schema.grid != split.train.schema.grid
            else [split.train, split.valid]
        )
        kept, count = find_constraints(parts, self.tasks[0].statistics.scales)
        self._change(constraints=kept)
        edges = [f"{edge.field} at the {edge.side} {self.schema.axes[edge.axis].name}" for edge in kept.fixed]
        laws = [
            *([f"the mean of {_listed(kept.conserved)} is conserved"] if kept.conserved else []),
            *([f"zero is a floor for {_listed(kept.positive)}"] if kept.positive else []),
            *([f"values are fixed for {_listed(edges)}"] if edges else []),
        ]
        if laws:
            self.reasons.append(f"In {count} differing trajectories {'; '.join(laws)}. Every step keeps that.")
        elif count < FEWEST_TRAJECTORIES:
            self.reasons.append(
                f"No constraint is kept: that takes {FEWEST_TRAJECTORIES} differing trajectories, not {count}."
            )

    def _try(self, device: torch.device) -> list[Symmetry]:
        """Settle the history and the spectral branch, and return the symmetries."""

        def small(**changes: Any) -> Hybrid:
            return designing.sized(self.network.model_copy(update=changes), designing.LADDER[0])

        batch = designing.choose_batch(small(), self.work, 10)
        seconds = min(self.seconds, self.length.steps * designing.MINUTE_STEP) if self.length.steps else self.seconds
        each = self.work.step_seconds(Model(network=small()), batch)
        usual, most = (int(share * seconds / each) for share in TRIAL_SHARES)
        seen = designing.choose_batch(small(), self.work, self.seconds) * self.seconds / designing.MINUTE_STEP
        reflects = len(self.tasks) == 1 and seen > MANY_PASSES * self.work.windows
        if self.steady and not reflects:
            return []
        if most < TRIAL_STEPS[0]:
            missed = "symmetries" if self.steady else "hidden state and symmetries"
            self.reasons.append(f"The run is too short for trials, so {missed} are not looked for.")
            return []
        steps = min(max(usual, TRIAL_STEPS[0]), TRIAL_STEPS[1])
        tasks = [for_model(task, self.model) for task in self.tasks]

        def trial(history: int = 0, **changes: Any) -> Trial:
            model = self.model.model_copy(
                update={"network": small(**changes), "history": history or self.model.history}
            )
            return try_out(model, stage, steps, tasks, self.request.first_seed, device)

        stage = self._stage(small(), batch, steps)
        best = trial()
        if not (self.steady or self.request.history) and min(max(t.split.train.lengths) for t in tasks) > 2:
            best = self._settle_history(best, trial(history=2), steps)
        self.noisy = self.unpredictable = self.noisy and best.error > PREDICTABLE * self.evidence[0].change()
        if best.learned and not self.steady:  # An equilibrium is settled by the whole domain.
            if not self.request.bases:
                self._settle_reach(trial(rank=0).loss / max(best.loss, 1e-30))
            self._place(missed_harmonics(best, tasks[0], self.network.patch))
        return find_symmetries(best, tasks[0]) if reflects else []

    def _settle_history(self, shorter: Trial, longer: Trial, steps: int) -> Trial:
        """Rollouts start from one frame. Where that leaves both models guessing, their single steps decide."""
        guessing = not shorter.learned and longer.error < 1.1 * shorter.error
        if longer.error < HIDDEN_STATE * shorter.error or (guessing and longer.loss < HIDDEN_STATE**2 * shorter.loss):
            best, verdict = longer, "the state is partly hidden, and two are read"
            self._change(history=2)
        else:
            best, verdict = shorter, "one frame is enough" if shorter.learned else "a second shows no gain"
        self.reasons.append(
            f"Trials of {steps} steps gave errors of {shorter.loss:.2g} in a step and {shorter.error:.2g} in a rollout "
            f"from one frame, and {longer.loss:.2g} and {longer.error:.2g} from two, so {verdict}."
        )
        return best

    def _settle_reach(self, ratio: float) -> None:
        verdict = "a step is local, and it is left out" if ratio < LOCAL else "information travels far, and it stays"
        self.reasons.append(f"Without spectral mixing a trial had {ratio:.2f} times the loss, so {verdict}.")
        if ratio < LOCAL:
            self._change(network=self.network.model_copy(update={"rank": 0}))

    def _say_of(self, stage: Stage) -> None:
        names = [axis.name for axis in self.schema.axes]
        if placed := list(compress(names, self.placed)):
            self.reasons.append(
                f"The data varies from place to place along {_listed(placed)}, so position is an input."
            )
        if stage.shifts:
            shifted = _listed([names[n] for n in stage.shifts])
            self.reasons.append(
                f"No sign was found that position matters along {shifted}, so batches are shifted there."
            )
        if stage.symmetries:
            moves = [
                f"{'reversing' if len(each.axes) == 1 else 'exchanging'} {_listed([names[n] for n in each.axes])}"
                + (f" (with {_listed(each.negate)} negated)" if each.negate else "")
                for each in stage.symmetries
            ]
            self.reasons.append(f"A trial model did as well after {', '.join(moves)}, so batches are reflected so.")
        if stage.favour_start:
            cause = "have no earlier frame" if self.model.history > 1 else "are unlike the later ones"
            self.reasons.append(f"First steps {cause}, so they are drawn more often.")

    def _finished(self, first: Stage, most_steps: int | None) -> list[Stage]:
        """Single steps of a noisy series can be learned by heart, and say little of where it is going."""
        unroll, share = FINISH
        if self.noisy:
            unroll, share = NOISY_FINISH
            self.reasons.append("Much of each step is noise that the next takes back, so training is unrolled further.")
            if gone := self.evidence[0].drift(self.tasks[0].split.valid):
                first = first.model_copy(update={"drift": round(AHEAD * gone, 1)})
                self.reasons.append("The validation frames carry on a trend, so windows are moved along it.")
        longest = min(max(task.split.train.lengths) - 1 for task in self.tasks)
        stages = designing.with_finish(first, 1 if self.steady else min(unroll, longest), share)
        if most_steps:
            self.reasons.append(f"The run ends after {most_steps:,} steps, since more would learn the noise by heart.")
            return [stage.model_copy(update={"most_steps": round(stage.share * most_steps)}) for stage in stages]
        return stages

    def _on(self, base: Model, *, own_ends: bool) -> Model:
        """Return the model so far with the base's network, told its position by inputs if not by harmonics."""
        model = designing.on_base(self.model.model_copy(update={"adapters": not own_ends}), base)
        network, known = model.network, [0] * len(self.placed)
        if isinstance(network, Hybrid):
            if own_ends:
                network = network.model_copy(update={"harmonics": self._resolved(network.harmonics, network.patch)})
            known = network.harmonics or known
        position = model.position or not all(compress(known, self.placed))
        return model.model_copy(update={"network": network, "position": position})

    def plan(self, base: Model | None, device: torch.device, clock: Clock) -> tuple[Model, list[Stage]]:
        """Return the model and its stages. A base model fixes the network."""
        general = self.request.starts_afresh(len(self.tasks))
        if base:
            self.reasons.clear()
            self._change(history=base.history)
        self._change(history=1 if self.steady else self.request.history or self.model.history)
        if any(cycles_seen(task.split.train) for task in self.tasks):
            self._change(calendar=True)
            self.reasons.append("The data is dated, so the model is told the time of year or of day.")
        self._keep_laws()
        symmetries = self._try(device) if general or not base else []
        model = self._on(base, own_ends=general) if base else self.model
        # SPUS is batched as a hybrid network of this data would be.
        network = model.network if isinstance(model.network, Hybrid) else self.network
        if self.length.budget and network is model.network:
            self.work = designing.on_this_machine(network, self.work, self.seconds, clock, device)
        if not base:
            self._change(network=designing.choose_size(network, self.work, self.seconds))
            model, network = self.model, self.network
        batch = designing.choose_batch(network, self.work, self.seconds)
        most = None
        if self.unpredictable:
            batch = min(batch, max(2, self.work.processes, NOISY_PASSES * self.work.windows // NOISY_STEPS))
            most = max(NOISY_STEPS, NOISY_PASSES * self.work.windows // batch)
        self.length = self.length or sizing.choose_length(self.work, model, batch, most)
        steps = self.work.steps(self.length, model, batch)
        most = most if most and self.length.budget and most < steps else None
        steps = most or steps
        speed = f", at the {self.work.measured / 1e9:.0f} GFLOP/s measured here," if self.work.measured else ""
        about = f"{float(f'{steps:.2g}'):,.0f}"
        self.reasons.append(f"The run{speed} has about {about} steps of this size, for {self.work.windows:,} windows.")
        first = self._stage(network, batch, steps).model_copy(
            update={"symmetries": tuple(symmetries), "damping": 0.0 if self.steady else DAMPING}
        )
        if base:
            first = designing.for_fine_tuning(first, model)
        self._say_of(first)
        return model, self._finished(first, most)
