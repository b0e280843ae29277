"""CUDA graphs. A small network's pass is hundreds of kernels that take longer to launch than to run."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

WARM_UPS = 2
"""Plain calls first, in which libraries choose their algorithms and allocate their workspaces."""


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class Replayed[Result]:
    """Calls a function of tensors by replaying the kernels that it once launched.

    The function must launch the same ones each time, on tensors of the same shapes, and never wait for the device.
    Its result holds only until the next call of any function with the same `pool` of memory.
    """

    def __init__(self, function: Callable[..., Result], device: torch.device, pool: Any = None) -> None:
        self.function, self.device, self.pool = function, device, pool
        self.inputs: list[Tensor] = []
        self.calls = 0

    def _record(self, inputs: Sequence[Tensor]) -> None:
        self.graph, self.inputs = torch.cuda.CUDAGraph(), [values.clone() for values in inputs]
        # The thread that reads ahead pins memory meanwhile, which the strictest mode would refuse.
        with torch.cuda.graph(self.graph, self.pool, _side_stream(self.device), capture_error_mode="thread_local"):
            self.result = self.function(*self.inputs)

    def _warm_up(self, inputs: Sequence[Tensor]) -> Result:
        usual, side = torch.cuda.current_stream(), _side_stream(self.device)
        side.wait_stream(usual)
        with torch.cuda.stream(side):
            result = self.function(*inputs)
        usual.wait_stream(side)
        return result

    def __call__(self, *inputs: Tensor) -> Result:
        self.calls += 1
        with torch.cuda.device(self.device):
            if self.calls <= WARM_UPS:
                return self._warm_up(inputs)
            if self.calls == WARM_UPS + 1:
                self._record(inputs)
            for kept, values in zip(self.inputs, inputs, strict=True):
                kept.copy_(values)
            self.graph.replay()
        return self.result
