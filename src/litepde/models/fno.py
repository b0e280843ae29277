"""LiteFNO's two networks, and the transduction from the spatial one to the space-time one."""

import math
from collections.abc import Sequence
from typing import Any, Literal, get_args

import torch
from jaxtyping import Float
from torch import Tensor

from litepde.errors import DataError, OptionError, choices
from litepde.models.fourier import Axis
from litepde.models.fourier_network import FourierNetwork, require_counts
from litepde.models.spectral import conjugate

Layout = Literal["exact", "published"]


class LiteFNO(FourierNetwork):
    """The spatial Fourier neural operator with low-rank spectral weights (FNO-S).

    It maps (batch, in_channels, *grid) to (batch, out_channels, *grid) on a grid of any size.

    Args:
        in_channels: Input channels, without the coordinates, which the network appends itself.
        out_channels: Output channels.
        modes: Stored wavenumbers for each of one to three axes. The count covers both signs on every axis
            but the last, which keeps the non-negative ones: (32, 16) is -16…15 by 0…15.
        width: Channels between the layers.
        rank: Terms in the factorisation of the spectral weights. None gives dense weights.
        layers: Fourier layers.
        padding: For all axes or each, the zeros that the transform sees after the axis, as a share of its
            length. It keeps the ends of a non-periodic axis apart, and costs nothing.
        coordinates: For all axes or each, whether the network sees the position along it, from 0 to 1.
            Without that and without padding, shifts along the axis commute with the network.
        trained_grid: The grid of the training data. Modes beyond its Nyquist limit are never trained, so
            they are left out on finer grids too.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        modes: Sequence[int] = (32, 16),
        width: int = 64,
        rank: int | None = 32,
        layers: int = 8,
        padding: float | Sequence[float] = 0.0,
        coordinates: bool | Sequence[bool] = True,
        trained_grid: Sequence[int] | None = None,
    ) -> None:
        axes = _spatial_axes(modes, padding, trained_grid)
        coordinates = _per_axis("coordinates", coordinates, len(axes))
        super().__init__(
            in_channels,
            out_channels,
            axes=axes,
            coordinates=coordinates,
            width=width,
            rank=rank,
            layers=layers,
        )
        self._settings: dict[str, Any] = {
            "in_channels": in_channels,
            "out_channels": out_channels,
            "modes": [axis.modes for axis in axes],
            "width": width,
            "rank": rank,
            "layers": layers,
            "padding": [axis.padding for axis in axes],
            "coordinates": coordinates,
            "trained_grid": None if trained_grid is None else [axis.trained_size for axis in axes],
        }

    def forward(self, values: Float[Tensor, "batch channel *grid"]) -> Float[Tensor, "batch out *grid"]:
        _check_shape(self, values, leading=("batch",))
        return super().forward(values.movedim(1, -1)).movedim(-1, 1).contiguous()

    def transduce(self, window: int = 3, *, method: Layout = "exact", time_modes: int | None = None) -> "SpaceTimeFNO":
        """Return a space-time network that starts from copies of these weights.

        Args:
            window: Frames that the new network reads and returns.
            method: With "exact", the new network equals this one applied to each frame. "published" is the
                paper's construction, which mirrors the last axis's factor to negative wavenumbers. That
                leaves the other factors unconjugated, so it starts as a different function.
            time_modes: See `SpaceTimeFNO`.
        """
        with torch.device("meta"):
            network = SpaceTimeFNO(window=window, layout=method, time_modes=time_modes, **self._settings)
        time_modes = network.axes[0].modes
        weights = {name: weight.clone() for name, weight in self.state_dict().items()}

        stem, position = weights["stem.weight"], self._settings["in_channels"]
        weights["stem.weight"] = torch.cat(
            [stem[:, :position], torch.zeros_like(stem[:, :1]), stem[:, position:]], dim=1
        )
        if self._settings["rank"] is None:
            for name in [name for name in weights if name.startswith("spectral.")]:
                weight = weights[name] if method == "exact" else _mirror(weights[name], len(self.axes) - 1)
                weights[name] = torch.stack([weight] * time_modes)
        else:
            factors = [weights[f"spectral.axes.{index}"] for index in range(len(self.axes))]
            if method == "published":
                factors[-1] = _mirror(factors[-1], 1)
            ones = torch.zeros_like(factors[0][:, :1]).repeat(1, time_modes, 1, 1)
            ones[:, :, 0] = 1
            weights |= {f"spectral.axes.{index}": factor for index, factor in enumerate([ones, *factors])}
        network.load_state_dict(weights, assign=True)
        return network.train(self.training)


class SpaceTimeFNO(FourierNetwork):
    """The Fourier neural operator over a window of frames (FNO-ST, or FNO-ST FULL with `rank=None`).

    It maps (batch, time, in_channels, *grid) to (batch, time, out_channels, *grid). Given r times `window`
    frames, it takes them to span the same time at r times the frame rate, and its spectral weights act on
    the frequencies that a window holds.

    Args:
        window: Frames that it is trained on.
        layout: Which axis keeps half of its spectrum. In "exact" that is the last spatial axis, as in
            `LiteFNO`, and time has `window` modes. In "published" it is time, and the last spatial axis
            has twice its entry in `modes`.
        time_modes: Stored frequencies in the published layout, by default the `window // 2 + 1` that a
            window holds. Any beyond those count as parameters but have no effect.

    The other arguments are `LiteFNO`'s, and describe the spatial axes.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        window: int = 3,
        layout: Layout = "exact",
        time_modes: int | None = None,
        modes: Sequence[int] = (32, 16),
        width: int = 64,
        rank: int | None = 32,
        layers: int = 8,
        padding: float | Sequence[float] = 0.0,
        coordinates: bool | Sequence[bool] = True,
        trained_grid: Sequence[int] | None = None,
    ) -> None:
        require_counts(window=window)
        *space, last = _spatial_axes(modes, padding, trained_grid)
        if layout == "exact":
            if time_modes not in (None, window):
                raise OptionError(
                    f"The exact layout has one time mode per frame, so {window}, not {time_modes}. "
                    "Leave time_modes out, or choose the published layout."
                )
            time = Axis(window, trained_size=window)
        elif layout == "published":
            time_modes = window // 2 + 1 if time_modes is None else time_modes
            require_counts(time_modes=time_modes)
            time = Axis(time_modes, half=True, trained_size=window)
            last = last._replace(modes=2 * last.modes, half=False)
        else:
            raise OptionError(f"There is no space-time layout {layout!r}. {choices(str(layout), get_args(Layout))}")
        super().__init__(
            in_channels,
            out_channels,
            axes=(time, *space, last),
            coordinates=(True, *_per_axis("coordinates", coordinates, len(space) + 1)),
            width=width,
            rank=rank,
            layers=layers,
        )
        self.window = window

    def forward(self, values: Float[Tensor, "batch time channel *grid"]) -> Float[Tensor, "batch time out *grid"]:
        _check_shape(self, values, leading=("batch", "time"))
        if values.shape[1] % self.window:
            raise DataError(
                f"This network reads windows of {self.window} frames, or a multiple of that at a higher "
                f"frame rate, but got {values.shape[1]} frames."
            )
        return super().forward(values.movedim(2, -1)).movedim(-1, 2).contiguous()


