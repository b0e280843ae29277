"""Noticing values that lie outside those that a model was trained on."""

from collections.abc import Sequence
from math import inf

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from litepde.data.calendars import without_calendar
from litepde.data.schema import Variable
from litepde.data.statistics import Scale, scales_of
from litepde.data.windows import Conditions
from litepde.stepping.stepper import Stepper

MARGINS, PARAMETER_MARGINS = (0.25, 0.5), (0.1, 0.25)
"""The least and the most by which a value may pass either end of the trained range, as shares of that range."""


def margin_for(trajectories: int, between: tuple[float, float] = MARGINS) -> float:
    """Ordinary new data passes the extremes of the old, and by more if those come from few trajectories."""
    return min(max(5 / max(1, trajectories), between[0]), between[1])


def limits(scale: Scale, margin: float) -> tuple[float, float]:
    """Return the trained range of a channel, widened by a share of itself."""
    if scale.logarithmic:
        factor = (scale.high / scale.low) ** margin
        return scale.low / factor, scale.high * factor
    room = margin * (scale.high - scale.low) + 1e-6 * max(-scale.low, scale.high)
    return scale.low - room, scale.high + room


def parameter_limits(scale: Scale, trajectories: int) -> tuple[float, float]:
    """Return a parameter's limits. One that was always positive must stay so."""
    low, high = limits(scale, margin_for(trajectories, PARAMETER_MARGINS))
    return max(low, 0 if scale.low > 0 else -inf), high


class Watch:
    """Looks at what goes into one prediction and what comes out, until something is out of range.

    Args:
        stepper: On the grid of the prediction.
        trajectories: How many it was trained on.

    Attributes:
        finding: What was out of range, and where, in words.
    """

    def __init__(self, stepper: Stepper, trajectories: int) -> None:
        self.stepper, self.trajectories = stepper, trajectories
        self.schema, self.scales = without_calendar(stepper.blueprint.data), stepper.blueprint.scales
        self.finding: str | None = None

    def start(self, frames: Tensor, conditions: Conditions, first: int = 0) -> None:
        """Look at the frames that the model reads, and at its conditions. `first` numbers the trajectories."""
        schema, stepper = self.schema, self.stepper
        static, parameters, forcing = conditions
        holes = stepper.known_holes(static)
        obstacles = holes if schema.mask else None
        self._look("The parameter {}", parameters[:, None, :, None], schema.parameters, first)
        if stepper.reads:
            self._look("In the starting state, {}", frames[:, -stepper.reads :], schema.fields, first, holes)
        self._look("The input {}", static[:, None], schema.static, first, obstacles)
        self.forcing(forcing, first, obstacles)

    def forcing(self, values: Tensor, first: int, holes: Tensor | None = None) -> None:
        if variables := self.schema.forcing:
            holes = holes if any(variable.gridded for variable in variables) else None
            self._look("The forcing {}", values[:, :, : len(variables)], variables, first, holes)

    def prediction(self, frames: Tensor, first: int = 0, done: int = 0) -> None:
        """Look at predicted frames, which follow `done` earlier ones."""
        subject = "The predicted {}" if self.schema.steady else "At step {step} of the rollout, {}"
        self._look(subject, frames, self.schema.fields, first, done=done)

    def _look(
        self,
        subject: str,
        values: Float[Tensor, "trajectory time channel *grid"],
        variables: Sequence[Variable],
        first: int,
        holes: Bool[Tensor, "#trajectory 1 #channel *grid"] | None = None,
        done: int = 0,
    ) -> None:
        if self.finding or not variables or not values.numel():
            return
        scales, values = scales_of(self.scales, variables), values.detach()
        parameters = variables is self.schema.parameters
        count = self.trajectories
        bounds = [parameter_limits(s, count) if parameters else limits(s, margin_for(count)) for s in scales]
        low, high = values.new_tensor(bounds).T
        if holes is not None or any(scale.masked for scale in scales):
            middle = ((low + high) / 2).reshape(-1, *[1] * (values.ndim - 3))
            values = torch.where(values.isnan() if holes is None else values.isnan() | holes, middle, values)
        least, most = values.flatten(3).amin(3), values.flatten(3).amax(3)
        inside = (least >= low) & (most <= high)
        if inside.all():
            return
        step, trajectory, channel = (int(index) for index in (~inside).transpose(0, 1).nonzero()[0])
        ends, scale = [float(x[trajectory, step, channel]) for x in (least, most)], scales[channel]
        value = max(ends, key=lambda end: abs(end - (scale.low + scale.high) / 2))
        self.finding = (
            f"{subject.format(variables[channel].label, step=done + step + 1)} {'is' if parameters else 'reaches'} "
            f"{value:.6g} in {'sample' if self.schema.steady else 'trajectory'} {first + trajectory}, outside the "
            f"range {scale.low:.6g} to {scale.high:.6g} that the model was trained on. Its scores and error bands do "
            "not hold there."
        )
