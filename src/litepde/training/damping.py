"""Teaching a model to come back when its own long rollouts leave the data behind.

Data holds no trace of some motions, such as a long wave that compresses an incompressible flow. A model may amplify
those by a few percent a step without its loss, or a short rollout, ever showing it.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from litepde.data.windows import Conditions
from litepde.stepping.stepper import Stepper
from litepde.training.drifting import long_waves

SETTLING = 32
"""Batches that are only measured, to learn how large the data's frames get."""
FREE_STEPS, ESCAPED = 400, 1.25
"""The length of a free rollout, and the size at which it has run away. The largest frames have size one."""
ALARM, LIFE = 288, 24
"""Batches for which an escape is answered, and for which one enlarged state is followed."""
SIZES = (1.1, 3.1)
SHRINKAGE = 0.95
"""The most of its size that an enlarged state may keep in a step."""


class Damper:
    """Follows one rollout of the model as it trains, a step for each batch. A stable model is left alone.

    Once that rollout runs away, states larger than any in the data are followed instead, and a step that does not
    shrink them is penalised. Following them finds the motions that shrink least.

    Attributes:
        state: All that it has learned. The tensors are updated in place.
    """

    def __init__(self, stepper: Stepper, frames: Tensor, conditions: Conditions) -> None:
        self.stepper, self.space = stepper, tuple(range(3, frames.ndim))
        self.frames, *others = (
            values.to(stepper.device, stepper.dtype, copy=True) for values in self._first(frames, conditions)
        )
        self.conditions, self.largest = (
            Conditions(*others),
            torch.zeros_like(stepper.fields.spread, dtype=torch.float32),
        )
        self.counters = torch.tensor([-SETTLING, 0, 1], dtype=torch.float64)
        """The age of the rollout, what is left of the alarm, and the size at which a state is held."""
        self.state = {"frames": self.frames, "largest": self.largest, "counters": self.counters}
        self.state |= {name: values for name, values in self.conditions._asdict().items() if values.numel()}

    def _first(self, frames: Tensor, conditions: Conditions) -> tuple[Tensor, ...]:
        reads, writes = self.stepper.reads, self.stepper.writes
        static, parameters, forcing = conditions.part(slice(1))
        return frames[:1, :reads], static, parameters, forcing[:, : reads + writes]

    def _restart(self, frames: Tensor, conditions: Conditions) -> None:
        for kept, values in zip((self.frames, *self.conditions), self._first(frames, conditions), strict=True):
            kept.copy_(values)

    def _departures(self, frames: Tensor) -> Tensor:
        """Return frames less the part that a step could not shrink, in units of each field's spread."""
        fields, keeper = self.stepper.fields, self.stepper.keeper
        values = fields(frames) * fields.varies
        if keeper is None or keeper.conserved is None:
            return values
        return values - values.mean(self.space, keepdim=True) * keeper.conserved

    def _squares(self, frames: Tensor) -> Float[Tensor, "batch time field *#grid"]:
        return self._departures(frames).square().mean(self.space, keepdim=True)

    def _size(self, frames: Tensor) -> Tensor:
        shares = self._squares(frames[:, -1:]) / self.largest.clamp(min=1e-12)
        return (shares.square().sum() / self.stepper.fields.varies.sum()) ** 0.25

    def _advance(self) -> None:
        new = self.stepper(self.frames, *self.conditions)
        self.frames.copy_(torch.cat([self.frames, new], 1)[:, -self.stepper.reads :])

    def _add(self, change: Tensor) -> None:
        fields, keeper = self.stepper.fields, self.stepper.keeper
        free = fields.varies if keeper is None or keeper.free is None else fields.varies & keeper.free
        self.frames.add_(change * fields.spread * free)

    def _enlarge(self, size: float) -> None:
        self._add(self._departures(self.frames) * (size / self._size(self.frames).clamp(min=1e-6) - 1))

    def __call__(self, frames: Float[Tensor, "batch time field *grid"], conditions: Conditions) -> Tensor | float:
        """Take note of a batch, and return the penalty to add to its loss."""
        counters = self.counters.numpy()
        age, alarm, size = counters.tolist()
        with torch.no_grad():
            if age < 0 or age % 4 == alarm % 4 == 0:
                torch.maximum(self.largest, self._squares(frames).amax((0, 1)), out=self.largest)
            if not alarm:
                if not age:
                    self._restart(frames, conditions)
                if age >= 0:
                    self._advance()
                escaped = age >= 0 and age % 4 == 3 and not self._size(self.frames) < ESCAPED
                counters[:2] = (0, ALARM) if escaped else (age + 1 if age < FREE_STEPS else 0, 0)
                return 0.0
            counters[1] -= 1
            if alarm % LIFE == 0:
                self._restart(frames, conditions)
                self._add(0.5 * long_waves(torch.randn(self.frames[:, :1].shape)).to(self.frames))
                size = counters[2] = SIZES[0] * (SIZES[1] / SIZES[0]) ** torch.rand(()).item()
            self._enlarge(size)
            if alarm % 2 == 0:
                self._advance()
                self._advance()
                return 0.0
        start = self.frames.clone()
        new = self.stepper(start, *(values.clone() for values in self.conditions))
        self.frames.copy_(torch.cat([start, new.detach()], 1)[:, -self.stepper.reads :])
        excess = self._size(new) / self._size(start) - SHRINKAGE
        return excess if 0 < excess < torch.inf else 0.0
