"""Exponential time stepping for equations of the form ∂u/∂t = rate · u + nonlinear(u).

The method is Krogstad's variant of the fourth-order ETDRK4. It solves the linear part exactly, so diffusion
sets no limit on the step.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from math import ceil, factorial
from typing import ClassVar

import numpy as np
from jaxtyping import Complex, Float

from litepde.problems.family import MOST_STEPS, Family, Frame, Run
from litepde.problems.grid import Grid
from litepde.problems.parameters import Parameter, Values
from litepde.problems.solvers.fourier import Fourier

State = Complex[np.ndarray, "trajectory field *mode"]

STEPPING = {
    "warmup": Parameter(0, "Time to run before the first frame", shared=True),
    "courant": Parameter(1, "Scales the solver's own step; smaller is more accurate", above=True, shared=True),
}


def _phi(z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return φ₁, φ₂ and φ₃: exp(z) without its first one, two or three terms, over that power of z."""
    # The closed forms cancel near zero, where the series takes over.
    small = np.abs(z) < 0.03
    safe = np.where(small, 1, z)
    first = np.expm1(safe) / safe
    second = (first - 1) / safe
    third = (second - 1 / 2) / safe
    near = z[small]
    third[small] = np.polyval([1 / factorial(n) for n in range(8, 2, -1)], near)
    second[small] = 1 / 2 + near * third[small]
    first[small] = 1 + near * second[small]
    return first, second, third


def weights(rates: Float[np.ndarray, "..."], step: float) -> list[np.ndarray]:
    """Return the eight factors that `march` needs."""
    z = rates * step
    (half_1, half_2, _), (full_1, full_2, full_3) = _phi(z / 2), _phi(z)
    kicks = (half_1 / 2, half_2, full_1, 2 * full_2, 2 * full_2 - 4 * full_3, 4 * full_3 - full_2)
    # Decay factors small enough to be subnormal would slow every product with them.
    decays = (np.exp(exponent.clip(-40)) * (exponent > -40) for exponent in (z / 2, z))
    return [*decays, *(step * kick for kick in kicks)]


def march(state: State, nonlinear: Callable[[State], State], factors: np.ndarray, steps: int) -> None:
    """Take equal steps, in place. What `nonlinear` returns is overwritten too, to spare the cache."""
    half_decay, decay, to_first, to_second, to_end, to_third, of_middle, of_end = factors
    stage, term = np.empty_like(state), np.empty_like(state)
    for _ in range(steps):
        at_start = nonlinear(state)
        np.multiply(half_decay, state, out=stage)
        stage += np.multiply(to_first, at_start, out=term)
        state *= decay
        state += np.multiply(to_end, at_start, out=term)
        # The state has now taken a first-order step. The later stages give corrections to it.
        first = nonlinear(stage)
        first -= at_start
        stage += np.multiply(to_second, first, out=term)
        second = nonlinear(stage)
        second -= at_start
        np.multiply(to_third, second, out=stage)
        stage += state
        third = nonlinear(stage)
        third -= at_start
        first += second
        state += np.multiply(of_middle, first, out=first)
        state += np.multiply(of_end, third, out=third)


class ExponentialFamily[Basis](Family):
    """A family whose linear part is diagonal in some basis.

    Methods that take a batch of states take `values` as arrays shaped (trajectory, 1, 1, ...).
    """

    span: ClassVar[float]
    """The longest time for which `pace` holds. After that the step is chosen afresh."""

    @abstractmethod
    def basis(self, grid: Grid) -> Basis: ...

    @abstractmethod
    def start(self, basis: Basis, run: Run) -> Complex[np.ndarray, "field *mode"]: ...

    @abstractmethod
    def rates(self, basis: Basis, values: Values) -> Float[np.ndarray, "trajectory field *mode"]:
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
        rates, kept, state = self.rates(basis, values), self.kept(basis), state.copy()
        # Trajectories that share their physics and their step share their factors too.
        _, kinds = np.unique([each.tobytes() for each in rates], return_inverse=True)

        @lru_cache(maxsize=2 * len(runs))
        def factors_of(kind: int, step: float) -> np.ndarray:
            return (np.stack(weights(rates[np.argmax(kinds == kind)], step)) * kept).astype(state.dtype)

        def advance(duration: float) -> None:
            """Give each trajectory its own step, so that it is the same in any batch."""
            pace = self.pace(state, basis, values).reshape(len(runs), -1).max(axis=1)
            steps = np.ceil(pace * (duration / values["courant"].ravel()) - 1e-6).clip(1)
            if (lost := ~(steps < MOST_STEPS)).any():
                state[lost] = np.nan
                return
            # With the slowest first, those still going are always a leading slice.
            order = np.argsort(-steps, kind="stable")
            keys = list(zip(kinds[order], duration / steps[order], strict=True))
            factors = np.stack([factors_of(*key) for key in (keys if len({*keys}) > 1 else keys[:1])], axis=1)
            ordered = state[order]
            for done, count in pairwise([0, *np.unique(steps).astype(int)]):
                going = np.count_nonzero(steps >= count)
                nonlinear = self.nonlinear(basis, {name: each[order[:going]] for name, each in values.items()})
                march(ordered[:going], nonlinear, factors[:, :going], count - done)
            state[order] = ordered

        duration = runs[0].values["warmup"]
        while True:
            for _ in range(spans := ceil(duration / self.span * (1 - 1e-9))):
                advance(duration / spans)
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
        # Enough that threads seldom wait for Python's lock, yet little enough to stay in the cache.
        return max(1, 2**17 // grid.cells)
