"""The batches of a stage. Each depends only on the seed and its number, so a run resumes exactly."""

from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from torch import Tensor

from litepde.data.dataset import Dataset
from litepde.data.windows import Conditions, Windows
from litepde.plan import Stage
from litepde.stepping.stepper import Stepper
from litepde.stepping.team import Team
from litepde.training.augmenting import augmenters
from litepde.training.drifting import Drifter

COLD_SHARE = 0.15
"""The share of windows whose history is cut short, when a model learns to start anywhere."""
READ_AHEAD = 2


class Part(NamedTuple):
    """The windows of a batch that come from one dataset."""

    dataset: int
    frames: Tensor
    conditions: Conditions


class Batch(NamedTuple):
    size: int
    """Windows in the whole team's batch."""
    parts: list[Part]
    """This process's share."""


class Batches:
    """Shuffles the windows of all datasets together, anew in each epoch, and the same in every process."""

    def __init__(
        self, datasets: Sequence[Dataset], steppers: Sequence[Stepper], stage: Stage, seed: Sequence[int], team: Team
    ) -> None:
        self.stage, self.seed, self.history, self.team = stage, seed, max(s.reads for s in steppers), team
        self.pinned = steppers[0].device.type == "cuda"  # So that the copy to the GPU does not hold the host up.
        self.windows = [
            Windows(data, history=self.history, steps=stage.unroll, pad_start=stage.cold_starts != "none")
            for data in datasets
        ]
        self.augmenters = augmenters(steppers, stage)
        self.drifters = [Drifter(*pair, stage.drift) for pair in zip(datasets, steppers, strict=True) if stage.drift]
        self.offsets = np.cumsum([0, *map(len, self.windows)])
        pools = self.offsets[[0, -1]] if stage.mixed else self.offsets
        firsts = [np.arange(first, stop, stage.batch) for first, stop in pairwise(pools)]
        self._bounds = np.concatenate([*firsts, pools[-1:]])
        # Each pool's batches are spread evenly over the epoch.
        self._turns = np.concatenate([(np.arange(len(each)) + 0.5) / len(each) for each in firsts]).argsort(stable=True)
        self.per_epoch = len(self._turns)
        self._epoch, self._order, self._known = -1, np.empty(0, int), None

    def _drawn(self, random: np.random.Generator) -> np.ndarray:
        if not self.stage.favour_start:
            return random.permutation(int(self.offsets[-1]))
        # Each trajectory keeps its share. Within it, half of the draws fall in the first quarter.
        counts = np.concatenate([windows.counts for windows in self.windows])
        firsts, counts = np.repeat(counts.cumsum() - counts, counts), np.repeat(counts, counts)
        share = (np.arange(len(counts)) - firsts + random.random(len(counts))) / counts
        return random.permutation(firsts + (share**2 * counts).astype(int).clip(max=counts - 1))

    def _owners(self, windows: np.ndarray) -> np.ndarray:
        return self.offsets.searchsorted(windows, side="right") - 1

    def __getitem__(self, step: int) -> Batch:
        epoch, number = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            random = np.random.default_rng([*self.seed, epoch])
            self._epoch, self._order = epoch, self._drawn(random)
            if not self.stage.mixed:
                self._order = self._order[self._owners(self._order).argsort(stable=True)]
            if self.stage.cold_starts == "anywhere" and self.history > 1:
                short = random.integers(1, self.history, len(self._order))
                self._known = np.where(random.random(len(short)) < COLD_SHARE, short, self.history)
        turn = self._turns[number]
        chosen = self._order[self._bounds[turn] : self._bounds[turn + 1]]
        size, chosen = len(chosen), chosen[self.team.portion(len(chosen))]
        owners, parts = self._owners(chosen), []
        for dataset in sorted(set(owners.tolist())):
            own = chosen[owners == dataset]
            known = None if self._known is None else self._known[own]
            frames, conditions = self.windows[dataset].batch(own - self.offsets[dataset], known)
            if self.drifters:
                frames = self.drifters[dataset](frames, np.random.default_rng([*self.seed, epoch, number + 1, 1]))
            if self.stage.shifts or self.stage.symmetries:
                random = np.random.default_rng([*self.seed, epoch, number + 1])
                frames, conditions = self.augmenters[dataset](frames, conditions, random)
            if self.pinned:
                frames, conditions = frames.pin_memory(), Conditions(*(x.pin_memory() for x in conditions))
            parts.append(Part(dataset, frames, conditions))
        return Batch(size, parts)

    def starting_at(self, step: int) -> Generator[Batch]:
        """Yield batches without end. Data on disk is read ahead while the caller computes."""
        if not self.pinned and all(windows.in_memory for windows in self.windows):
            yield from (self[number] for number in count(step))
        with ThreadPoolExecutor(1) as reader:
            ahead = deque(reader.submit(self.__getitem__, step + i) for i in range(READ_AHEAD))
            for number in count(step + READ_AHEAD):
                ahead.append(reader.submit(self.__getitem__, number))
                yield ahead.popleft().result()
