"""Refusing a start that a Stepper would turn into a wrong answer without a sign."""

from collections.abc import Sequence

import torch
from torch import Tensor

from litepde.data.schema import Variable
from litepde.data.statistics import scales_of
from litepde.data.windows import Conditions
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
        if values is frames and (holes := stepper.known_holes(static)) is not None:
            faulty = ~values.isfinite() & ~holes
        elif values is frames:
            faulty |= values.isnan() != values[:, -1:].isnan()
        _refuse(faulty, variables, stray, first)
    if schema.parameters:
        _refuse(~parameters[:, None].isfinite(), schema.parameters, "is not finite. Give a number", first)
        negative = (parameters[:, None] <= 0) & stepper.scalars.logarithmic.flatten()
        _refuse(negative, schema.parameters, "must be positive, as it was in all of training", first)
