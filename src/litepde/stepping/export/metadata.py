"""What an exported file says about itself, for callers that have nothing else."""

import json
from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor

from litepde.data.schema import labels
from litepde.data.statistics import scales_of
from litepde.stepping.export.checking import tolerances, trial_inputs
from litepde.stepping.export.step import Port, Step


def describe_port(step: Step, port: Port) -> dict[str, Any]:
    stepper = step.stepper
    axes = [("time", len(port.times))] if port.times else []
    axes += [(port.channel, len(port.variables))]
    axes += [(axis.name, axis.size) for axis in stepper.axes if port.gridded]
    return {
        "axes": ["batch", *(name for name, _ in axes)],
        "shape": [None, *(size for _, size in axes)],
        "names": labels(port.variables),
        "units": [variable.units for variable in port.variables],
        "times": port.times and list(port.times),
        "trained_range": [[scale.low, scale.high] for scale in scales_of(stepper.blueprint.scales, port.variables)],
    }


def describe(step: Step) -> dict[str, str]:
    """Return the entries that say what goes in and comes out. Each value is JSON."""
    stepper, output = step.stepper, describe_port(step, step.output)
    schema = stepper.blueprint.data
    entries = {
        "litepde_version": version("litepde"),
        "fields": output["names"],
        "units": output["units"],
        "axes": output["axes"],
        "grid": step.grid,
        "coordinates": [axis.coordinates if axis.located else None for axis in stepper.axes],
        "coordinate_units": [axis.units for axis in stepper.axes],
        "boundaries": [axis.boundaries for axis in stepper.axes],
        "inputs": {name: describe_port(step, port) for name, port in step.inputs.items()},
        "outputs": {step.output_name: output},
        "constants": schema.constants,
        "mask": schema.mask,
    }
    if clock := schema.clock:
        entries |= {
            "time_step": clock.step and clock.step / stepper.writes,
            "time_units": "days" if clock.calendar else clock.units,
            "calendar": clock.calendar,
            "months": clock.months and clock.months / stepper.writes,
            "frames_per_call": stepper.writes,
        }
    return {key: json.dumps(value) for key, value in entries.items()}


@torch.no_grad()
def reference(step: Step) -> dict[str, str]:
    """Return one call at batch size 1, as the model in Python answers it.

    Values are numbers with spaces between, the last axis fastest, which any language reads without a library.
    """
    inputs = trial_inputs(step, 1)
    output = step(*inputs.values())
    arrays = inputs | {step.output_name: output, "tolerance": tolerances(step, output)}
    return {f"reference.{name}": _text(values) for name, values in arrays.items()}


def _text(values: Tensor) -> str:
    digits = 9 if values.dtype == torch.float32 else 17  # The fewest that give back every number exactly.
    return " ".join(f"{value:.{digits}g}" for value in values.flatten().tolist())
