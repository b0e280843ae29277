"""`Surrogate`: a fitted model, as users hold it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from litepde import display
from litepde.data.dataset import Dataset
from litepde.data.schema import Schema, labels
from litepde.data.splits import VALID_MARKS, is_long_series, marks
from litepde.errors import DataError, OptionError, choices
from litepde.evaluation.bands import FEWEST_ROLLOUTS, Bands
from litepde.evaluation.baselines import Interpolated, Reference
from litepde.evaluation.scores import NOMINAL_COVERAGE, Scores
from litepde.evaluation.scoring import check_counts, score
from litepde.files import check_output
from litepde.stepping.building import Factory, import_factory, move
from litepde.stepping.checking import check_truth
from litepde.stepping.devices import choose_device
from litepde.stepping.stepper import Stepper
from litepde.stepping.team import ALONE, Team
from litepde.surrogate.arrays import Named
from litepde.surrogate.calibrating import bands_for, calibrate_member, knows_all_seen, unseen
from litepde.surrogate.choosing import open_for
from litepde.surrogate.folder import Contents, Member, check_folder, read_folder, write_folder
from litepde.surrogate.predicting import Question, predict
from litepde.training.state import CHECKPOINT

if TYPE_CHECKING:
    from litepde.evaluation.comparison import Comparison
    from litepde.surrogate.comparing import Models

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
        self.options, self.interrupted = contents.options, interrupted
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

    @property
    def bands(self) -> Bands | None:
        """Its error bands, which print what they cover. None if it was never calibrated."""
        return self.members[0].bands

    def __repr__(self) -> str:
        weights = sum(parameter.numel() for parameter in self.stepper.parameters())
        kinds = [
            f"{', '.join(labels(schema.fields))} on {'×'.join(map(str, schema.grid))}"
            for schema in (member.stepper.blueprint.data for member in self.members)
        ]
        return f"<Surrogate of {'; '.join(dict.fromkeys(kinds))}, {weights:,} weights>"

    def _repr_html_(self) -> str:
        from litepde.surrogate.reporting import summary_html

        return summary_html(self)

    def save(self, path: Location, *, overwrite: bool = False) -> None:
        """Write the model's folder, which `litepde.load` opens."""
        from litepde.surrogate.reporting import write_page

        folder = check_folder(path, replace=overwrite)
        contents = Contents(self.members, self.plan, self.log, self.options)
        write_folder(folder, contents)
        (folder / CHECKPOINT).unlink(missing_ok=True)  # Or `--resume` would bring the replaced run back.
        write_page(folder, contents)

    def rollout(
        self,
        frames: Any,
        steps: int,
        *,
        static: Named = None,
        parameters: Named = None,
        forcing: Named = None,
        date: Any = None,
        time_factor: int = 1,
        **reading: Any,
    ) -> Any:
        """Return the `steps` frames after the last given one.

        A start, a parameter or a predicted frame outside the range of the training data gives a `RangeWarning`.

        Args:
            frames: One or more recent frames: an array or tensor (trajectory, time, field, *grid), an xarray
                object, or anything else that `open_dataset` reads. Tensors give tensors, differentiably;
                xarray gives xarray; the rest give NumPy arrays.
            steps: How many frames to predict.
            static: Values by name, ([trajectory,] *grid). Labelled data may bring its own.
            parameters: Values by name, one number or one per trajectory.
            forcing: Values by name, ([trajectory,] time[, *grid]), for every given and predicted frame.
            date: That of the first given frame, such as "2021-01-31", or one per trajectory. It is needed if the
                model is told the time of year or of day, and the frames have no dates.
            time_factor: For a space-time network, take and return frames this many times closer in time.
            **reading: Options of `open_dataset`, and `rename`.
        """
        self._refuse_steady("predict(inputs)")
        named = {"static": static, "parameters": parameters, "forcing": forcing, "date": date}
        return predict(self.members, frames, Question(steps, time_factor=time_factor), named | reading)

    def rollout_bands(
        self, frames: Any, steps: int, *, coverage: float = NOMINAL_COVERAGE, time_factor: int = 1, **options: Any
    ) -> tuple[Any, Any, Any]:
        """Return what `rollout` does, and a lower and an upper bound of the same kind and shape.

        Over new trajectories like the held-out ones, the bounds hold on average the share `coverage` of each
        field's cells at each step. Steps beyond those calibrated, or a coverage that the calibration data was too
        little for, are an error. `print(model.bands)` shows what there is.

        Args:
            frames: As for `rollout`.
            steps: How many frames to predict.
            coverage: The share of cells that the band is to hold.
            time_factor: Bands are for the model's own time step alone.
            **options: As for `rollout`.
        """
        self._refuse_steady("predict(inputs, coverage=0.9)")
        question = Question(steps, time_factor=time_factor, coverage=NOMINAL_COVERAGE if coverage is None else coverage)
        return predict(self.members, frames, question, options)

    def _refuse_steady(self, instead: str) -> None:
        if self.schema.steady:
            raise OptionError(f"This model is for a steady problem, so it has no rollout. Call {instead}.")

    def predict(
        self,
        data: Any,
        steps: int | None = None,
        *,
        start: int | None = None,
        out: Location | None = None,
        overwrite: bool = False,
        set: Named = None,
        coverage: float | None = None,
        time_factor: int = 1,
        quiet: bool = False,
        **reading: Any,
    ) -> Any:
        """Map a steady problem's inputs to its targets, or roll out from a frame of the data.

        Args:
            data: As for `rollout`. A steady problem's arrays are (sample, field, *grid), in and out.
            steps: How many frames to predict. Default: 1.
            start: The last given frame, counted from 0, or from the end if negative. Default: the last.
            out: Write the result to this file as it is made, and return its path. A .gif is an animation.
            overwrite: Replace `out` if it exists.
            set: Parameter values by name, in place of the data's.
            coverage: Add error bands that hold this share of cells, as `rollout_bands` does. The result is then
                (prediction, lower, upper), and a file has NAME_lower and NAME_upper beside each field.
            time_factor: See `rollout`.
            quiet: Show no progress.
            **reading: `static`, `parameters`, `forcing` and `date` as for `rollout`, and options of `open_dataset`.
        """
        if self.schema.steady and (steps is not None or start is not None):
            raise OptionError("This model is for a steady problem, so --steps and --start do not apply.")
        path = None if out is None else check_output(out, overwrite=overwrite)
        question = Question(1 if steps is None else steps, start, time_factor, coverage, path, quiet)
        if set:
            reading["parameters"] = {**(reading.get("parameters") or {}), **set}
        return predict(self.members, data, question, reading)

    def calibrate(
        self, data: Any, *, horizon: int | None = None, given: int | None = None, quiet: bool = False, **reading: Any
    ) -> Bands:
        """Replace the error bands by ones measured on this data, and return them. `save` keeps them.

        Args:
            data: True trajectories like those to come, as anything that `open_dataset` reads. Any that are
                recognised from training or validation are left out.
            horizon: Cut the trajectories into separate stretches of this many steps. Default: as for `evaluate`.
            given: True frames at the start of each rollout. Default: as for `evaluate`.
            quiet: Print no note when trajectories are left out.
            **reading: Options of `open_dataset`, `rename` and `date`.
        """
        check_counts(given=given)
        member, opened, horizon, _ = open_truth(self.members, data, reading, horizon=horizon, quiet=True)
        if not (fresh := unseen(member, opened)):
            raise DataError(
                f"The model was trained or validated on all of {opened.name}, so bands from it would be too narrow. "
                "Give data that it has not seen."
            )
        if used := len(opened) - len(fresh):
            if not knows_all_seen(member):
                raise DataError(
                    f"The model was trained or validated on {used} or more of {opened.name}, and on too many to "
                    "recognise them all. Give only data that it has not seen."
                )
            display.say(f"Left out {used} of {len(opened)}, which the model was trained or validated on.", quiet=quiet)
        bands = calibrate_member(member, fresh, horizon, given)
        if bands.counts[0] < FEWEST_ROLLOUTS:
            raise DataError(bands.describe())
        member.bands, member.scores = bands, member.scores and replace(member.scores, coverage=None)
        return bands

    @overload
    def evaluate(self, data: Any, *, compare: None = None, **options: Any) -> Scores: ...

    @overload
    def evaluate(self, data: Any, *, compare: "Models", **options: Any) -> "Comparison": ...

    def evaluate(
        self,
        data: Any,
        *,
        compare: "Models | None" = None,
        protocol: str = "standard",
        horizon: int | None = None,
        given: int | None = None,
        time_factor: int = 1,
        quiet: bool = False,
        **reading: Any,
    ) -> "Scores | Comparison":
        """Score rollouts against true trajectories, beside the baselines.

        Args:
            data: Anything that `open_dataset` reads.
            compare: Other models or their folders, to score in the same table.
            protocol: `standard`, or a benchmark's own rules: `well` or `spus`.
            horizon: Score this many steps from each of many starts. Default: whole trajectories from their
                first frame, unless they are a long series and the model was fitted to one.
            given: True frames at the start of each rollout, if not the protocol's number.
            time_factor: The data's frames are this many times closer than the model's. The score is shown
                beside that of interpolating a rollout at the model's own rate.
            quiet: Print no note when the data includes training trajectories.
            **reading: Options of `open_dataset`, `rename` and `date`.
        """
        check_counts(given=given)
        options = {"protocol": protocol, "horizon": horizon, "time_factor": time_factor, "quiet": quiet}
        if compare is not None:
            from litepde.surrogate.comparing import beside

            return beside(self, compare, data, given=given, **options, **reading)
        member, opened, horizon, _ = open_truth(self.members, data, reading, **options)
        return score_member(member, opened, protocol=protocol, horizon=horizon, given=given, time_factor=time_factor)

    def report(self, out: Location, data: Any = None, **options: Any) -> Path:
        """Write one self-contained HTML page on how far the model can be trusted, and return its path.

        Args:
            out: The file to write.
            data: True trajectories to show and score, as anything that `open_dataset` reads.
            **options: `overwrite` and the other options of `litepde report`.
        """
        from litepde.surrogate.reporting import report

        return report(self, out, data, **options)

    def export(self, path: Location, **options: Any) -> Path:
        """Write the model as one ONNX file that takes and returns physical units, and return its path.

        Args:
            path: The file to write.
            **options: `overwrite` and the other options of `litepde export`.
        """
        from litepde.surrogate.exporting import export

        return export(self, path, **options)


