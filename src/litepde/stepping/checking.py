"""Refusing a start that a Stepper would turn into a wrong answer without a sign."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from litepde.data.dataset import Dataset
from litepde.data.schema import Variable
from litepde.data.statistics import scales_of
from litepde.data.windows import Conditions, stacked
from litepde.errors import DataError
from litepde.stepping.stepper import Stepper


def _refuse(faulty: Tensor, variables: Sequence[Variable], fault: str, first: int) -> None:
    """Name the first true entry of (trajectory, frame, channel, ...)."""
    if faulty.any():
        trajectory, frame, channel = faulty.nonzero()[0, :3].tolist()
        where = f"trajectory {first + trajectory}" + (f", given frame {frame}" if faulty.shape[1] > 1 else "")
        raise DataError(f"{variables[channel].label} in {where} {fault}.")


@torch.no_grad()
def check_start(stepper: Stepper, frames: Tensor, conditions: Conditions, first: int = 0) -> None:
    """Check for values that are missing where the model knows no mask. `first` numbers the trajectories."""
    schema, scales = stepper.blueprint.data, stepper.blueprint.scales
    static, parameters, forcing = conditions
    if stepper.writes > 1 and frames.shape[1] < stepper.reads:
        raise DataError(
            f"At {stepper.writes} times the frame rate the model's window holds {stepper.reads} true frames, and "
            f"{frames.shape[1]} are given. Give that many, or leave --time-factor out."
        )
    stray = "is not finite, and the model was trained with no mask there. Fill in those values"
    for values, variables in (
        (frames, schema.fields),
        (static[:, None], schema.static),
        (forcing, schema.forcing),
    ):
        if not variables or values.isfinite().all():
            continue
        maskable = torch.tensor([scale.masked for scale in scales_of(scales, variables)], device=values.device)
        faulty = values.isinf() | (values.isnan() & ~maskable.reshape(-1, *[1] * len(schema.axes)))
        if values is frames:
            faulty |= values.isnan() != values[:, -1:].isnan()
            faulty = faulty if stepper.holes is None else ~values.isfinite()
            faulty = faulty if (holes := stepper.known_holes(static)) is None else faulty & ~holes
        _refuse(faulty, variables, stray, first)
    _check_parameters(stepper, parameters, first)


def _check_parameters(stepper: Stepper, parameters: Float[Tensor, "trajectory parameter"], first: int) -> None:
    variables = stepper.blueprint.data.parameters
    for i, scale in enumerate(scales_of(stepper.blueprint.scales, variables)):
        values, variable = parameters[:, None, i : i + 1], variables[i : i + 1]
        _refuse(~values.isfinite(), variable, "is not finite. Give a number", first)
        if scale.logarithmic:
            _refuse(values <= 0, variable, "must be positive, as it was in all of training", first)
        if scale.low == scale.high:
            fault = f"is not {scale.low:g}, its only value in training. Fit a model to runs in which it varies"
            _refuse((values - scale.low).abs() > 1e-6 * abs(scale.low), variable, fault, first)


def check_truth(stepper: Stepper, data: Dataset) -> None:
    """Refuse data to score whose parameters or fixed mask the model cannot follow."""
    if stepper.blueprint.data.parameters:
        _check_parameters(stepper, stacked([trajectory.parameters() for trajectory in data]), 0)
    for number, trajectory in enumerate(data):
        if stepper.holes is not None:
            present = ~stacked([trajectory.frames(0, 1)]).isnan() & stepper.holes.cpu()
            fault = "has values in cells that were missing in all of training. Make them NaN, or fit to this geometry"
            _refuse(present, data.schema.fields, fault, number)