def _spatial_axes(
    modes: Sequence[int], padding: float | Sequence[float], trained_grid: Sequence[int] | None
) -> tuple[Axis, ...]:
    if not isinstance(modes, Sequence) or not 1 <= len(modes) <= 3:
        raise OptionError(
            f"modes needs a count for each of 1 to 3 grid axes, such as (16,) or (32, 16), not {modes!r}."
        )
    paddings = _per_axis("padding", padding, len(modes))
    sizes = _per_axis("trained_grid", trained_grid, len(modes))
    axes = []
    for index, (count, share, size) in enumerate(zip(modes, paddings, sizes, strict=True)):
        require_counts(modes=count, trained_grid=1 if size is None else size)
        if not 0 <= share < math.inf:
            raise OptionError(f"padding is a share of the axis, 0 or more, such as 0.125, not {share!r}.")
        axes.append(Axis(int(count), index == len(modes) - 1, float(share), None if size is None else int(size)))
    return tuple(axes)


def _per_axis[Value](name: str, given: Value | Sequence[Value], count: int) -> tuple[Value, ...]:
    values = tuple(given) if isinstance(given, Sequence) else (given,) * count
    if len(values) != count:
        raise OptionError(f"{name} needs one entry for each of the {count} axes in modes, not {given!r}.")
    return values


def _check_shape(network: FourierNetwork, values: Tensor, *, leading: tuple[str, ...]) -> None:
    channels = network.stem.in_features - len(network.axes)
    if values.ndim != len(network.axes) + 2 or values.shape[len(leading)] != channels or 0 in values.shape:
        grid = ("x", "y", "z")[: len(network.axes) + 1 - len(leading)]
        raise DataError(
            f"This network takes ({', '.join(leading)}, {channels} channels, {', '.join(grid)}), "
            f"but got the shape {tuple(values.shape)}."
        )


def _mirror(weight: Tensor, axis: int) -> Tensor:
    """Extend wavenumbers 0…m-1 to -m…m-1 by conjugation. The mode -m has no partner, and starts at zero."""
    negative = conjugate(weight.narrow(axis, 1, weight.shape[axis] - 1).flip(axis))
    return torch.cat([torch.zeros_like(weight.narrow(axis, 0, 1)), negative, weight], dim=axis)
