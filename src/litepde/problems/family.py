"""`Family`: what a file of physics must say, and `Run`: the random draws of one trajectory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import ClassVar

import numpy as np
from jaxtyping import Float

from litepde.errors import OptionError, choices
from litepde.problems.grid import Grid
from litepde.problems.parameters import Parameter, Setting, Values

Frame = Float[np.ndarray, "trajectory field *grid"]

MOST_STEPS = 10**7
"""A solver that would need more steps than this for one frame has blown up, and returns NaN instead."""


@dataclass(frozen=True)
class Run:
    """One trajectory: its parameters, and random numbers that depend only on the seed and its number."""

    seed: int
    index: int
    values: Values

    def random(self, purpose: str = "start") -> np.random.Generator:
        """Start the stream for one purpose afresh. Each has its own, so one can change and the rest stay."""
        key = (self.index, *purpose.encode())
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))


class Family(ABC):
    """Equations with a law for their initial states. The docstring is what `simulate --list` shows."""

    name: ClassVar[str]
    scalars: ClassVar[tuple[str, ...]] = ()
    vectors: ClassVar[tuple[str, ...]] = ()
    """Frames hold the scalar fields and then each vector's components, which is The Well's order."""
    static: ClassVar[tuple[str, ...]] = ()
    parameters: ClassVar[Mapping[str, Parameter]]
    grids: ClassVar[tuple[tuple[int, ...], ...]] = ((64, 64),)
    """The default grid for each number of axes that the family allows, the usual one first."""
    frames: ClassVar[int] = 21
    time_step: ClassVar[float] = 0.05
    steady: ClassVar[bool] = False

    def domain(self, shape: tuple[int, ...], values: Values) -> Grid:
        return Grid.cube(shape, 0, 1)

    def complete(self, values: Values) -> Values:
        """Fill in the parameters that follow from others."""
        return values

    def coarsest_spacing(self, values: Values) -> float:
        """Return the widest cell that resolves the solution. Coarser grids are solved on a finer one."""
        return inf

    def batch_size(self, grid: Grid) -> int:
        """Return how many trajectories are best solved together. The results do not depend on it."""
        return 1

    def static_fields(self, grid: Grid, run: Run) -> Float[np.ndarray, "static *grid"]:
        return np.empty((0, *grid.shape))

    @abstractmethod
    def solve(self, grid: Grid, runs: Sequence[Run], time_step: float) -> Iterator[Frame]:
        """Yield the state at times 0, time_step, 2 time_step, ... for as long as asked."""

    def observe(self, state: Frame, runs: Sequence[Run]) -> Frame:
        """Turn a state, already averaged down to the output grid, into the stored fields."""
        return state

    def settings(self, given: Values, dimensions: int) -> dict[str, Setting]:
        """Check what the user set, and add the defaults."""
        known = {name: each for name, each in self.parameters.items() if each.axes <= dimensions}
        for name in given:
            if name not in known:
                where = f" in {dimensions}D" * (name in self.parameters)
                raise OptionError(f"{self.name} has no parameter {name!r}{where}. {choices(str(name), known)}")
        defaults = {
            name: parameter.by_dimension.get(dimensions, parameter.default)
            for name, parameter in known.items()
            if parameter.default is not None
        }
        return {name: known[name].parse(name, value) for name, value in {**defaults, **given}.items()}

    def draw(self, settings: Mapping[str, Setting], seed: int, index: int) -> Run:
        values, blank = {}, Run(seed, index, {})
        for name, setting in settings.items():
            if len(setting.values) == 1:
                (values[name],) = setting.values
            else:
                values[name] = self.parameters[name].draw(setting, blank.random(f"parameter {name}"))
        return Run(seed, index, self.complete(values))
