"""Choosing a `Plan`: from the data alone, or by fitting a written one to the request."""

from collections.abc import Sequence
from itertools import compress
from math import prod
from typing import Any, cast

import torch

from litepde.data.calendars import cycles_seen
from litepde.data.schema import Record
from litepde.errors import OptionError
from litepde.models.precision import has_fast_bf16
from litepde.plan import Custom, Fourier, Hybrid, Length, Model, Network, Plan, Stage, Transduction, UNet, validated
from litepde.planning import designing, sizing
from litepde.planning.automatic import Automatic
from litepde.planning.evidence import Evidence
from litepde.planning.laws import broken
from litepde.planning.request import Request, given
from litepde.stepping.team import Team
from litepde.training.clock import Clock
from litepde.training.state import Run
from litepde.training.validation import Task

WINDOW = 3
UNROLL = 4
BF16_ACTIVATIONS = 2**18
"""In a smaller layer the casts cost more than bf16 saves."""


def _with[T: Record](record: T, **changes: Any) -> T:
    return validated(type(record), dict(record) | changes, "In the plan with these options")


def _is_space_time(network: Network) -> bool:
    return isinstance(network, Fourier) and network.space_time is not None


def _named_network(request: Request, fourier: Fourier) -> Network:
    name = request.name
    if request.factory is not None:
        return Custom(name=getattr(request.factory, "__name__", type(request.factory).__name__))
    if name.startswith("spus"):
        return UNet(size=cast(Any, name.removeprefix("spus-")), follow_boundaries=fourier.follow_boundaries)
    space_time = (fourier.space_time or "exact") if name.startswith("fno-st") else None
    return _with(fourier, space_time=space_time, dense=name == "fno-st-full")


def _model(request: Request, base: Model | None, tasks: Sequence[Task], work: sizing.Workload, length: Length) -> Model:
    written = request.written and request.written.model
    model = written or Model(network=sizing.choose_fourier(work, length))
    network = model.network
    if base:
        alike = network = base.network
        if request.name == "hybrid":
            alike = network if isinstance(network, Hybrid) else Hybrid()
        elif request.name != "auto" and not (request.name == "litefno" and isinstance(network, Fourier)):
            alike = _named_network(request, network if isinstance(network, Fourier) else Fourier())
        spared = {"name", "follow_boundaries", "batch_norm", *["width"] * isinstance(network, UNet)}
        if alike.model_dump(exclude=spared) != network.model_dump(exclude=spared):
            raise OptionError(f"--from fixes the network, and it is not {request.name}. Leave --model out.")
        if _is_space_time(network) and request.history not in (None, base.history):
            raise OptionError(f"The base model transforms over {base.history} frames. Leave --history out.")
        history = base.history if request.name == "litefno" else request.history or base.history
        adapters = model.adapters or len(tasks) > 1
        history = history if adapters or _is_space_time(network) else request.history or model.history
        return designing.on_base(_with(model, adapters=adapters, history=history), base)
    if request.name == "hybrid" and not isinstance(network, Hybrid):
        automatic = Automatic(request, tasks, work, length)
        network = designing.choose_size(automatic.network, work, automatic.seconds)
    elif request.name not in ("auto", "hybrid"):
        fourier = network
        if not isinstance(fourier, Fourier):
            follows = not isinstance(network, UNet) or network.follow_boundaries
            fourier = _with(sizing.choose_fourier(work, length), follow_boundaries=follows)
        named = _named_network(request, fourier)
        network = _with(network, size=named.size) if isinstance(named, UNet) and isinstance(network, UNet) else named
    if isinstance(network, Fourier) and len(network.modes) != len(work.grid):
        network = _with(network, modes=(network.modes[0],) * (len(work.grid) - 1) + network.modes[-1:])
    history = request.history or model.history
    if _is_space_time(network) and history == 1 and not request.history:
        history = WINDOW
    return _with(model, network=network, history=history)


