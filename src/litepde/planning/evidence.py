"""Questions about the training data that decide parts of a plan, and that a look at it can answer."""

from math import prod

import numpy as np
from jaxtyping import Float
from scipy import fft

from litepde.data.blocks import frame_values, spread_over
from litepde.data.dataset import Dataset
from litepde.data.statistics import Statistics, scales_of
from litepde.data.trends import line_through

SAMPLE_VALUES = 2**20
"""About how many numbers each question reads."""
RESOLVED = 0.999
"""The share of the change's energy that counts as all of it."""
CHANCE = 1e-3
"""How often position may seem to matter in data where it does not."""
MOST_HARMONICS = 16
UNDONE = 0.3
"""The share of a step's change that the next one takes back in a noisy series. For pure noise it is a half."""
ALIGNED = 0.8
"""The correlation with the trend's pattern that shows later frames to follow it."""


class Evidence:
    """A sample of the data: the varying fields, in units of their spread, with zero in masked cells."""

    def __init__(self, data: Dataset, statistics: Statistics) -> None:
        self.data, self.axes, self.statistics = data, data.schema.axes, statistics
        self.scales = scales_of(statistics.scales, data.schema.fields)
        self.varying = [i for i, scale in enumerate(self.scales) if not scale.constant]
        self.space = tuple(range(-len(self.axes), 0))
        self.count = min(64, max(4, SAMPLE_VALUES // frame_values(data.schema)))
        self.runs = [data.trajectories[i] for i in spread_over(len(data), self.count)]
        # Steps from all over the trajectories' length, however few of those there are.
        turns = (np.arange(self.count) * 0.618 + 0.3) % 1
        steps = [(self.runs[i % len(self.runs)], turn) for i, turn in enumerate(turns)]
        self.changes = self._changes([run.frames(t := int(turn * (len(run) - 1)), t + 2) for run, turn in steps])

    def _scaled(self, frames: np.ndarray) -> np.ndarray:
        mean, spread = (
            np.reshape([getattr(self.scales[i], name) for i in self.varying], (-1, *[1] * len(self.axes)))
            for name in ("mean", "spread")
        )
        inner = tuple(slice(axis.size - axis.repeats_end) for axis in self.axes)
        return np.nan_to_num((frames[..., self.varying, *inner] - mean) / spread)

    def _changes(self, pairs: list[np.ndarray]) -> Float[np.ndarray, "sample field *grid"]:
        """For a steady problem, the change is the answer itself."""
        frames = self._scaled(np.stack(pairs))
        return frames[:, -1] if self.data.schema.steady else frames[:, 1] - frames[:, 0]

    def change(self) -> float:
        """Return the size of a step's change, as a share of the fields' spread."""
        return float(np.mean([self.scales[i].change / self.scales[i].spread for i in self.varying]))

    def bandwidths(self) -> list[float]:
        """Return for each axis the share of its wavenumbers that the change in a step takes up."""
        shares = []
        for dim, axis in zip(self.space, self.axes, strict=True):
            transform = fft.rfft if axis.periodic else fft.dct
            power = np.abs(np.asarray(transform(self.changes, axis=dim))) ** 2
            power = power.sum(tuple(other for other in self.space if other != dim))
            held = (power / power.sum(-1, keepdims=True).clip(1e-300)).mean((0, 1)).cumsum()
            shares.append((int(held.searchsorted(RESOLVED * held[-1])) + 1) / len(held))
        return shares

    def start_differs(self) -> bool:
        """Say whether first steps are unlike the others, in their size or in their roughness."""
        if self.data.schema.steady:
            return False

        def sizes(changes: np.ndarray) -> np.ndarray:
            slopes = [np.diff(changes, axis=dim) for dim in self.space if changes.shape[dim] > 1]
            return np.array(
                [np.median(np.square(values).reshape(len(values), -1).mean(1)) for values in (changes, *slopes)]
            )

        first, others = sizes(self._changes([run.frames(0, 2) for run in self.runs])), sizes(self.changes)
        return bool((np.maximum(first, others) > 2.5 * np.minimum(first, others)).any())

    def is_noisy(self) -> bool:
        """Say whether much of each step is noise, which the next one takes back."""
        starts = [(run, at) for run in self.runs for at in spread_over(len(run) - 2, self.count // len(self.runs))]
        if not starts:
            return False
        first, second = (self._changes([run.frames(at + i, at + i + 2) for run, at in starts]) for i in (0, 1))
        return bool((first * second).sum() < -UNDONE * np.square(first).sum())

    def drift(self, later: Dataset) -> float:
        """Return how far later frames have gone along the trend, in units of its rise so far: 0 if they left it."""
        (mean, rise), later_mean = line_through(self.data), line_through(later)[0]
        trend, moved = (self._scaled(end) - self._scaled(mean) for end in (mean + rise, later_mean))
        along, lengths = (trend * moved).sum(), np.linalg.norm(trend) * np.linalg.norm(moved)
        return float(along / np.square(trend).sum()) if along > ALIGNED * lengths else 0.0

    def harmonics(self) -> list[int]:
        """Return for each axis the highest wavenumber at which the physics differs from place to place.

        Where there is none, a model that cannot tell places apart learns from every shift of the data at
        once. With several trajectories, this looks for waves that they share: in their later frames and net
        changes, as a fixed forcing leaves, and in the squares of those and of their steps, as a medium that
        varies leaves. With few, it asks whether the time mean holds much of the variance.
        """
        if len(self.runs) < 4:
            mean = self._scaled(self.statistics.mean)
            shared = [(mean - mean.mean(dim, keepdims=True)).var(self.space).max() > 0.1 for dim in self.space]
            return [MOST_HARMONICS * bool(matters) for matters in shared]
        pairs = np.stack(
            [
                [run.frames(t, t + 2)[[0, -1]] for t in np.linspace(0, max(0, len(run) - 2), 4).astype(int)]
                for run in self.runs
            ]
        )
        before, after = np.moveaxis(self._scaled(pairs).astype(np.float32), 2, 0)
        # How the starts were made says nothing of the physics, so the first step is left out.
        squares = (np.square(values[:, 1:]).mean(1) for values in (after, after - before))
        sizes = [values / values.mean(self.space, keepdims=True).clip(1e-30) for values in squares]
        plain, squared = shared_harmonics(after.mean(1), after[:, -1] - before[:, 0]), shared_harmonics(*sizes)
        # Between open ends, activity is uneven under even physics too. Trials decide there.
        telling = [axis.periodic or self.data.schema.steady for axis in self.axes]
        return [first or second * tells for first, second, tells in zip(plain, squared, telling, strict=True)]


def shared_harmonics(*patterns: Float[np.ndarray, "trajectory field *grid"]) -> list[int]:
    """Return for each axis the highest wavenumber of the waves that trajectories share beyond what chance gives."""
    space, found = tuple(range(2, patterns[0].ndim)), []
    for values in patterns:
        waves = np.asarray(fft.fftn(values, axes=space, norm="forward"))
        shared, scatter = np.abs(waves.mean(0)) ** 2, waves.var(0)
        # The tail of the F distribution with 2 and 2(count - 1) degrees of freedom, for all waves together.
        needed = (len(patterns) * prod(shared.shape) / CHANCE) ** (1 / (len(values) - 1)) - 1
        power = np.where(shared > needed * scatter + 1e-10, shared, 0).sum(0)
        found.append([_highest(power, axis) for axis in range(len(space))])
    return [max(each) for each in zip(*found, strict=True)]


def _highest(power: np.ndarray, axis: int) -> int:
    """Return the wavenumber along an axis up to which nearly all of the power of its waves lies."""
    size = power.shape[axis]
    along = np.moveaxis(power, axis, 0).reshape(size, -1).sum(1)
    held = np.bincount(np.abs(np.fft.fftfreq(size, 1 / size)).round().astype(int), along)[1:].cumsum()
    return min(MOST_HARMONICS, int(held.searchsorted(0.99 * held[-1])) + 1) if held.any() else 0
