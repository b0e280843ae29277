"""A Stepper as callers outside Python see it: only the inputs that it uses, and an output to feed back."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from litepde.data.schema import Variable
from litepde.data.windows import Conditions
from litepde.stepping.stepper import Stepper

Inputs = Mapping[str, Tensor]


class Port(NamedTuple):
    """An input or output, whose axes are (batch, [time,] channel[, *grid]).

    Attributes:
        channel: What the axis over `variables` is called.
        times: For each entry of the time axis, how many frames it lies after the newest given one. None
            where there is no such axis.
        gridded: Whether the grid's axes follow.
    """

    channel: str
    variables: tuple[Variable, ...]
    times: range | None = None
    gridded: bool = True


class Step(nn.Module):
    """One call of a Stepper. The output is the next call's `state`, however many frames that holds.

    Args:
        stepper: Does all of the arithmetic.
        dtype: The number type of the inputs and the output.
    """

    def __init__(self, stepper: Stepper, dtype: torch.dtype) -> None:
        super().__init__()
        self.stepper, self.dtype = stepper, dtype
        self.grid = tuple(axis.size for axis in stepper.axes)
        schema, reads, writes = stepper.blueprint.data, stepper.reads, stepper.writes
        given, moved = (range(1 - reads + shift, 1 + shift) if reads > 1 else None for shift in (0, writes))
        gridded = any(variable.gridded for variable in schema.forcing)
        ports = {
            "state": Port("field", schema.fields if reads else (), given),
            "static": Port("field", schema.static),
            "parameters": Port("parameter", schema.parameters, gridded=False),
            "forcing": Port("field", schema.forcing, range(1 - reads, 1 + writes), gridded),
        }
        self.inputs = {name: port for name, port in ports.items() if port.variables}
        self.output_name, self.output = "next_state" if reads else "solution", Port("field", schema.fields, moved)

    def _unpack(self, inputs: Inputs) -> tuple[Tensor, Conditions]:
        """Return what the Stepper takes, in which a role that the model lacks has no channels."""
        stepper, some = self.stepper, next(iter(inputs.values()))
        dtype, batch, ones = stepper.state_type(self.dtype), some.shape[0], [1] * len(self.grid)

        def shaped(name: str, *sizes: int) -> Tensor:
            if name not in inputs:
                return some.new_zeros(batch, *sizes, dtype=dtype)
            values = inputs[name].to(dtype)
            return values if values.ndim == 1 + len(sizes) else values.reshape(batch, *sizes)

        schema = stepper.blueprint.data
        cells = self.grid if "forcing" in self.inputs and self.inputs["forcing"].gridded else ones
        return shaped("state", stepper.reads, len(schema.fields), *self.grid), Conditions(
            shaped("static", len(schema.static), *self.grid),
            shaped("parameters", len(schema.parameters)),
            shaped("forcing", stepper.reads + stepper.writes, len(schema.forcing), *cells),
        )

    def forward(self, *values: Tensor) -> Tensor:
        frames, conditions = self._unpack(dict(zip(self.inputs, values, strict=True)))
        new = self.stepper(frames, *conditions)
        if self.output.times is None:
            return new.squeeze(1).to(self.dtype)
        return torch.cat([frames[:, self.stepper.writes :], new], 1).to(self.dtype)
