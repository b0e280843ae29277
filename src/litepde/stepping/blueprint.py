"""`Blueprint`: a Stepper apart from its weights, as it is saved in a model's folder."""

from collections.abc import Sequence
from math import inf

from pydantic import Field

from litepde.data.schema import Axis, Record, Schema, Variable, labels
from litepde.data.statistics import Scale, scales_of
from litepde.errors import OptionError
from litepde.plan import Count, Fourier, Hybrid, Model
from litepde.stepping.resampling import resized, without_repeat


def needs_float64(scales: dict[str, Scale]) -> bool:
    """Say whether float32 would round the state's change away, or cannot hold the state at all."""
    for scale in scales.values():
        peak, detail = max(-scale.low, scale.high), scale.change or scale.spread or inf
        if not scale.logarithmic and not scale.constant and abs(scale.mean) > 2000 * detail:
            return True
        if peak and not 1e-30 < peak < 1e30:
            return True
    return False


class Slots(Record):
    """What each of a network's channels was made for, and the grid that it first learned on."""

    inputs: tuple[str, ...] = Field(min_length=1, max_length=4096)
    outputs: tuple[str, ...] = Field(min_length=1, max_length=4096)
    grid: tuple[Count, ...]
    uniform: tuple[str, ...] = ()
    """The inputs that are the same in all cells."""


class Blueprint(Record):
    data: Schema
    model: Model
    scales: dict[str, Scale]
    slots: Slots | None = None
    """Set when the network was made for other channels than these, so that adapters go round it."""

    @property
    def space_time(self) -> bool:
        return isinstance(self.model.network, Fourier) and self.model.network.space_time is not None

    @property
    def history(self) -> int:
        return 0 if self.data.steady else self.model.history

    @property
    def conditioned(self) -> bool:
        return self.model.conditioning or self.data.steady

    @property
    def wide(self) -> bool:
        return needs_float64(self.scales)

    def resolved_axes(self, axes: Sequence[Axis]) -> Sequence[Axis]:
        """A Fourier network runs on any grid of the domain. The others know one cell size."""
        return axes if isinstance(self.model.network, Fourier) else self.data.axes

    def working_axes(self, axes: Sequence[Axis]) -> list[Axis]:
        """Return the grid on which the network steps data that is on these axes."""
        network, inner = self.model.network, [without_repeat(axis) for axis in self.resolved_axes(axes)]
        if not isinstance(network, Hybrid):
            return inner
        if len(network.patch) != len(inner) or len(network.harmonics) not in (0, len(inner)):
            raise OptionError(f"The plan's patch and harmonics need {len(inner)} entries each, one for each axis.")
        # Patches must meet across a wrap, so such an axis is interpolated to a whole number of them.
        return [
            resized(axis, axis.size + -axis.size % side) if axis.periodic and axis.even else axis
            for axis, side in zip(inner, network.patch, strict=True)
        ]

    def masked(self, variables: tuple[Variable, ...]) -> list[int]:
        """Return the channels whose mask the network is told."""
        scales = scales_of(self.scales, variables)
        return [i for i, scale in enumerate(scales) if scale.masked and self.model.conditioning]

    def own_slots(self) -> Slots:
        """Name the channels that the Stepper makes from this data, in the order in which it does."""
        data = self.data
        fields = labels(data.fields)
        lags = range(1 if self.space_time else self.history)
        inputs = [f"{label}@-{lag}" if lag else label for lag in lags for label in fields]

        def holes(variables: tuple[Variable, ...]) -> list[str]:
            return [f"mask of {variables[i].label}" for i in self.masked(variables)]

        inputs += [] if data.steady else holes(data.fields)
        if self.conditioned:
            inputs += labels(data.static) + holes(data.static) + labels(data.parameters)
            inputs += labels(data.forcing) + [f"{label}@+1" for label in labels(data.forcing)]
        for number, axis in enumerate(data.axes):
            if self.model.conditioning and not axis.even:
                inputs += [f"spacing {number}"]
            if self.model.position:
                inputs += [f"{kind} {number}" for kind in (("sine", "cosine") if axis.periodic else ("ramp",))]
        grid = tuple(axis.size - axis.repeats_end for axis in data.axes)
        scalars = labels(tuple(v for v in data.parameters + data.forcing if not v.gridded))
        uniform = tuple(label for label in inputs if label.removesuffix("@+1") in scalars)
        return Slots(inputs=tuple(inputs), outputs=tuple(fields), grid=grid, uniform=uniform)

    def network_slots(self) -> Slots:
        return self.slots or self.own_slots()


def draft(data: Schema, model: Model, scales: dict[str, Scale]) -> Blueprint:
    """Return the blueprint for this data. A model without conditioning will not ask its users for any."""
    if not model.conditioning and not data.steady:
        obstacles = data.static if data.mask else ()
        data = data.model_copy(update={"static": obstacles, "parameters": (), "forcing": ()})
    return Blueprint(data=data, model=model, scales=scales)
