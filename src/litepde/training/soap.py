"""SOAP (Vyas et al., 2024): Adam in the eigenvectors of each weight matrix's gradient statistics.

Neighbouring cells of a smooth field are nearly equal, so the loss is far steeper in a few directions than in
those that hold the derivatives. Adam cannot see that, since those directions are not single weights.
"""

from collections.abc import Iterable
from math import isfinite, sqrt

import torch
from torch import Tensor, nn

from litepde.errors import OptionError
from litepde.models import cpu
from litepde.plan import Stage
from litepde.training.optimiser import learning_rate, norm_of, trainable

FIRST, SECOND = 0.95, 0.99
"""How much of each moment lasts from step to step."""
LONGEST_SIDE = 1400
"""A larger matrix would cost too much to rotate, and gets plain Adam."""
SPIKE = 2.0
"""A gradient is scaled down to this many times the recent ones."""


def _product(left: Tensor, right: Tensor) -> Tensor:
    return cpu.loops("hybrid.stacks").product(left, right) if cpu.suits(left, right) else left @ right


class _Moments:
    """Those of one weight. A matrix, or a stack of them, keeps its moments in rotated coordinates."""

    def __init__(self, weight: Tensor) -> None:
        # A 2D convolution is a matrix with a row for each output channel.
        sides = weight.flatten(1).shape if weight.ndim == 4 else weight.shape[-2:]
        self.rotates = weight.ndim in (2, 3, 4) and max(sides) <= LONGEST_SIDE
        self.weight, self.shape = weight, (-1, *sides) if self.rotates else weight.shape
        self.first, self.second = (weight.new_zeros(weight.shape).view(self.shape) for _ in range(2))
        self.state = {"first": self.first, "second": self.second}
        if self.rotates:
            count = len(self.first)
            self.squares = [weight.new_zeros(count, side, side) for side in sides]
            self.left, self.right = (torch.eye(side).to(weight).repeat(count, 1, 1) for side in sides)
            self.state |= {"rows": self.squares[0], "columns": self.squares[1], "left": self.left, "right": self.right}

    def _into(self, values: Tensor) -> Tensor:
        return _product(_product(self.left.mT, values), self.right)

    def _out_of(self, values: Tensor) -> Tensor:
        return _product(_product(self.left, values), self.right.mT)

    def _turn(self) -> None:
        """Improve the eigenvectors by one step of orthogonal iteration, and carry the moments over."""
        first = self._out_of(self.first)
        for axis, (square, basis) in enumerate(zip(self.squares, (self.left, self.right), strict=True), 1):
            image = _product(square, basis)
            order = (basis * image).sum(1).argsort(dim=1, descending=True, stable=True)
            self.second.copy_(self.second.gather(axis, order.unsqueeze(3 - axis).expand_as(self.second)))
            # Directions that no gradient has met stay as they were.
            image = image + basis * (1e-7 * square.diagonal(0, 1, 2).amax(1)[:, None, None] + 1e-30)
            image = image.gather(2, order[:, None].expand_as(image))
            basis.copy_(torch.linalg.qr(image.cpu() if image.is_mps else image).Q)
        self.first.copy_(self._into(first))

    def direction(self, gradient: Tensor, step: int) -> Tensor:
        gradient = gradient.reshape(self.shape)
        if self.rotates:
            # The statistics move slowly once the first steps are past, so they are seldom looked at.
            if step < 20 or step % 4 == 0:
                self.squares[0].lerp_(_product(gradient, gradient.mT), 1 - SECOND**4)
                self.squares[1].lerp_(_product(gradient.mT, gradient), 1 - SECOND**4)
            if step in (2, 4, 8, 16) or step % (24 if step < 200 else 64) == 0:
                self._turn()
            gradient = self._into(gradient)
        self.first.lerp_(gradient, 1 - FIRST)
        self.second.mul_(SECOND).addcmul_(gradient, gradient, value=1 - SECOND)
        direction = (self.second + 1e-24).rsqrt_().mul_(self.first)
        return (self._out_of(direction) if self.rotates else direction).reshape(self.weight.shape)


class Soap:
    """An `Optimiser`."""

    def __init__(self, parameters: Iterable[nn.Parameter], stage: Stage) -> None:
        self.moments = [_Moments(weight) for weight in trainable(parameters)]
        if any(moments.weight.is_complex() for moments in self.moments):
            raise OptionError('The network has complex weights, which SOAP cannot train. Use optimiser = "adamw".')
        self.stage, self.rate = stage, 0.0
        self.running = torch.zeros(2, dtype=torch.float64)
        """The steps taken, and the recent norm of the gradient."""
        self.state = {f"{i}.{name}": value for i, each in enumerate(self.moments) for name, value in each.state.items()}
        self.state["running"] = self.running

    @torch.no_grad()
    def step(self, done: float) -> None:
        self.rate = learning_rate(self.stage, done)
        used = [(moments, gradient) for moments in self.moments if (gradient := moments.weight.grad) is not None]
        norm, running = norm_of([gradient for _, gradient in used]).item(), self.running.numpy()
        if isfinite(norm) and norm:
            kept = min(norm, SPIKE * running[1] or norm, self.stage.clip or norm)
            running[:] = running[0] + 1, 0.95 * (running[1] or kept) + 0.05 * kept
            step = int(running[0])
            length = self.rate * sqrt(1 - SECOND**step) / (1 - FIRST**step)
            for moments, gradient in used:
                direction = moments.direction(gradient if kept == norm else gradient * (kept / norm), step)
                moments.weight.mul_(1 - self.rate * self.stage.weight_decay).sub_(direction, alpha=length)
        for moments, _ in used:
            moments.weight.grad = None
