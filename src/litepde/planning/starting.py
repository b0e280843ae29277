"""Getting the `Run` to train: a new one, or the one that was interrupted."""

from collections.abc import Sequence
from math import prod

import numpy as np
import torch

from litepde import display
from litepde.data.windows import Conditions, Windows
from litepde.errors import DataError, OptionError
from litepde.planning.planner import choose_plan
from litepde.planning.preparing import for_model
from litepde.planning.request import Request
from litepde.stepping.adapting import adapt, from_scratch
from litepde.stepping.blueprint import Blueprint, draft, needs_float64
from litepde.stepping.building import move
from litepde.stepping.devices import choose_device
from litepde.stepping.stepper import Stepper
from litepde.stepping.team import Team
from litepde.surrogate.folder import METADATA
from litepde.surrogate.surrogate import Surrogate, load
from litepde.training.clock import Clock
from litepde.training.memory import check_weights
from litepde.training.state import CHECKPOINT, Run, load_checkpoint
from litepde.training.validation import Task

EXAMPLE_CELLS = 2**13
"""About how much of the new data a pretrained network is tried on."""


def earlier_run(request: Request) -> Run | Surrogate | None:
    """Return what `--resume` finds: an unfinished run, a finished model, or nothing yet."""
    if not (request.resume and (folder := request.folder)):
        return None
    if (folder / CHECKPOINT).exists():
        earlier = load_checkpoint(folder, request.factory)
    elif (folder / METADATA).exists():
        earlier = load(folder, model=request.factory, device=request.device)
    else:
        display.say(f"{folder} holds no run to resume, so this one starts from the beginning.", quiet=request.quiet)
        return None
    if conflicts := request.conflicts(earlier.plan, earlier.options):
        raise OptionError(
            f"--resume keeps the plan in {folder}, and this request differs from it in {', '.join(conflicts)}. "
            "Leave that out, train a finished model further with --from, or start again with --overwrite."
        )
    return earlier


def same_data(earlier: Run | Surrogate, tasks: Sequence[Task], request: Request) -> None:
    known = earlier.fingerprints if isinstance(earlier, Run) else [member.fingerprint for member in earlier.members]
    if known != [task.fingerprint for task in tasks]:
        raise DataError(
            f"The data, or how it is read, has changed since the run in {request.folder} began, so that run cannot "
            "be resumed. Give the same data and options, or start again with --overwrite."
        )


def _device(request: Request, tasks: Sequence[Task]) -> torch.device:
    return choose_device(request.device, wide=any(needs_float64(task.statistics.scales) for task in tasks))


def _adapted(request: Request, blueprint: Blueprint, task: Task, *, alone: bool) -> tuple[Stepper, str]:
    """In further pretraining, a dataset that the base knows by name carries on where it ended."""
    bases = {task.name: request.bases[task.name]} if task.name in request.bases and not alone else request.bases

    def examples() -> tuple[torch.Tensor, Conditions]:
        windows = Windows(task.split.train, history=blueprint.history, pad_start=True)
        count = max(1, round(EXAMPLE_CELLS / prod(blueprint.data.grid)))
        return windows.batch(np.random.default_rng(0).permutation(len(windows))[:count])

    return adapt(bases, blueprint, request.factory, examples)


def begin(request: Request, tasks: Sequence[Task], team: Team, clock: Clock) -> Run:
    """Plan a run, and build its Steppers: anew, or around the network of the base model."""
    device, bases = _device(request, tasks), request.bases
    plan = team.gather(choose_plan(request, tasks, device, team, clock))[0]
    tasks = [for_model(task, plan.model) for task in tasks]
    blueprints = [draft(task.split.train.schema, plan.model, task.statistics.scales) for task in tasks]
    check_weights(blueprints[0], device)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(plan.seed)
        if bases:
            pairs = zip(blueprints, tasks, strict=True)
            steppers, notes = zip(*(_adapted(request, *pair, alone=len(tasks) == 1) for pair in pairs), strict=True)
            display.say("\n".join(notes), quiet=request.quiet)
        else:
            steppers = from_scratch(blueprints, request.factory)
    return Run(plan, list(steppers), [task.fingerprint for task in tasks], request.shaping, pretrained=bool(bases))


def place(run: Run, tasks: Sequence[Task], request: Request, team: Team) -> None:
    """Move the run to its device, with each dataset's fixed mask."""
    if len(set(team.gather((run.progress.steps, *run.fingerprints)))) > 1:
        raise DataError(
            "The processes do not all see the same data and checkpoint. Put the data and --out on a file system "
            "that all machines share."
        )
    run.steppers = move(run.steppers, _device(request, tasks))
    for stepper, task in zip(run.steppers, tasks, strict=True):
        stepper.fix_mask(task.statistics.holes)
