"""`Surrogate`: a fitted model, as users hold it."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from litepde import display
from litepde.data.channels import outer, to_outer
from litepde.data.dataset import Dataset
from litepde.data.matching import axes_at, open_like
from litepde.data.schema import Schema, labels
from litepde.data.splits import marks
from litepde.data.windows import Conditions, read_conditions, stacked
from litepde.data.writing import check_format, to_xarray, write_prediction
from litepde.errors import DataError, ModelError, OptionError, choices
from litepde.evaluation.baselines import Interpolated, Reference
from litepde.evaluation.scores import Scores
from litepde.evaluation.scoring import check_counts, score
from litepde.files import check_output
from litepde.stepping.building import Factory, import_factory, move
from litepde.stepping.checking import check_start
from litepde.stepping.devices import choose_device
from litepde.stepping.rollout import Start, batch_size, rollout, stream
from litepde.stepping.stepper import Stepper
from litepde.stepping.team import ALONE, Team
from litepde.surrogate import arrays
from litepde.surrogate.arrays import Named
from litepde.surrogate.choosing import choose
from litepde.surrogate.folder import Contents, Member, check_folder, read_folder, write_folder

Location = str | os.PathLike[str]


class Surrogate:
    """A model that steps fields forward, or maps a steady problem's inputs to its targets.

    `litepde.fit` and `litepde.load` return one. Everything goes in and comes out in physical units, with
    the axes (trajectory, time, field, *grid), and on any resolution of the domain that it was trained on.

    Attributes:
        plan: How it was trained.
        log: The training curve, an entry for each validation.
        interrupted: Whether Ctrl-C ended its training early.
    """

    def __init__(self, contents: Contents, *, interrupted: bool = False) -> None:
        self.members, self.plan, self.log = contents.members, contents.plan, contents.log
        self.interrupted = interrupted
        for member in self.members:
            member.stepper.eval().requires_grad_(False)

    @property
    def stepper(self) -> Stepper:
        """The `torch.nn.Module` that does the work. Its `network` is the bare network."""
        return self.members[0].stepper

    @property
    def schema(self) -> Schema:
        """The grid, variables and time step that it was trained on."""
        return self.stepper.blueprint.data

    @property
    def scores(self) -> Scores | None:
        """Its scores on the test data. None if training was interrupted."""
        return self.members[0].scores

    def __repr__(self) -> str:
        weights = sum(parameter.numel() for parameter in self.stepper.parameters())
        kinds = [
            f"{', '.join(labels(schema.fields))} on {'×'.join(map(str, schema.grid))}"
            for schema in (member.stepper.blueprint.data for member in self.members)
        ]
        return f"<Surrogate of {'; '.join(dict.fromkeys(kinds))}, {weights:,} weights>"

    def save(self, path: Location, *, overwrite: bool = False) -> None:
        """Write the model's folder, which `litepde.load` opens."""
        write_folder(check_folder(path, replace=overwrite), Contents(self.members, self.plan, self.log))

    def rollout(
        self,
        frames: Any,
        steps: int,
        *,
        static: Named = None,
        parameters: Named = None,
        forcing: Named = None,
        time_factor: int = 1,
        **reading: Any,
    ) -> Any:
        """Return the `steps` frames after the last given one.

        Args:
            frames: One or more recent frames: an array or tensor (trajectory, time, field, *grid), an xarray
                object, or anything else that `open_dataset` reads. Tensors give tensors, differentiably;
                xarray gives xarray; the rest give NumPy arrays.
            steps: How many frames to predict.
            static: Values by name, ([trajectory,] *grid). Labelled data may bring its own.
            parameters: Values by name, one number or one per trajectory.
            forcing: Values by name, ([trajectory,] time[, *grid]), for every given and predicted frame.
            time_factor: For a space-time network, take and return frames this many times closer in time.
            **reading: Options of `open_dataset`, and `rename`.
        """
        if self.schema.steady:
            raise OptionError("This model is for a steady problem, so it has no rollout. Call predict(inputs).")
        named = {"static": static, "parameters": parameters, "forcing": forcing}
        return self._predict(frames, steps, None, None, time_factor, named | reading)

    def predict(
        self,
        data: Any,
        steps: int | None = None,
        *,
        start: int | None = None,
        out: Location | None = None,
        overwrite: bool = False,
        set: Named = None,
        time_factor: int = 1,
        quiet: bool = False,
        **reading: Any,
    ) -> Any:
        """Map a steady problem's inputs to its targets, or roll out from a frame of the data.

        Args:
            data: As for `rollout`. A steady problem's arrays are (sample, field, *grid), in and out.
            steps: How many frames to predict. Default: 1.
            start: The last given frame, counted from 0, or from the end if negative. Default: the last.
            out: Write the result to this file as it is made, and return its path.
            overwrite: Replace `out` if it exists.
            set: Parameter values by name, in place of the data's.
            time_factor: See `rollout`.
            quiet: Show no progress.
            **reading: `static`, `parameters` and `forcing` as for `rollout`, and options of `open_dataset`.
        """
        if self.schema.steady and (steps is not None or start is not None):
            raise OptionError("This model is for a steady problem, so --steps and --start do not apply.")
        path = None if out is None else check_output(out, overwrite=overwrite)
        if path:
            check_format(path)
        if set:
            reading["parameters"] = {**(reading.get("parameters") or {}), **set}
        return self._predict(data, 1 if steps is None else steps, start, path, time_factor, reading, quiet)

    def evaluate(
        self,
        data: Any,
        *,
        protocol: str = "standard",
        horizon: int | None = None,
        given: int | None = None,
        time_factor: int = 1,
        quiet: bool = False,
        **reading: Any,
    ) -> Scores:
        """Score rollouts against true trajectories, beside the baselines.

        Args:
            data: Anything that `open_dataset` reads.
            protocol: `standard`, or a benchmark's own rules: `well` or `spus`.
            horizon: Score this many steps from each of many starts. Default: whole trajectories from their
                first frame, unless the model was fitted to a long series, whose horizon it keeps.
            given: True frames at the start of each rollout, if not the protocol's number.
            time_factor: The data's frames are this many times closer than the model's. The score is shown
                beside that of interpolating a rollout at the model's own rate.
            quiet: Print no note when the data includes training trajectories.
            **reading: Options of `open_dataset`, and `rename`.
        """
        check_counts(time_factor=time_factor, given=given)
        member, opened = self._open(data, time_factor=time_factor, **reading)
        if trained := len(frozenset(member.marks).intersection(marks(opened))):
            display.say(
                f"Note: the model was trained on at least {trained} of these {len(opened)} trajectories, or part of "
                "them, so these scores flatter it. Those on its held-out data are in its scores.json.",
                quiet=quiet,
            )
        return score_member(member, opened, protocol=protocol, horizon=horizon, given=given, time_factor=time_factor)

    def _open(self, data: Any, **reading: Any) -> tuple[Member, Dataset]:
        reading = {name: value for name, value in reading.items() if value is not None}
        return choose(
            self.members,
            data,
            lambda member: open_like(member.stepper.blueprint.data, data, **reading),
            lambda opened: np.concatenate([t.frames(-1) for t in opened.trajectories[:16]]),
        )

    def _predict(
        self,
        data: Any,
        steps: int,
        start: int | None,
        out: Path | None,
        time_factor: int,
        reading: dict[str, Any],
        quiet: bool = True,
    ) -> Any:
        check_counts(steps=steps or 0, time_factor=time_factor)
        if arrays.is_bare(data) and not out and reading.keys() <= {"static", "parameters", "forcing"}:
            return self._predict_array(data, steps, start, time_factor, reading)
        member, opened = self._open(data, starts_only=True, time_factor=time_factor, **reading)
        schema = opened.schema
        stepper = member.stepper.at(schema.axes, time_factor=time_factor)
        starts = [Start(t, _given(start, len(t)) if stepper.reads else 0, steps) for t in opened]
        last = [max(0, start.given - 1) for start in starts]
        for number, (trajectory, given, _) in enumerate(starts):
            known = min(given, stepper.reads)
            frames = stacked([trajectory.frames(given - known, given)]) if known else torch.empty(1, 0, 0)
            conditions = read_conditions([trajectory], given - known, given)
            check_start(stepper, frames.to(stepper.device), conditions.to(stepper.device, stepper.dtype), number)

        def chunks() -> Iterator[tuple[int, int, np.ndarray]]:
            with display.progress("Predicting", quiet=quiet or not out) as update:
                for first, some, done, frames in stream(stepper, schema, starts):
                    yield first, done, frames.cpu().numpy()
                    update((first + len(some) * (done + frames.shape[1]) / steps) / len(starts), "")

        if out:
            write_prediction(out, opened, chunks(), steps=steps, last_given=last)
            return out
        values = np.empty(0)
        for first, done, chunk in chunks():
            values = values if values.size else np.empty((len(starts), steps, *chunk.shape[2:]), chunk.dtype)
            values[first : first + len(chunk), done : done + chunk.shape[1]] = chunk
        if type(data).__module__.startswith("xarray"):
            return to_xarray(opened, values, last_given=last, like=data)
        values = to_outer(values, schema.fields, axis=2)
        return values[:, 0] if schema.steady else values

    def _predict_array(self, data: Any, steps: int, start: int | None, time_factor: int, named: Any) -> Any:
        def read(member: Member) -> tuple[Tensor, Conditions]:
            schema, static = member.stepper.blueprint.data, named.get("static")
            if schema.steady:
                inputs = to_outer(arrays.channels(data, schema.static, ["sample"], schema), schema.static, axis=1)
                static = {variable.name: inputs[:, i] for i, variable in enumerate(outer(schema.static))}
                frames = inputs.real.new_empty(len(inputs), 0, len(schema.fields), *inputs.shape[2:])
            else:
                frames = arrays.channels(data, schema.fields, ["trajectory", "time"], schema)
                frames = frames[:, : _given(start, frames.shape[1])]
            return frames, arrays.conditions(schema, frames, static, named.get("parameters"), named.get("forcing"))

        member, (frames, conditions) = choose(self.members, None, read, lambda x: x[0][:, -1].numpy(force=True))
        schema, home = member.stepper.blueprint.data, frames.device
        stepper = member.stepper.at(axes_at(schema, tuple(frames.shape[3:])), time_factor=time_factor)
        working = stepper.state_type(frames.dtype)
        moved, conditions = frames.to(stepper.device, working), conditions.to(stepper.device, working)
        check_start(stepper, moved, conditions)
        size = batch_size(stepper.device, frames.shape[3:])
        parts = [slice(first, first + size) for first in range(0, len(frames), size)]
        tensors = isinstance(data, Tensor) or any(values.requires_grad for values in conditions)
        with torch.set_grad_enabled(tensors and torch.is_grad_enabled()):
            futures = [rollout(stepper, moved[i], conditions.part(i), steps).to(home, frames.dtype) for i in parts]
        future = to_outer(torch.cat(futures) if len(futures) > 1 else futures[0], schema.fields, axis=2)
        future = future[:, 0] if schema.steady else future
        return future if tensors else future.numpy()


