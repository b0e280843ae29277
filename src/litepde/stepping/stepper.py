"""`Stepper`: a network with everything that it needs to step physical fields forward."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from litepde.data.schema import Axis, Variable, labels
from litepde.data.statistics import scales_of
from litepde.errors import ModelError, OptionError
from litepde.plan import Hybrid
from litepde.stepping.blueprint import Blueprint
from litepde.stepping.constraints import Keeper
from litepde.stepping.resampling import Resampler


class Normaliser(nn.Module):
    """Takes channels from physical units to order one. Each buffer is (channel, 1, ...)."""

    mean: Tensor
    spread: Tensor
    change: Tensor
    varies: Tensor
    logarithmic: Tensor
    masked_with_inputs: Tensor

    def __init__(self, blueprint: Blueprint, variables: Sequence[Variable]) -> None:
        super().__init__()
        scales = scales_of(blueprint.scales, variables)
        self.any_logarithmic = any(scale.logarithmic for scale in scales)
        self.all_vary = not any(scale.constant for scale in scales)
        columns = {
            "mean": [scale.mean for scale in scales],
            # A channel that never varied is measured against its own size, so that round-off stays small.
            "spread": [
                scale.spread if scale.spread > 1e-7 * abs(scale.mean) * scale.constant else abs(scale.mean) or 1
                for scale in scales
            ],
            "change": [0 if scale.constant else scale.change for scale in scales],
            "varies": [not scale.constant for scale in scales],
            "logarithmic": [scale.logarithmic for scale in scales],
            "masked_with_inputs": [scale.masked_with_inputs for scale in scales],
        }
        for name, column in columns.items():
            number = torch.float64 if blueprint.wide else torch.float32
            values = torch.tensor(column, dtype=number if name in ("mean", "spread", "change") else torch.bool)
            self.register_buffer(name, values.reshape(len(scales), *[1] * len(blueprint.data.axes)), False)

    def forward(self, values: Float[Tensor, "batch time channel *#grid"]) -> Tensor:
        """Return float32 values, with zero in masked cells."""
        if self.any_logarithmic:
            values = torch.where(self.logarithmic, values.where(self.logarithmic, 1).log(), values)
        return ((values - self.mean) / self.spread).float().nan_to_num(0.0)


def _geometry(blueprint: Blueprint, axes: Sequence[Axis]) -> Float[Tensor, "1 1 channel *grid"]:
    grid = [axis.size for axis in axes]
    channels = []
    for number, axis in enumerate(axes):
        lines, along = [], np.arange(axis.size) / axis.size
        if blueprint.model.conditioning and not blueprint.data.axes[number].even:
            lines += [np.log(axis.spacing() / axis.spacing().mean())]
        if blueprint.model.position:
            angle = 2 * np.pi * along
            lines += [np.sin(angle), np.cos(angle)] if axis.periodic else [2 * along - 1]
        channels += [np.broadcast_to(line.reshape(-1, *[1] * (len(grid) - 1 - number)), grid) for line in lines]
    return torch.from_numpy(np.array(channels, np.float32).reshape(1, 1, len(channels), *grid))


def _joined(parts: list[Tensor], batch: int, times: int, grid: Sequence[int]) -> Tensor:
    parts = [part.expand(batch, times, -1, *grid) for part in parts]
    return torch.cat(parts, 2) if len(parts) > 1 else parts[0].contiguous()


def _mix(adapter: nn.Linear | None, values: Float[Tensor, "batch time channel *grid"]) -> Tensor:
    return values if adapter is None else adapter(values.movedim(2, -1)).movedim(-1, 2)


class Stepper(nn.Module):
    """Maps the `reads` most recent frames to the `writes` next ones, in physical units.

    It owns normalisation, conditioning channels, adapters, masks, constraints and resampling, and is the
    only thing that training, scoring and prediction call. Masked cells are NaN on the way in and out. The state
    keeps the precision that it came in; only the network's own arithmetic is float32 or less.

    Args:
        blueprint: The data, the wiring and the statistics.
        network: Called on (batch, channel, *grid), or with a time axis too if it is a space-time one.
        axes: The grid to run on, if not the one in the blueprint.
        time_factor: Run a space-time network on frames this many times closer than it was trained on.
    """

    geometry: Tensor
    masked_fields: Tensor
    masked_static: Tensor
    holes: Tensor | None

    def __init__(
        self,
        blueprint: Blueprint,
        network: nn.Module,
        axes: Sequence[Axis] | None = None,
        time_factor: int = 1,
    ) -> None:
        super().__init__()
        schema = blueprint.data
        self.blueprint, self.network, self.axes = blueprint, network, tuple(axes or schema.axes)
        self.reads, self.writes = blueprint.history * time_factor, time_factor
        self.dtype = torch.float64 if blueprint.wide else torch.float32
        self.autocast: torch.dtype | None = None
        self.fields = Normaliser(blueprint, schema.fields)
        self.static = Normaliser(blueprint, schema.static)
        self.scalars = Normaliser(blueprint, schema.parameters)
        self.forcing = Normaliser(blueprint, schema.forcing)
        for name, variables in (("masked_fields", schema.fields), ("masked_static", schema.static)):
            self.register_buffer(name, torch.tensor(blueprint.masked(variables), dtype=torch.long), False)
        self.obstacle = None if schema.mask is None else labels(schema.static).index(schema.mask)
        self.may_be_masked = any(scale.masked for scale in scales_of(blueprint.scales, schema.fields))

        own, slots = blueprint.own_slots(), blueprint.network_slots()
        self.outputs = len(slots.outputs)
        adapted = (own.inputs, own.outputs) != (slots.inputs, slots.outputs)
        self.before = nn.Linear(len(own.inputs), len(slots.inputs)) if adapted else None
        self.after = nn.Linear(len(slots.outputs), len(own.outputs)) if adapted else None

        self.keeper = Keeper(blueprint, self.axes, self.may_be_masked) if blueprint.model.constraints else None
        self.differences = isinstance(blueprint.model.network, Hybrid) and self.reads > 1
        inner = blueprint.working_axes(self.axes)
        # What the network gives beyond the grid that it was trained on had no part in its loss, and must not get out.
        route = self.axes, blueprint.resolved_axes(self.axes), inner
        self.inward, self.outward = Resampler(*route), Resampler(*reversed(route))
        self.register_buffer("geometry", _geometry(blueprint, inner), False)
        self.register_buffer("holes", None, False)
        self.fixed_mask: np.ndarray | None = None

    @property
    def device(self) -> torch.device:
        return self.geometry.device

    def state_type(self, given: torch.dtype) -> torch.dtype:
        """Return the type in which to roll out frames of this type."""
        return self.dtype if self.device.type == "mps" else torch.promote_types(given, self.dtype)

    def fix_mask(self, holes: Bool[np.ndarray, "field *grid"] | None) -> None:
        """Mask these cells in every frame, whatever it holds there.

        On another grid, frames bring their own mask. A steady problem has none to bring it, and masks the
        cells that lie wholly in masked ones.
        """
        self.fixed_mask, self.holes, grid = holes, None, tuple(axis.size for axis in self.axes)
        if holes is not None and (holes.shape[1:] == grid or not self.reads):
            open_share = nn.functional.interpolate(torch.tensor(~holes)[None].float(), grid, mode="area")
            self.holes = (open_share[0] == 0).to(self.device)

    def at(self, axes: Sequence[Axis], *, time_factor: int = 1) -> "Stepper":
        """Return a Stepper with the same weights for another resolution of the same domain."""
        if time_factor != 1 and not self.blueprint.space_time:
            raise OptionError(
                "--time-factor needs a space-time network (--model litefno or fno-st), and this model has none. "
                "To use data with closer frames, take every n-th one with --frames ::n."
            )
        if [axis.size for axis in axes] == [axis.size for axis in self.axes] and time_factor == self.writes:
            return self
        with torch.random.fork_rng([]):
            other = Stepper(self.blueprint, self.network, axes, time_factor)
        other.before, other.after = self.before, self.after
        other.fix_mask(self.fixed_mask)
        return other.to(self.device).train(self.training)

    def forward(
        self,
        frames: Float[Tensor, "batch reads field *grid"],
        static: Float[Tensor, "batch static *grid"],
        parameters: Float[Tensor, "batch parameter"],
        forcing: Float[Tensor, "batch time forcing *#grid"],
    ) -> Float[Tensor, "batch writes field *grid"]:
        window = self.window(frames, static, parameters, forcing)
        return window[:, -self.writes :] if self.blueprint.space_time else window

    def window(self, frames: Tensor, static: Tensor, parameters: Tensor, forcing: Tensor) -> Tensor:
        """Return all the frames that the network gives: for a space-time one, its window one step on."""
        blueprint = self.blueprint
        holes = self.known_holes(static)
        if holes is not None:
            frames = frames.masked_fill(holes, torch.nan)
        output = self._network(self.channels(frames, static, parameters, forcing))
        latest = frames if blueprint.space_time or self.reads == 1 else frames[:, -1:]
        new = self._physical(output, latest, holes)
        return new if self.keeper is None else self.keeper(new, latest)

    def _physical(self, output: Tensor, latest: Tensor, holes: Tensor | None) -> Tensor:
        if self.reads and self.blueprint.model.predict == "change":
            if self.inward.loses_detail and not self.may_be_masked:
                # Detail that the network cannot see would stay frozen in place for ever, so it is dropped.
                smooth = self.outward(self.inward(latest - self.fields.mean)) + self.fields.mean
                latest = torch.where(self.fields.varies & ~smooth.isnan(), smooth, latest)
            return torch.addcmul(latest, output.to(latest.dtype), self.fields.change.to(latest.dtype))
        state = self.fields.mean + output.to(latest.dtype) * self.fields.spread
        if not self.reads:
            state = torch.where(self.fields.varies, state, self.fields.mean)
            return state if holes is None else state.masked_fill(holes, torch.nan)
        return torch.where(self.fields.varies & ~latest.isnan(), state, latest)

    def known_holes(self, static: Tensor) -> Bool[Tensor, "#batch 1 #field *grid"] | None:
        """Return the cells that are masked whatever values the frames hold there."""
        if self.obstacle is not None:
            return static[:, None, self.obstacle, None] != 0
        if self.holes is not None:
            return self.holes[None, None]
        if not self.reads and self.may_be_masked:
            return static.isnan().any(1)[:, None, None] & self.fields.masked_with_inputs
        return None

    def channels(
        self, frames: Tensor, static: Tensor, parameters: Tensor, forcing: Tensor
    ) -> Float[Tensor, "batch time channel *grid"]:
        """Assemble the inputs in the order of `Blueprint.own_slots`."""
        schema, space_time = self.blueprint.data, self.blueprint.space_time
        batch, grid = frames.shape[0], frames.shape[3:]
        times = self.reads if space_time else 1
        parts = []
        if self.differences:  # Earlier frames differ so little from the newest that only their changes inform.
            changes = (frames[:, 1:] - frames[:, :-1]) / self.fields.change.where(self.fields.change > 0, torch.inf)
            changes = changes.float().nan_to_num(0.0, 0.0, 0.0)
            parts += [self.fields(frames[:, -1:]), changes.flip(1).flatten(1, 2)[:, None]]
        elif self.reads:
            state = self.fields(frames)
            parts += [state if times == self.reads else state.flip(1).flatten(1, 2)[:, None]]
        if self.reads and len(self.masked_fields):
            parts += [frames[:, -1:, self.masked_fields].isnan().float()]
        if self.blueprint.conditioned:
            if schema.static:
                parts += [self.static(static[:, None])]
            if len(self.masked_static):
                parts += [static[:, None, self.masked_static].isnan().float()]
            if schema.parameters:
                parts += [self.scalars(parameters.reshape(batch, 1, -1, *[1] * len(grid)))]
            if schema.forcing:
                drive = self.forcing(forcing)
                parts += [drive[:, self.reads - times : self.reads], drive[:, -times:]]
        channels = self.inward(_joined(parts, batch, times, grid))
        if self.geometry.numel():
            channels = _joined([channels, self.geometry], batch, times, channels.shape[3:])
        return channels

    def _network(self, channels: Float[Tensor, "batch time channel *grid"]) -> Tensor:
        channels = _mix(self.before, channels)
        given = channels if self.blueprint.space_time else channels[:, 0]
        if self.autocast is None:
            output = self.network(given)
        else:
            with torch.autocast(given.device.type, self.autocast):
                output = self.network(given)
        axis = 2 if self.blueprint.space_time else 1
        wanted = (*given.shape[:axis], self.outputs, *given.shape[axis + 1 :])
        if not isinstance(output, Tensor) or output.shape != wanted:
            found = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
            raise ModelError(
                f"Given {tuple(given.shape)}, the network returned {found}. It must return a tensor of "
                f"(batch, out_channels, *grid) = {wanted}."
            )
        output = output.float() if self.blueprint.space_time else output[:, None].float()
        return self.outward(_mix(self.after, output))
