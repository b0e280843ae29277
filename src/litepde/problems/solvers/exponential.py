"""Exponential time stepping for equations of the form ∂u/∂t = rate · u + nonlinear(u).

The method is Cox and Matthews' fourth-order ETDRK4. It solves the linear part exactly, so diffusion sets
no limit on the step.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from math import ceil, factorial
from typing import Generic, TypeVar

import numpy as np
from jaxtyping import Complex, Float

from litepde.problems.family import MOST_STEPS, Family, Frame, Run
from litepde.problems.grid import Grid
from litepde.problems.parameters import Parameter, Values
from litepde.problems.solvers.fourier import Fourier

State = Complex[np.ndarray, "trajectory field *mode"]
Basis = TypeVar("Basis")

STEPPING = {
    "warmup": Parameter(0, "Time to run before the first frame", shared=True),
    "courant": Parameter(
        1, "Scales the solver's own step; smaller is more accurate", above=True, shared=True
    ),
}


def weights(rates: Float[np.ndarray, "..."], step: Float[np.ndarray, "..."]) -> Float[np.ndarray, "6 ..."]:
    """Return the six factors of an ETDRK4 step."""
    z = rates * step
    # The closed forms of φ₁, φ₂ and φ₃ cancel near zero, where the series takes over.
    small = np.abs(z) < 0.03
    safe = np.where(small, 1, z)
    third = np.where(
        small,
        np.polyval([1 / factorial(n) for n in range(8, 2, -1)], z),
        (np.expm1(safe) - safe - safe**2 / 2) / (safe * safe * safe),
    )
    second = np.where(small, 1 / 2 + z * third, (np.expm1(safe) - safe) / safe**2)
    first = np.where(small, 1 + z * second, np.expm1(safe) / safe)
    half = np.exp(z / 2)
    ends = (first - 3 * second + 4 * third, 2 * second - 4 * third, 4 * third - second)
    factors = np.stack([half**2, half, step * first / (1 + half), *(step * end for end in ends)])
    # Subnormal numbers would slow every product with them a hundredfold.
    return np.where(np.abs(factors) < 1e-20, 0, factors)


def march(state: State, nonlinear: Callable[[State], State], factors: np.ndarray, steps: int) -> State:
    """Take equal steps with the factors from `weights`."""
    whole, half, kick, early, middle, late = factors
    for _ in range(steps):
        at_start = nonlinear(state)
        decayed = half * state
        first = decayed + kick * at_start
        at_first = nonlinear(first)
        at_second = nonlinear(decayed + kick * at_first)
        at_end = nonlinear(half * first + kick * (2 * at_second - at_start))
        state = whole * state + early * at_start + middle * (at_first + at_second) + late * at_end
    return state


class ExponentialFamily(Family, Generic[Basis]):
    """A family whose linear part is diagonal in some basis.

    Methods that take a batch of states take `values` as arrays shaped (trajectory, 1, 1, ...).
    """

    @abstractmethod
    def basis(self, grid: Grid) -> Basis: ...

    @abstractmethod
    def start(self, basis: Basis, run: Run) -> Complex[np.ndarray, "field *mode"]: ...

    @abstractmethod
    def rates(self, basis: Basis, values: Values) -> Float[np.ndarray, "#trajectory #field *mode"]:
        """Return the linear growth rate of each mode."""

    @abstractmethod
    def nonlinear(self, basis: Basis, values: Values) -> Callable[[State], State]:
        """Return the function that gives the rest of ∂u/∂t."""

    @abstractmethod
    def pace(self, state: State, basis: Basis, values: Values) -> Float[np.ndarray, "trajectory ..."]:
        """Return the steps per unit time that each trajectory needs. Its largest entry counts."""

    @abstractmethod
    def to_grid(self, state: State, basis: Basis, values: Values) -> Frame: ...

    def kept(self, basis: Basis) -> np.ndarray | bool:
        """Return which modes may be other than zero."""
        return True

    def solve(self, grid: Grid, runs: Sequence[Run], time_step: float) -> Iterator[Frame]:
        basis = self.basis(grid)
        return self.evolve(np.stack([self.start(basis, run) for run in runs]), basis, runs, time_step)

    def evolve(self, state: State, basis: Basis, runs: Sequence[Run], time_step: float) -> Iterator[Frame]:
        """Yield frames from given initial states."""
        column = (len(runs),) + (1,) * (state.ndim - 1)
        values = {name: np.reshape([run.values[name] for run in runs], column) for name in runs[0].values}
        rates, state = self.rates(basis, values), state.copy()
        factors, last = np.empty(0), None
        duration = runs[0].values["warmup"]
        while True:
            # Speeds change, so the step is chosen afresh at least once per default frame interval.
            for _ in range(spans := ceil(duration / self.time_step - 1e-9)):
                pace = self.pace(state, basis, values) / values["courant"]
                steps = np.ceil(pace.reshape(len(runs), -1).max(axis=1) * duration / spans - 1e-6).clip(1)
                if (lost := ~(steps < MOST_STEPS)).any():
                    state[lost] = np.nan
                    break
                step = (duration / spans / steps).reshape(column)
                if last is None or (step != last).any():
                    factors, last = (weights(rates, step) * self.kept(basis)).astype(state.dtype), step
                # Each trajectory has its own step, so it is the same in any batch. Finished ones drop out.
                done = 0
                for count in np.unique(steps).astype(int):
                    going = steps >= count
                    nonlinear = self.nonlinear(basis, {name: value[going] for name, value in values.items()})
                    state[going] = march(state[going], nonlinear, factors.compress(going, 1), count - done)
                    done = count
            yield self.to_grid(state, basis, values)
            duration = time_step


class PeriodicFamily(ExponentialFamily[Fourier]):
    """A family solved with Fourier series. Unless it says otherwise, its state is its stored fields."""

    def basis(self, grid: Grid) -> Fourier:
        return Fourier(grid)

    def kept(self, basis: Fourier) -> np.ndarray:
        return basis.mask

    def to_grid(self, state: State, basis: Fourier, values: Values) -> Frame:
        return basis.inverse(state)

    def batch_size(self, grid: Grid) -> int:
        # Enough to hide the cost of a call from Python, yet little enough to stay in the cache.
        return max(1, 2**15 // grid.cells)