def open_truth(
    members: Sequence[Member],
    data: Any,
    reading: Mapping[str, Any],
    *,
    protocol: str = "standard",
    horizon: int | None = None,
    time_factor: int = 1,
    quiet: bool = False,
) -> tuple[Member, Dataset, int | None, int]:
    """Open data to score. Return the member for it, the data, the horizon, and how much of it was trained on."""
    check_counts(time_factor=time_factor, horizon=horizon)
    member, opened = open_for(members, data, reading, time_factor=time_factor, starts_only=False)
    check_truth(member.stepper.at(opened.schema.axes), opened)
    used = {*member.marks, *member.split.get(VALID_MARKS, ())}
    if trained := len(used.intersection(marks(opened))):
        display.say(
            f"Note: the model was trained or validated on at least {trained} of these {len(opened)} trajectories, or "
            "part of them, so these scores flatter it. Those on its held-out data are in its scores.json.",
            quiet=quiet,
        )
    if horizon is None and member.horizon and protocol == "standard" and is_long_series(opened):
        horizon = member.horizon * time_factor
    return member, opened, horizon, trained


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
    reference = Reference(member.statistics, member.stepper.axes)
    known = given or (stepper.reads if horizon else 1)
    bands = bands_for(member, data.schema.grid, known, time_factor) if protocol == "standard" else None
    options = {"protocol": protocol, "horizon": horizon, "given": given, "covered": bands and bands.covered}
    return score(stepper, data, reference, rivals=rivals, team=team, **options)


def load(
    path: Location,
    *,
    model: str | Factory | None = None,
    dataset: str | None = None,
    device: str | None = None,
) -> Surrogate:
    """Open a model's folder.

    Args:
        path: As written by `fit` or `Surrogate.save`. The strings `pretrained`, `pretrained:hybrid` and
            `pretrained:spus` always mean the shipped models; write `./pretrained` for a folder of that name.
        model: The factory of your own network, if the model was built on one. A folder never names code.
        dataset: For a model pretrained on several, the one whose normalisation and adapters to use.
            Default: the one that the data given to each call clearly belongs with.
        device: Default: the best present.
    """
    contents = read_folder(path, None if model is None else import_factory(model))
    if dataset is not None:
        names = [member.name for member in contents.members]
        if dataset not in names:
            raise OptionError(f"{path} was not trained on {dataset!r}. {choices(dataset, names)}")
        contents = replace(contents, members=[contents.members[names.index(dataset)]])
    steppers = [member.stepper for member in contents.members]
    move(steppers, choose_device(device, wide=any(stepper.blueprint.wide for stepper in steppers)))
    return Surrogate(contents)
