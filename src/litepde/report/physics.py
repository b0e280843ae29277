"""Spectra and integrals over the domain, gathered from rollouts as they stream past."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

import numpy as np
from jaxtyping import Float

from litepde.data.schema import Axis, Record, Schema
from litepde.report.charts import MOST_POINTS, drift_chart, line, log_span
from litepde.report.planes import lead_time, squared, with_units
from litepde.report.sheets import BLACK, RED, Panel

CONSERVED = 1e-3
"""An integral is conserved if the truth's changes by less than this share of the integral of the cells' changes."""
ELONGATED = 2.2

Frame = Float[np.ndarray, "field *grid"]
Frames = Float[np.ndarray, "step field *grid"]


def grid_mean(values: np.ndarray, weights: Float[np.ndarray, "*grid"], masked: np.ndarray) -> np.ndarray:
    """Return the mean over the last axes, by cell size. A value that is not finite spoils it unless it is masked."""
    axes = tuple(range(-weights.ndim, 0))
    return (np.where(masked, 0, values) * weights).sum(axes) / (~masked * weights).sum(axes).clip(1e-300)


class Spectrum:
    """How a frame's variance is spread over shells of wavenumber.

    Axes that are not periodic are tapered, or the jump from one edge to the other would swamp the small scales.
    Shells in a long, thin domain hold wildly uneven numbers of modes, so there the wavenumber is along its length.
    """

    def __init__(self, axes: Sequence[Axis]) -> None:
        sizes = [axis.size - axis.repeats_end for axis in axes]
        self.inside = tuple(map(slice, sizes))
        units = {(axis.units or "").split("_")[0].replace("degrees", "degree") for axis in axes}
        physical = len(units) == 1 and all(axis.located and axis.even for axis in axes)
        cells = [axis.spacing()[0] if physical else 1.0 for axis in axes]
        lengths = np.multiply(sizes, cells)
        used = lengths * ELONGATED >= lengths.max()
        along = "" if used.all() else f" along {' and '.join(a.name for a, use in zip(axes, used, strict=True) if use)}"
        self.label = f"wavenumber{along} (cycles per {(units.pop() or 'unit length') if physical else 'cell'})"
        squares = [use * np.fft.fftfreq(n, cell) ** 2 for n, cell, use in zip(sizes, cells, used, strict=True)]
        self.shells = np.rint(np.sqrt(reduce(np.add.outer, squares)) * lengths.max()).astype(int).ravel()
        self.kept = np.unique(self.shells[self.shells > 0])
        self.wavenumbers = self.kept / lengths.max()
        tapers = [
            np.hanning(n + 2)[1:-1] if use and not axis.periodic else np.ones(n)
            for axis, n, use in zip(axes, sizes, used, strict=True)
        ]
        self.taper = reduce(np.multiply.outer, [taper / np.sqrt(np.mean(taper**2)) for taper in tapers])

    def __call__(self, frame: Float[np.ndarray, "*grid"], masked: np.ndarray) -> Float[np.ndarray, " shell"]:
        frame, masked = frame[self.inside], masked[self.inside]
        centred = np.where(masked, 0, frame - grid_mean(frame, self.taper, masked))
        power = np.abs(np.fft.fftn(centred * self.taper, norm="forward")) ** 2
        return np.bincount(self.shells, power.ravel())[self.kept]


class Spectra:
    """The mean spectra of truth, prediction and error, for some fields at some steps."""

    def __init__(self, schema: Schema, fields: Sequence[int]) -> None:
        self.schema, self.fields, self.spectrum = schema, fields, Spectrum(schema.axes)
        self.found: dict[tuple[int, int], list[np.ndarray]] = defaultdict(list)

    def add(self, step: int, truth: Frame, predicted: Frame) -> None:
        for i in self.fields:
            frames = (truth[i], predicted[i], predicted[i] - truth[i])
            self.found[i, step].append(np.stack([self.spectrum(frame, np.isnan(truth[i])) for frame in frames]))

    def charts(self) -> list[Panel]:
        if not (count := len(self.spectrum.wavenumbers)):
            return []
        kept = np.unique(np.geomspace(1, count, MOST_POINTS).round().astype(int)) - 1
        x = self.spectrum.wavenumbers[kept]
        panels, across = [], log_span(self.spectrum.label, [x])
        for (i, step), found in sorted(self.found.items()):
            truth, predicted, error = np.mean(found, 0)[:, kept]
            variable, clock = self.schema.fields[i], self.schema.clock
            label = with_units("variance", squared(variable.units))
            up = log_span(label, [truth, predicted, error], decades=14, ceiling=1e4 * truth.max() or np.inf)
            curves = (
                line("surrogate", x, predicted),
                line("truth", x, truth, BLACK),
                line("error", x, error, RED, dashed=True),
            )
            title = variable.label + (f", after {lead_time(step, clock)}" if clock else "")
            title += "" if np.isfinite(predicted).all() else ": the prediction is not finite"
            panels.append(Panel(title=title, across=across, up=up, curves=curves))
        return panels


class Conserved(Record):
    """An integral that the truth keeps, and how far it has moved by the last step, on average."""

    name: str
    truth: float
    surrogate: float | None
    """None if that is not finite."""


def _squares(schema: Schema, fields: Sequence[int]) -> dict[str, list[int]]:
    """Return the channels whose squares add up to something: a field, a complex one's two parts, a vector."""
    groups = defaultdict[str, list[int]](list)
    for i in fields:
        variable = schema.fields[i]
        stem = variable.name.rpartition("_")[0] if len(variable.along) == 1 else ""
        groups[stem or variable.name].append(i)
    return {
        f"|{name}|²" if len(group) > 1 else f"{schema.fields[group[0]].label}²": group for name, group in groups.items()
    }