def _default_stages(model: Model, tasks: Sequence[Task], batch: int, *, fine_tuning: bool) -> list[Stage]:
    """Return a one-step stage, and an unrolled one that teaches the model to live with its own errors."""
    rate = 2e-3 if isinstance(model.network, Custom) else 5e-4
    if isinstance(model.network, Fourier):
        rate = 0.3 / max(32, model.network.width)
    first = Stage(
        share=0.75,
        batch=batch,
        learning_rate=rate / 3 if fine_tuning else rate,
        warmup=0.04,
        weight_decay=0.01,
        clip=1.0,
        cold_starts="anywhere" if any(task.split.by_time for task in tasks) else "first",
    )
    unroll = min(UNROLL, *(max(task.split.train.lengths) - 1 for task in tasks))
    if unroll < 2:
        return [_with(first, share=1.0)]
    return [first, _with(first, share=0.25, unroll=unroll, learning_rate=first.learning_rate / 8)]


def _transducing(request: Request, model: Model, stages: list[Stage]) -> tuple[Model, list[Stage]]:
    """Add, keep or drop the transduction, as the named model needs."""
    spatial = [stage for stage in stages if not stage.transduce]
    has_one = len(spatial) < len(stages)
    able = isinstance(model.network, Fourier) and not model.network.space_time
    if not able or not (request.name == "litefno" or (request.name == "auto" and has_one)):
        return model, spatial
    if not has_one:
        first = stages[0]
        after = _with(first, share=first.share / 3, transduce=Transduction(), learning_rate=first.learning_rate / 3)
        stages = [_with(first, share=first.share * 2 / 3), after, *stages[1:]]
    if request.history:
        stages = [
            _with(stage, transduce=_with(stage.transduce, window=request.history)) if stage.transduce else stage
            for stage in stages
        ]
        model = _with(model, history=1)
    return model, stages


def _gains_from_bf16(model: Model, work: sizing.Workload, batch: int) -> bool:
    """On a CPU, bf16 gives up the fused float32 loops, which serve narrow Fourier layers and 2D convolutions."""
    match model.network:
        case Hybrid(width=width) as network:
            # Its errors soon fall to the rounding of bf16, so only a wide one, on a hard problem, gains.
            return work.device != "cpu" and width >= 128 and width * work.patches(network) * batch >= BF16_ACTIVATIONS
        case Fourier(width=width):
            fused = width < 128
        case UNet():
            width, fused = 256, len(work.grid) == 2
        case Custom():
            return False
    return width * work.cells * batch >= BF16_ACTIVATIONS and not (fused and work.device == "cpu")


def _position_matters(task: Task) -> bool:
    train = task.split.train
    periodic = [axis.periodic for axis in train.schema.axes]
    return any(periodic) and any(compress(Evidence(train, task.statistics).harmonics(), periodic))


def _is_automatic(request: Request, tasks: Sequence[Task]) -> bool:
    """Say whether the data decides everything but, with a base, the network."""
    network = request.base_model.network if request.base_model else Hybrid()
    if isinstance(network, UNet):
        return request.name == "auto" and request.starts_afresh(len(tasks))
    return request.name in ("auto", "hybrid") and isinstance(network, Hybrid)


