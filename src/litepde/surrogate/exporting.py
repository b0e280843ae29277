"""`Surrogate.export`: from the user's options to the Stepper that is written."""

import os
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import torch

from litepde import display
from litepde.data.grids import axes_at
from litepde.errors import ModelError, OptionError, check_keywords, choices
from litepde.evaluation.scoring import check_counts
from litepde.files import check_output
from litepde.problems.grid import parse_shape
from litepde.stepping.export.step import Step
from litepde.stepping.stepper import Stepper
from litepde.surrogate.folder import Member

if TYPE_CHECKING:
    from litepde.surrogate.surrogate import Surrogate

PRECISIONS = {"float32": torch.float32, "float64": torch.float64}


def export(
    model: "Surrogate",
    path: str | os.PathLike[str],
    *,
    grid: int | str | Sequence[int] | None = None,
    time_factor: int = 1,
    precision: Literal["float32", "float64"] | None = None,
    reference: bool = True,
    overwrite: bool = False,
    quiet: bool = False,
    **unknown: object,
) -> Path:
    """Write one step of a `Surrogate` as an ONNX file, and return its path. See `litepde export --help`."""
    check_keywords(unknown, export)
    out = check_output(path, overwrite=overwrite)
    if out.suffix.lower() != ".onnx":
        raise OptionError(
            f"A model is exported as ONNX, which the name {out.name} would hide. Name it {out.stem}.onnx."
        )
    if precision is not None and precision not in PRECISIONS:
        raise OptionError(f"There is no precision {precision!r}. {choices(str(precision), PRECISIONS)}")
    check_counts(time_factor=time_factor)
    stepper = _stepper(model.members, grid, time_factor)
    try:
        from litepde.stepping.export.metadata import describe_port
        from litepde.stepping.export.writing import write
    except ImportError as error:
        raise OptionError(
            f"Exporting needs the export extra ({error}). In litepde's checkout: pip install '.[export]'."
        ) from error

    step = Step(stepper, PRECISIONS[precision] if precision else stepper.dtype).eval()
    display.say("Tracing the model, and checking the result in ONNX Runtime.", quiet=quiet)
    write(step, out, with_reference=reference)

    rows, number = [], str(step.dtype).removeprefix("torch.")
    for name, port in (*step.inputs.items(), (step.output_name, step.output)):
        facts = describe_port(step, port)
        axes = (f"{axis} {size or ''}".strip() for axis, size in zip(facts["axes"], facts["shape"], strict=True))
        side = "  in" if name in step.inputs else "  out"
        rows.append([side, name, number, f"({', '.join(axes)})", ", ".join(facts["names"])])
    display.say(f"Wrote {out} ({out.stat().st_size / 1e6:,.1f} MB).\n{display.table(rows)}", quiet=quiet)
    if stepper.dtype == torch.float64:
        display.say("Note: this model's state needs float64, since float32 would blur its changes.", quiet=quiet)
    return out


def _stepper(members: Sequence[Member], grid: int | str | Sequence[int] | None, time_factor: int) -> Stepper:
    if len(members) > 1:
        raise ModelError(
            "This model was pretrained on several datasets, and a file holds the normalisation of one: "
            f"{', '.join(member.name for member in members)}. Choose with --dataset, or litepde.load(dataset=)."
        )
    stepper = members[0].stepper
    if stepper.device.type != "cpu":
        stepper = deepcopy(stepper).cpu()
    if grid is None:
        return stepper.at(stepper.axes, time_factor=time_factor)
    schema, shape = stepper.blueprint.data, parse_shape(grid)
    sizes = (shape,) * len(schema.axes) if isinstance(shape, int) else shape
    return stepper.at(axes_at(schema, sizes), time_factor=time_factor)