class Integrals:
    """How far the domain's means of the fields, and of their squares, move from their values at the start."""

    def __init__(self, schema: Schema, fields: Sequence[int], steps: int) -> None:
        self.schema, self.fields, self.weights = schema, list(fields), schema.weights()
        self.squares = _squares(schema, fields)
        count = len(fields) + len(self.squares)
        self.sums, self.counts = np.zeros((2, steps + 1, count)), np.zeros(steps + 1)
        self.counts[0] = 1
        self.largest, self.local = np.zeros((2, count))

    def _integrands(self, frames: Frames) -> Frames:
        squares = [(frames[:, group] ** 2).sum(1, keepdims=True) for group in self.squares.values()]
        return np.concatenate([frames[:, self.fields], *squares], 1)

    def add(self, done: int, start: Frames, truth: Frames, predicted: Frames) -> None:
        """Add the steps of one rollout that follow `done` earlier ones. `start` is its last given frame."""
        origin = self._integrands(start)
        masked, steps = np.isnan(origin), slice(done + 1, done + 1 + len(truth))
        changes = np.stack([self._integrands(frames) - origin for frames in (truth, predicted)])
        drifts = np.abs(grid_mean(changes, self.weights, masked))
        self.sums[:, steps] += drifts
        self.counts[steps] += 1
        self.largest = np.maximum(self.largest, drifts[0].max(0))
        self.local = np.maximum(
            self.local, grid_mean(np.abs(self._integrands(truth - start)), self.weights, masked).max(0)
        )

    def results(self) -> tuple[list[Panel], list[Conserved]]:
        """Return a chart for each mean and for each conserved mean square, and those that are conserved."""
        variables = [self.schema.fields[i] for i in self.fields]
        units = [variable.units for variable in variables]
        units += [squared(self.schema.fields[group[0]].units) for group in self.squares.values()]
        names = [f"mean of {name}" for name in (*(variable.label for variable in variables), *self.squares)]
        truth, predicted = (self.sums / self.counts[:, None])[:, self.counts > 0]
        panels, conserved = [], []
        for i, name in enumerate(names):
            if kept := bool(self.largest[i] < CONSERVED * self.local[i]):
                last = float(predicted[-1, i]) if np.isfinite(predicted[-1, i]) else None
                conserved.append(Conserved(name=with_units(name, units[i]), truth=truth[-1, i], surrogate=last))
            if kept or i < len(variables):
                title = f"{name[0].upper()}{name[1:]}: {'conserved' if kept else 'not conserved'} in the truth"
                label = with_units("size of the change", units[i])
                least = CONSERVED * self.local[i]
                panels.append(drift_chart(title, label, self.schema.clock, truth[:, i], predicted[:, i], least))
        return panels, conserved
