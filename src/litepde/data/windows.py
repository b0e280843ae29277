"""Windows of consecutive frames, as a torch dataset and in whole batches."""

import pickle
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from litepde.data.blocks import Held
from litepde.data.dataset import Dataset, Trajectory
from litepde.errors import DataError


class Conditions(NamedTuple):
    """What a model is given besides frames. A role that the data does not use has no channels."""

    static: Float[Tensor, "batch static *grid"]
    parameters: Float[Tensor, "batch parameter"]
    forcing: Float[Tensor, "batch time forcing *#grid"]
    """At the times of the given frames, and then of those to predict."""

    def to(self, device: torch.device, dtype: torch.dtype) -> "Conditions":
        return Conditions(*(values.to(device, dtype) for values in self))

    def part(self, which: slice) -> "Conditions":
        return Conditions(*(values[which] for values in self))


def stacked(arrays: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(arrays))


def read_conditions(trajectories: Sequence[Trajectory], start: int, stop: int) -> Conditions:
    return Conditions(
        stacked([trajectory.static() for trajectory in trajectories]),
        stacked([trajectory.parameters() for trajectory in trajectories]),
        stacked([trajectory.forcing(start, stop) for trajectory in trajectories]),
    )


class Windows(torch.utils.data.Dataset[dict[str, Tensor]]):
    """Every run of `history` given frames and `steps` frames to predict, in physical units.

    An item maps `frames` and `target`, both (time, field, *grid), and `static`, `parameters` and
    `forcing` to tensors. Masked cells are NaN, and a complex field is two channels. The windows of a
    steady problem have no given frame.

    Args:
        data: From `litepde.open_dataset`.
        history: Frames given.
        steps: Frames to predict.
        pad_start: Also start before there is a full history, by repeating the first frame.
    """

    def __init__(self, data: Dataset, *, history: int = 1, steps: int = 1, pad_start: bool = False) -> None:
        self.data = data
        self.history, self.steps = (0, 1) if data.schema.steady else (history, steps)
        given = min(1, self.history) if pad_start else self.history
        counts = (np.array(data.lengths) - given - self.steps + 1).clip(0)
        if not counts.any():
            raise DataError(
                f"A training window takes {given + self.steps} frames, but the longest training trajectory of "
                f"{data.name} has {max(data.lengths)}. Give longer ones, or lower the history or unrolling."
            )
        self.counts, self._ends = counts, counts.cumsum()
        self._shifts = counts - self._ends + given - self.history
        source = data.trajectories[0].source
        whole = isinstance(source, Held) and all(t.source is source and t.span.step == 1 for t in data)
        self._held = source if whole and isinstance(source, Held) else None
        if self._held:
            self._rows = np.array([t.index for t in data])
            self._firsts = np.array([self._held.offsets[t.index] + t.span.start for t in data])

    def __getstate__(self) -> bytes:
        """Readers are closures, which plain pickle cannot send to a spawned `DataLoader` worker."""
        import cloudpickle

        return cloudpickle.dumps(self.__dict__)

    def __setstate__(self, state: bytes) -> None:
        self.__dict__ = pickle.loads(state)

    @property
    def in_memory(self) -> bool:
        return self._held is not None

    def __len__(self) -> int:
        return int(self._ends[-1])

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        frames, conditions = self.batch(np.array([range(len(self))[index]]))
        given, target = frames[0].split([self.history, self.steps])
        return {"frames": given, "target": target} | {k: v[0] for k, v in conditions._asdict().items()}

    def batch(
        self, indices: Int[np.ndarray, " batch"], known: Int[np.ndarray, " batch"] | None = None
    ) -> tuple[Float[Tensor, "batch time field *grid"], Conditions]:
        """Return these windows, given frames first. `known` cuts each one's history to so many frames."""
        owners = self._ends.searchsorted(indices, side="right")
        starts = indices + self._shifts[owners]
        earliest = starts if known is None else starts + self.history - known
        times = np.maximum(starts[:, None] + np.arange(self.history + self.steps), earliest.clip(0)[:, None])
        if held := self._held:
            at, rows = self._firsts[owners, None] + times, self._rows[owners]
            arrays = (
                held.all_frames[at],
                held.all_static[rows],
                held.all_parameters[rows],
                held.all_forcing[at],
            )
        else:
            arrays = _read_batch([self.data.trajectories[i] for i in owners], times)
        frames, *conditions = map(torch.from_numpy, arrays)
        return frames, Conditions(*conditions)


def _read_batch(trajectories: Sequence[Trajectory], times: np.ndarray) -> list[np.ndarray]:
    """Copy each window into the batch as it is read, so that the next one reuses its memory and its cache lines."""
    batch: list[np.ndarray] = []
    for row, (trajectory, at) in enumerate(zip(trajectories, times, strict=True)):
        window = _read(trajectory, at)
        batch = batch or [np.empty((len(times), *part.shape), part.dtype) for part in window]
        for role, part in enumerate(window):
            if part.itemsize > batch[role].itemsize:
                with np.errstate(invalid="ignore"):
                    batch[role] = batch[role].astype(part.dtype)
            batch[role][row] = part
    return batch


def _read(trajectory: Trajectory, times: np.ndarray) -> tuple[np.ndarray, ...]:
    first, stop = int(times[0]), int(times[-1]) + 1
    at = slice(None) if stop - first == len(times) else times - first
    frames, forcing = trajectory.frames(first, stop)[at], trajectory.forcing(first, stop)[at]
    return frames, trajectory.static(), trajectory.parameters(), forcing