def choose_plan(request: Request, tasks: Sequence[Task], device: torch.device, team: Team, clock: Clock) -> Plan:
    """Return the whole plan. What the options say overrides a recipe or plan file; the rest is chosen here."""
    trains, base = [task.split.train for task in tasks], request.base_model
    steady = any(train.schema.steady for train in trains)
    work = sizing.Workload(
        grid=max((tuple(a.size - a.repeats_end for a in train.schema.axes) for train in trains), key=prod),
        windows=sum(max(1, length - 1) for train in trains for length in train.lengths),
        device=device.type if device.type in sizing.OPERATIONS_PER_SECOND else "cuda",
        processes=team.size,
        inputs=max(len(train.schema.fields) * (not steady) + len(train.schema.static) for train in trains) or 1,
        outputs=max(len(train.schema.fields) for train in trains),
    )
    written = request.written
    length = request.length or (written.length if written else Length())
    values = dict(written) if written else {}
    if written:
        model, stages = _model(request, base, tasks, work, length), list(written.stages)
        # Its own reasons were about other data, or came before an edit.
        values["reasons"] = [
            fault for task in tasks for fault in broken(model.constraints, task.split.train, task.statistics.scales)
        ]
    elif _is_automatic(request, tasks):
        automatic = Automatic(request, tasks, work, length)
        model, stages = automatic.plan(base, device, clock)
        work, length, values["reasons"] = automatic.work, automatic.length, automatic.reasons
    else:
        model = _model(request, base, tasks, work, length)
        position = model.position or any(map(_position_matters, tasks))
        model = _with(model, position=position, calendar=any(map(cycles_seen, trains)))
        stages = _default_stages(model, tasks, sizing.choose_batch(work), fine_tuning=base is not None)
    model, transducing = _transducing(request, model, stages)
    if steady:
        if request.name == "litefno" or _is_space_time(model.network):
            raise OptionError("A steady problem has no time for a space-time network. Use --model fno-s.")
        model, transducing = _with(model, predict="state", history=1), [s for s in stages if not s.transduce]
    if length.epochs and not request.length:  # A stage that is dropped takes its epochs with it.
        kept = sum(stage.share for stage in transducing) / sum(stage.share for stage in stages)
        length = Length(epochs=max(1, round(length.epochs * kept)))

    batch = stages[0].batch
    length = length or sizing.choose_length(work, model, batch)
    if not written or "validation" not in written.model_fields_set:
        lengths = [n for task in tasks for n in task.split.valid.lengths]
        steps = min(work.steps(length, model, batch), sum(stage.most_steps or 10**12 for stage in stages))
        values["validation"] = sizing.choose_validation(steps, stages[0], lengths)
    if not written and _gains_from_bf16(model, work, batch) and has_fast_bf16(device):
        values["precision"] = "bfloat16"
    values |= given(length=length, data=request.reduction, model=model, stages=transducing, seed=request.first_seed)
    return validated(Plan, values, "In the plan with these options")


def describe_plan(run: Run) -> str:
    plan, model = run.plan, run.plan.model
    weights = sum(parameter.numel() for parameter in run.steppers[0].parameters())
    match network := model.network:
        case Hybrid():
            spectral = f"rank {network.rank}" if network.rank else "local"
            patch = "×".join(map(str, network.patch))
            name = f"hybrid, patches of {patch}, width {network.width}, {network.depth} blocks, {spectral}"
        case Fourier():
            rank = "dense" if network.dense else f"rank {network.rank}"
            kind = "FNO-ST" if network.space_time else "FNO-S"
            name = f"{kind}, width {network.width}, {rank}, {network.layers} layers, modes {network.modes}"
        case UNet():
            name = f"SPUS-{network.size.upper()}" + (f" at width {network.width}" if network.width else "")
        case Custom():
            name = network.name
    stages = [
        (f"transduced to {stage.transduce.window} frames and " if stage.transduce else "")
        + ("one step at a time" if stage.unroll == 1 else f"unrolled over {stage.unroll} steps")
        + (f" (at most {stage.most_steps} updates)" if stage.most_steps and plan.length.budget else "")
        for stage in plan.stages
    ]
    history = f" from {model.history} frames" if model.history > 1 else ""
    course = "" if run.steppers[0].blueprint.data.steady else f": {', then '.join(stages)}"
    resumed = f" Resuming from step {run.progress.steps}." if run.progress.steps else ""
    return (
        "".join(f"- {reason}\n" for reason in plan.reasons)
        + f"Model: {name}; {weights:,} weights; predicts the {model.predict}{history}.\n"
        f"Training for {plan.length} in {plan.precision}, batch {plan.stages[0].batch}{course}.{resumed}"
    )