def _given(start: int | None, length: int) -> int:
    if start is None:
        return length
    if not isinstance(start, int | np.integer) or not -length <= start < length:
        raise DataError(f"--start {start} is no frame of the data, which has frames 0 to {length - 1}.")
    return int(start) % length + 1


def score_member(
    member: Member,
    data: Dataset,
    *,
    protocol: str = "standard",
    horizon: int | None = None,
    given: int | None = None,
    time_factor: int = 1,
    team: Team = ALONE,
) -> Scores:
    stepper = member.stepper.at(data.schema.axes, time_factor=time_factor)
    rivals = {}
    if time_factor > 1:
        rivals["interpolated rollout"] = Interpolated(member.stepper.at(data.schema.axes), time_factor)
        given = max(given or 1, stepper.reads)
    if horizon is None and member.horizon and protocol == "standard":
        horizon = member.horizon * time_factor
    reference = Reference(member.statistics, member.stepper.axes)
    return score(stepper, data, reference, protocol=protocol, horizon=horizon, given=given, rivals=rivals, team=team)


def load(
    path: Location,
    *,
    model: str | Factory | None = None,
    dataset: str | None = None,
    device: str | None = None,
) -> Surrogate:
    """Open a model's folder.

    Args:
        path: As written by `fit` or `Surrogate.save`.
        model: The factory of your own network, if the model was built on one. A folder never names code.
        dataset: For a model pretrained on several, the one whose normalisation and adapters to use.
            Default: the one that the data given to each call is most like.
        device: Default: the best present.
    """
    if path == "pretrained":
        raise ModelError(
            "`pretrained` stands for shipped weights, and this version has none. Make a base model with "
            "`litepde pretrain`, or write ./pretrained for a folder of that name."
        )
    contents = read_folder(path, None if model is None else import_factory(model))
    if dataset is not None:
        names = [member.name for member in contents.members]
        if dataset not in names:
            raise OptionError(f"{path} was not trained on {dataset!r}. {choices(dataset, names)}")
        contents = replace(contents, members=[contents.members[names.index(dataset)]])
    steppers = [member.stepper for member in contents.members]
    move(steppers, choose_device(device, wide=any(stepper.blueprint.wide for stepper in steppers)))
    return Surrogate(contents)
