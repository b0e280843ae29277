"""Running an exported file in ONNX Runtime beside the model, on made-up inputs of the training data's size."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from jaxtyping import Float
from torch import Tensor

from litepde.data.schema import labels
from litepde.data.statistics import Scale, scales_of
from litepde.errors import ModelError
from litepde.stepping.export.step import Inputs, Step
from litepde.stepping.export.tracing import ADVICE, summary

TOLERANCE = 1e-4
"""Of each field's spread, in one call."""
BATCHES = (1, 3)
CALLS = 3


def open_session(path: Path) -> onnxruntime.InferenceSession:
    """Load a file to run on as many CPU threads as torch uses. Faults are raised, and not printed as well."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _pattern(random: np.random.Generator, times: int, grid: Sequence[int]) -> Float[np.ndarray, "time *grid"]:
    """Return slowly moving waves of unit spread, with a little noise so that every wavenumber takes part."""
    time, *points = np.meshgrid(np.arange(times), *(np.arange(n) / n for n in grid), indexing="ij", sparse=True)
    pattern = random.normal(0, 0.01, (times, *grid))
    for _ in range(4):
        turns = random.random() + 0.01 * time + sum(random.choice([-2, -1, 1, 2, 3]) * line for line in points)
        pattern += np.sin(2 * np.pi * turns) / 2**0.5
    return pattern


def _channel(random: np.random.Generator, scale: Scale, times: int, grid: Sequence[int]) -> np.ndarray:
    if not grid:
        return random.uniform(scale.low, scale.high, times)
    return np.clip(scale.mean + scale.spread * _pattern(random, times, grid), scale.low, scale.high)


def trial_inputs(step: Step, batch: int) -> dict[str, Tensor]:
    """Return inputs within the range of training, with a mask wherever the model knows of one."""
    stepper, random = step.stepper, np.random.default_rng(batch)
    corner = np.zeros(step.grid, bool)
    corner[tuple(slice(max(1, size // 4)) for size in step.grid)] = True
    inputs = {}
    for name, port in step.inputs.items():
        times, grid = len(port.times or [0]), step.grid if port.gridded else ()
        values = np.empty((batch, times, len(port.variables), *grid))
        for index, scale in enumerate(scales_of(stepper.blueprint.scales, port.variables)):
            channel, cells = values[:, :, index], grid if port.variables[index].gridded else ()
            drawn = np.stack([_channel(random, scale, times, cells) for _ in range(batch)])
            channel[:] = drawn.reshape(batch, times, *(cells or [1] * len(grid)))
            if name == "static" and index == stepper.obstacle:
                channel[:] = corner
            elif name == "state" and stepper.holes is not None:
                channel[..., stepper.holes[index].numpy()] = np.nan
            elif scale.masked and cells:
                channel[..., corner] = np.nan
        inputs[name] = torch.from_numpy(values if port.times else values[:, 0]).to(step.dtype)
    return inputs


def tolerances(step: Step, expected: Tensor) -> Float[Tensor, " field"]:
    """Return how far each field of a correct output may lie from the model's, in physical units."""
    fields = expected.movedim(-1 - len(step.grid), 0).flatten(1).double()
    fields = fields.where(fields.isfinite(), torch.nan)
    # A model may answer made-up inputs with larger values than it was trained on, and round-off grows with them.
    spread = (fields - fields.nanmean(1, keepdim=True)).square().nanmean(1).sqrt()
    rounding = torch.finfo(step.dtype).eps * fields.abs().nan_to_num().amax(1)
    return TOLERANCE * torch.fmax(spread, step.stepper.fields.spread.flatten()) + rounding


@torch.no_grad()
def check(path: Path, step: Step) -> None:
    """Raise a `ModelError` unless the file answers as the model does.

    Each call starts both from the same state, or a chaotic model would fail by magnifying round-off.
    """

    def run(inputs: Inputs) -> Tensor:
        (output,) = session.run(None, {name: values.contiguous().numpy() for name, values in inputs.items()})
        return torch.from_numpy(output)

    pairs = []
    try:
        session = open_session(path)
        for batch in BATCHES:
            inputs = trial_inputs(step, batch)
            for _ in range(CALLS if "state" in inputs else 1):
                pairs.append((run(inputs), expected := step(*inputs.values())))
                inputs["state"] = expected
    except Exception as error:  # ONNX Runtime's errors have no class in common.
        raise ModelError(
            f"ONNX Runtime cannot run the exported model ({summary(error)}), so nothing was written. {ADVICE}"
        ) from error
    for found, expected in pairs:
        _compare(step, found, expected)


def _compare(step: Step, found: Tensor, expected: Tensor) -> None:
    if found.shape != expected.shape:
        raise ModelError(
            f"The exported model returns the shape {tuple(found.shape)} for {tuple(expected.shape)}, so nothing was "
            f"written. {ADVICE}"
        )
    if not expected.isfinite().any():
        raise ModelError(
            "The model gives no finite value for inputs like its training data, so it cannot be checked and nothing "
            "was written. Fit it again."
        )
    same = (found == expected) | (found.isnan() & expected.isnan())
    gaps = (found - expected).abs().nan_to_num(torch.inf, torch.inf).masked_fill(same, 0)
    gaps = gaps.movedim(-1 - len(step.grid), 0).flatten(1).amax(1)
    for label, gap, allowed in zip(labels(step.output.variables), gaps, tolerances(step, expected), strict=True):
        if gap > allowed:
            raise ModelError(
                f"In ONNX Runtime the exported model disagrees with the original: {label} is off by {gap:.3g} at batch "
                f"size {len(found)}, where {allowed:.3g} is allowed. Nothing was written. {ADVICE}"
            )
