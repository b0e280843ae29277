"""`fit` and `pretrain`: the steps of the main job, in order."""

import os
import signal
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from litepde import display
from litepde.errors import OptionError
from litepde.plan import Plan
from litepde.planning.planner import describe_plan
from litepde.planning.preparing import Origin, for_model, named_origins, prepare
from litepde.planning.request import Request
from litepde.planning.starting import begin, earlier_run, place, same_data
from litepde.stepping.building import Factory
from litepde.stepping.team import join, watching
from litepde.surrogate.calibrating import calibrate_on_test
from litepde.surrogate.folder import MOST_DATASETS, PAGE, Contents
from litepde.surrogate.recording import Recorder
from litepde.surrogate.surrogate import Location, Surrogate, score_member
from litepde.training.clock import running_clock
from litepde.training.loop import Loop
from litepde.training.state import Run


def fit(
    data: Any,
    *,
    out: Location | None = None,
    model: str | Factory = "auto",
    budget: str | float | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    recipe: str | None = None,
    plan: Plan | Location | None = None,
    base: Surrogate | Location | None = None,
    history: int | None = None,
    trajectories: int | None = None,
    train_frames: int | None = None,
    coarsen: int | None = None,
    valid: Any = None,
    test: Any = None,
    resume: bool = False,
    overwrite: bool = False,
    seed: int | None = None,
    device: str | None = None,
    memory: str | int = "1GB",
    tensorboard: bool = False,
    quiet: bool = False,
    **reading: Any,
) -> Surrogate:
    """Fit a surrogate, and score it on data that took no part in that.

    Ctrl-C ends training early and returns the best model so far, marked `interrupted`.

    Args:
        data: Anything that `open_dataset` reads. Several paths form one dataset.
        out: The folder for the model, and for checkpoints on the way.
        model: `auto`, `hybrid`, `fno-s`, `litefno`, `fno-st`, `fno-st-full`, `spus-9m`, `spus-36m`, `spus-76m`,
            or a factory of your own network, called with the numbers of input and output channels.
        budget: How long the call may take, in seconds or as in "10min".
        steps: Or a number of optimiser steps. Such a run repeats exactly.
        epochs: Or a number of passes over the data. With no length, one is chosen from the data.
        recipe: A paper's settings, by name.
        plan: A plan, or its file.
        base: A model to fine-tune, its folder, or "pretrained" for the one that comes with litepde.
        history: How many recent frames the model reads.
        trajectories: Train on only the first so many of the training trajectories.
        train_frames: Train on only the first so many frames of each.
        coarsen: Train on a grid this many times coarser. The scores are for the full one.
        valid: The data that chooses the checkpoint. Default: part of `data`.
        test: The data for the scores. Default: part of `data`.
        resume: Carry on with the run in `out`, if there is one.
        overwrite: Replace the model in `out`.
        seed: Default: 0.
        device: Default: the best present.
        memory: Data up to this size is kept in memory, and larger data is streamed.
        tensorboard: Also write the training curves for TensorBoard, in `out`.
        quiet: Print nothing.
        **reading: Options of `open_dataset`, such as `axes`, `inputs` and `targets`.
    """
    request = Request(
        out=out,
        model=model,
        budget=budget,
        steps=steps,
        epochs=epochs,
        recipe=recipe,
        plan=plan,
        base=base,
        history=history,
        trajectories=trajectories,
        train_frames=train_frames,
        coarsen=coarsen,
        resume=resume,
        overwrite=overwrite,
        seed=seed,
        device=device,
        memory=memory,
        tensorboard=tensorboard,
        quiet=quiet,
        reading=reading,
    )
    return _train([Origin(data, valid, test)], request)


def pretrain(datasets: Sequence[Any] | Mapping[str, Any], **options: Any) -> Surrogate:
    """Train one network on several datasets, each normalised by its own statistics.

    Fields of the same name share a channel of the network. Fine-tune the result with `fit(base=...)`.

    Args:
        datasets: Each is anything that `open_dataset` reads. They may differ in all but the number of
            grid axes. A mapping gives them names; otherwise they have those of their files.
        **options: As for `fit`, but each dataset's held-out parts come from itself.
    """
    if isinstance(datasets, str | os.PathLike):
        datasets = [datasets]
    if not isinstance(datasets, Sequence | Mapping) or not datasets:
        raise OptionError("pretrain takes a list of datasets, such as ['a.h5', 'b.h5']. For one, use fit.")
    if len(datasets) > MOST_DATASETS:
        raise OptionError(f"pretrain takes up to {MOST_DATASETS} datasets. Give the files of one kind as one folder.")
    own = {field.name: options.pop(field.name) for field in fields(Request) if field.name in options}
    return _train(named_origins(datasets), Request(**own, reading=options))


def _train(origins: Sequence[Origin], request: Request) -> Surrogate:
    team = join()
    request = request if team.leads else replace(request, quiet=True)
    with watching(team), running_clock(quiet=request.quiet) as clock:
        earlier = earlier_run(request)
        tasks = prepare(origins, request, earlier.plan if earlier else None)
        if earlier:
            same_data(earlier, tasks, request)
        if isinstance(earlier, Surrogate):
            display.say(f"The run in {request.folder} is finished already.", quiet=request.quiet)
            return earlier
        run = earlier or begin(request, tasks, team, clock)
        tasks = [for_model(task, run.plan.model) for task in tasks]
        place(run, tasks, request, team)
        display.say(describe_plan(run), quiet=request.quiet)

        recorder = Recorder(request.folder if team.leads else None, tensorboard=request.tensorboard)
        with display.progress("Training", quiet=request.quiet) as update:
            loop = Loop(run, tasks, team, clock, recorder.folder and recorder.checkpoint, update)
            stopped_by = loop.train()
        contents = recorder.model(run, tasks)
        try:
            if not stopped_by:
                for member, task in zip(contents.members, tasks, strict=True):
                    member.scores = score_member(member, task.split.test, horizon=member.horizon, team=team)
                    calibrate_on_test(member, task.split.test, team)
                recorder.finish(contents, tasks)
        except KeyboardInterrupt:
            if team.size > 1:
                raise
            stopped_by = signal.SIGINT
        team.gather(None)  # No process returns before the model is on disk.

    _summarise(contents, run, stopped_by, request)
    if signal.SIGTERM in (stopped_by, loop.interruption.signal):  # One that came too late to stop training counts too.
        raise SystemExit(128 + signal.SIGTERM)
    return Surrogate(contents, interrupted=bool(stopped_by))


def _summarise(contents: Contents, run: Run, stopped_by: int, request: Request) -> None:
    if request.quiet:
        return
    if stopped_by:
        display.say(f"Stopped at step {run.progress.steps}, with the best model so far.")
    for member in contents.members:
        if member.scores:
            title = f" of {member.name}" if len(contents.members) > 1 else ""
            display.show(f"\nHeld-out scores{title}. {member.scores}")
        if member.bands and member.bands.reach():
            display.show(member.bands.describe())
    if request.folder:
        sequel = "--resume carries on." if stopped_by else f"Its report: {request.folder / PAGE}"
        display.say(f"Saved the model in {request.folder}. {sequel}")
