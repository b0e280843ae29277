"""The hybrid network's shape and training stages, by rule, from the evidence and the length of the run."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, log

import torch

from litepde import models
from litepde.data.schema import Axis
from litepde.plan import Hybrid, Model, Stage
from litepde.planning.sizing import FEWEST_WEIGHTS, Workload
from litepde.training.clock import Clock

LADDER = (
    *((32, 32, 4), (32, 32, 6), (48, 32, 6), (48, 32, 8), (64, 32, 8), (64, 48, 8), (64, 64, 8)),
    *((96, 64, 8), (96, 96, 10), (128, 96, 12), (160, 128, 12), (192, 192, 12), (256, 256, 16)),
)
"""Widths, products and depths, from the cheapest."""
MINUTE_STEP = 0.013
"""The seconds that a step may take in a run of a minute. A longer run has more steps and larger ones."""
MINUTE_PATCHES = {"cpu": 2**10, "mps": 2**13, "cuda": 2**15}
"""Patches in a batch, in such a run."""
PATCH_VALUES = 32
"""The numbers that a patch can hold even if they are all independent."""
FEWEST_STEPS = 1500
"""Patches are made larger than the spectrum asks if the run would otherwise have fewer steps."""


def _side(axis: Axis, wanted: float) -> int:
    """Return the side nearest to the wanted one. Along a periodic axis, one that divides it saves resampling."""
    size = axis.size - axis.repeats_end

    def distance(side: int) -> float:
        left_over = (0.3 if axis.even else inf) if axis.periodic and size % side else 0
        return abs(log(side / wanted)) + left_over + 0.1 * (-size % side) / side

    return min(range(1, min(64, max(1, size // 6)) + 1), key=distance)


def choose_patch(axes: Sequence[Axis], bandwidths: Sequence[float], work: Workload, seconds: float) -> tuple[int, ...]:
    """A patch should hold a few independent values along each axis: more cost accuracy, and fewer cost time."""
    roomy = min(4, (PATCH_VALUES / work.outputs) ** (1 / len(axes)))
    wanted = [min(max(roomy, 2 / share), max(4, axis.size / 24)) for axis, share in zip(axes, bandwidths, strict=True)]
    for growth in (1, 1.5, 2, 3, 4):
        patch = tuple(_side(axis, growth * side) for axis, side in zip(axes, wanted, strict=True))
        smallest = sized(Hybrid(patch=patch), LADDER[0])
        if FEWEST_STEPS * work.step_seconds(Model(network=smallest), 1) <= max(seconds, 30):
            return patch
    return patch  # pyright: ignore[reportPossiblyUnboundVariable]


def sized(network: Hybrid, rung: tuple[int, int, int]) -> Hybrid:
    rank = network.rank and (16 if rung[0] < 96 else 32)
    return network.model_copy(update=dict(zip(("width", "hidden", "depth"), rung, strict=True)) | {"rank": rank})


def choose_batch(network: Hybrid, work: Workload, seconds: float) -> int:
    wanted = MINUTE_PATCHES[work.device] * (seconds / 60) ** 0.25 / work.patches(network)
    each = 1 if wanted < 0.75 else min(64, 2 * max(1, round(wanted / 2)))
    return min(max(each * work.devices, work.processes), work.windows)


def choose_size(network: Hybrid, work: Workload, seconds: float) -> Hybrid:
    """Return the largest network whose step is short enough, with fewer weights than the data has numbers."""
    allowed, batch = MINUTE_STEP * (seconds / 60) ** 0.35, choose_batch(network, work, seconds)
    networks = [sized(network, rung) for rung in LADDER]
    affordable = [
        each
        for each in networks
        if work.step_seconds(Model(network=each), batch) <= allowed
        and 4 * work.weights(each) <= max(4 * FEWEST_WEIGHTS, work.windows * work.cells * work.outputs)
    ]
    return affordable[-1] if affordable else networks[0]


def on_this_machine(network: Hybrid, work: Workload, seconds: float, clock: Clock, device: torch.device) -> Workload:
    """Time a few passes of the network that the usual machine would get, and return the workload at that speed."""
    network, batch = choose_size(network, work, seconds), max(1, choose_batch(network, work, seconds) // work.processes)
    with torch.random.fork_rng([]), torch.enable_grad():
        module = models.Hybrid(work.inputs, work.outputs, work.grid, **network.model_dump(exclude={"family"})).to(
            device
        )
        values, times = torch.ones(batch, work.inputs, *work.grid, device=device), []
        while len(times) < 2 or (len(times) < 6 and sum(times) < 0.005 * seconds):
            started = clock.seconds
            module(values).sum().backward()
            module.head.sum().item()  # Waits for an accelerator.
            times.append(clock.seconds - started)
    return replace(work, measured=6 * work.weights(network) * work.patches(network) * batch / max(min(times), 1e-6))


def first_stage(network: Hybrid, batch: int, steps: int, *, by_time: bool, favour_start: bool) -> Stage:
    """Return the stage that takes one step at a time, for a run of about so many."""
    rate = 0.01 * (64 / network.width) ** 0.25 * min(1, 1500 / steps) ** 0.25
    return Stage(
        batch=batch,
        optimiser="soap",
        learning_rate=float(f"{rate:.2g}"),
        schedule="linear",
        warmup=float(f"{min(0.2, max(0.02, 20 / steps)):.1g}"),
        weight_decay=float(f"{min(0.1, 100 / steps):.1g}"),
        error_noise=0.5,
        favour_start=favour_start,
        cold_starts="anywhere" if by_time else "first",
    )


def on_base(model: Model, base: Model) -> Model:
    """Return the model with what a base fixes. Without adapters the first layer is new, and may read position."""
    network = base.network
    if not model.adapters and isinstance(network, Hybrid) and isinstance(model.network, Hybrid):
        network = network.model_copy(update={"harmonics": model.network.harmonics})
    position = model.position or (base.position and model.adapters)
    return model.model_copy(update={"network": network, "predict": base.predict, "position": position})


def for_fine_tuning(first: Stage, model: Model) -> Stage:
    """Return the first stage for a network that starts from a base's weights."""
    if isinstance(model.network, Hybrid):
        return first.model_copy(update={"learning_rate": float(f"{first.learning_rate / 3:.2g}")})
    return first.model_copy(update={"optimiser": "adamw", "learning_rate": 3e-4, "clip": 1.0, "damping": 0.0})


def with_finish(first: Stage, unroll: int, share: float) -> list[Stage]:
    """Split off a last stage, with no reflections, in which the model learns to live with its own errors."""
    rate = float(f"{0.3 * first.learning_rate:.2g}")
    last = {"share": share, "unroll": unroll, "learning_rate": rate, "symmetries": ()}
    return [first.model_copy(update={"share": round(1 - share, 2), "final_rate": 0.3}), first.model_copy(update=last)]
