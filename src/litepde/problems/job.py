"""`Job`: the options of one call to `simulate`, checked and completed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil, inf
from numbers import Integral, Real

import numpy as np

from litepde.data.schema import Clock, Schema, Variable
from litepde.errors import OptionError
from litepde.problems.family import Family, Run
from litepde.problems.grid import Grid, parse_shape, shape_text
from litepde.problems.parameters import Setting, Values
from litepde.problems.storage import Contents

MOST_ADDED_CELLS = 2**20
"""The largest grid to which a simulation is refined unasked. Beyond it, one trajectory can take hours."""


@dataclass(frozen=True)
class Job:
    """What to simulate."""

    family: Family
    settings: Mapping[str, Setting]
    grid: Grid
    solver_grid: Grid
    trajectories: int
    frames: int
    time_step: float
    seed: int

    def __str__(self) -> str:
        count = f"{self.trajectories} {self.family.name}"
        what = f"{count} samples" if self.family.steady else f"{count} trajectories of {self.frames} frames"
        finer = f", averaged down from {shape_text(self.solver_grid.shape)}" * (self.solver_grid != self.grid)
        return f"{what} at {shape_text(self.grid.shape)}{finer}"

    @property
    def bytes(self) -> int:
        """The size of the output."""
        family = self.family
        fields = len(family.scalars) + self.grid.dimensions * len(family.vectors)
        return 4 * self.trajectories * (self.frames * fields + len(family.static)) * self.grid.cells

    def run(self, index: int) -> Run:
        return self.family.draw(self.settings, self.seed, index)

    def contents(self) -> Contents:
        """Describe the output. A stored parameter that comes out the same in every run is a constant."""
        family, axes = self.family, self.grid.axes()
        names = [
            name for name, parameter in family.parameters.items() if parameter.stored and parameter.axes <= len(axes)
        ]
        runs = map(self.run, range(self.trajectories))
        values = np.array([[run.values[name] for name in names] for run in runs], float)
        varies = (values != values[0]).any(axis=0)
        components = (
            Variable(name=f"{name}_{axis.name}", along=(axis.name,)) for name in family.vectors for axis in axes
        )
        schema = Schema(
            axes=axes,
            fields=(*(Variable(name=name) for name in family.scalars), *components),
            static=tuple(Variable(name=name) for name in family.static),
            parameters=tuple(Variable(name=names[i], gridded=False) for i in np.flatnonzero(varies)),
            constants={names[i]: values[0, i] for i in np.flatnonzero(~varies)},
            clock=None if family.steady else Clock(step=self.time_step if self.frames > 1 else None),
        )
        return Contents(family, schema, np.arange(self.frames) * self.time_step, values[:, varies])

    def provenance(self) -> str:
        """Return, as JSON, what a file does not otherwise say of how it was made."""
        settings = {name: str(setting) for name, setting in self.settings.items()}
        return json.dumps({"seed": self.seed, "solver_grid": self.solver_grid.shape, "set": settings})


def plan_job(
    family: Family,
    *,
    trajectories: int,
    grid: int | str | Sequence[int] | None,
    dimensions: int | None,
    frames: int | None,
    time_step: float | None,
    parameters: Values,
    refine: int,
    seed: int,
) -> Job:
    """Check the options of `simulate`, and fill in the family's defaults."""
    if family.steady and (frames not in (None, 1) or time_step is not None):
        raise OptionError(f"{family.name} is steady. Leave out --frames and --time-step.")
    if time_step is not None and not (isinstance(time_step, Real) and 0 < float(time_step) < inf):
        raise OptionError(f"--time-step cannot be {time_step!r}. Give the time between frames, above 0.")
    shape = _shape(family, grid, dimensions)
    settings = family.settings(parameters, len(shape))
    # Judging by the ends of each range, not by the draws, keeps a trajectory independent of the others.
    extremes = [
        family.complete(dict(zip(settings, values, strict=True)))
        for values in product(*({min(each.values), max(each.values)} for each in settings.values()))
    ]
    output = family.domain(shape, extremes[0])
    spacing = min(map(family.coarsest_spacing, extremes))
    return Job(
        family,
        settings,
        output,
        _solver_grid(family, output, spacing, whole_number("refine", refine)),
        whole_number("trajectories", trajectories),
        1 if family.steady else whole_number("frames", family.frames if frames is None else frames),
        float(time_step or family.time_step),
        whole_number("seed", seed, least=0),
    )


def whole_number(option: str, value: object, *, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise OptionError(f"--{option} cannot be {value!r}. Give a whole number, at least {least}.")
    return int(value)


def _shape(family: Family, grid: int | str | Sequence[int] | None, dimensions: int | None) -> tuple[int, ...]:
    defaults = {len(shape): shape for shape in family.grids}
    given = None if grid is None else parse_shape(grid)
    if dimensions is None:
        dimensions = len(given if isinstance(given, tuple) else family.grids[0])
    elif isinstance(given, tuple) and len(given) != dimensions:
        raise OptionError(f"--grid {shape_text(given)} and --dimensions {dimensions} disagree. Leave one out.")
    if dimensions not in defaults:
        allowed = " or ".join(f"{axes}D" for axes in sorted(defaults))
        raise OptionError(
            f"{family.name} runs in {allowed}, not {dimensions}D. Give a grid such as {shape_text(family.grids[0])}."
        )
    default = defaults[dimensions]
    return (given,) * len(default) if isinstance(given, int) else given or default


def _solver_grid(family: Family, output: Grid, spacing: float, refine: int) -> Grid:
    """Refine as asked, and further along any axis whose cells would be wider than `spacing`."""
    factors = [max(refine, ceil(min(width / max(spacing, 1e-300), 1e9) - 1e-9)) for width in output.spacing]
    grid = output.refined(factors)
    if max(factors) > refine and grid.cells > MOST_ADDED_CELLS:
        raise OptionError(
            f"With these parameters {family.name} needs a grid of {shape_text(grid.shape)} to be resolved, "
            f"which is very slow. Choose milder parameters, or pass --refine {max(factors)} to go ahead."
        )
    return grid
