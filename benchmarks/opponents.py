"""neuraloperator's FNO and a plain U-Net, trained as a skilled user would train them.

They get normalisation, prediction of the change, the static fields and parameters as channels, padding on
closed axes, the score as their loss, small batches, fused AdamW, warm-up, cosine decay, clipping and the best of
their last checkpoints. Loading the data and validating are not counted against their time.
"""

import copy
import math
from time import perf_counter

import torch
from neuralop.models import FNO
from timing import keep_freed_memory
from torch import nn
from torch.nn import functional

import litepde

SETTINGS = {
    "fno": {
        1: [
            {"width": 32, "modes": 64, "batch": 32, "rate": 5e-3},
            {"width": 64, "modes": 64, "batch": 16, "rate": 3e-3},
            {"width": 32, "modes": 32, "batch": 16, "rate": 1e-2},
        ],
        2: [
            {"width": 32, "modes": 16, "batch": 2, "rate": 5e-3},
            {"width": 24, "modes": 32, "batch": 4, "rate": 5e-3},
            {"width": 16, "modes": 32, "batch": 2, "rate": 1e-2},
        ],
        3: [
            {"width": 16, "modes": 8, "batch": 1, "rate": 1e-2},
            {"width": 12, "modes": 16, "batch": 2, "rate": 1e-2},
            {"width": 24, "modes": 12, "batch": 1, "rate": 5e-3},
        ],
    },
    "unet": {
        1: [{"width": 32, "batch": 16, "rate": 2e-3}],
        2: [{"width": 16, "batch": 2, "rate": 2e-3}],
        3: [{"width": 8, "batch": 1, "rate": 3e-3}, {"width": 8, "batch": 1, "rate": 1e-3}],
    },
}
"""By network and number of grid axes."""
UNROLLED = {"unroll": 3, "noise": 0.02}
"""Tried on top of the best setting: noise on the input, and unrolling for the last 30% of the time."""
CHECKS = (0.7, 0.85, 1.0)


class UNet(nn.Module):
    """Three levels of two 3×3 convolutions, with skip connections. It wraps round periodic axes."""

    def __init__(self, inputs, outputs, width, periodic):
        super().__init__()
        self.periodic, convolution = periodic, getattr(nn, f"Conv{len(periodic)}d")
        self.pool = getattr(functional, f"avg_pool{len(periodic)}d")
        padding = tuple(int(not wraps) for wraps in periodic)

        def pair(before, after):
            return nn.ModuleList(convolution(n, after, 3, padding=padding) for n in (before, after))

        self.down = nn.ModuleList([pair(inputs, width), pair(width, 2 * width), pair(2 * width, 4 * width)])
        self.up = nn.ModuleList([pair(6 * width, 2 * width), pair(3 * width, width)])
        self.head = convolution(width, outputs, 1)

    def _through(self, pair, x):
        for convolution in pair:
            for axis, wraps in enumerate(self.periodic, 2):
                x = torch.cat([x.narrow(axis, -1, 1), x, x.narrow(axis, 0, 1)], axis) if wraps else x
            x = functional.gelu(convolution(x))
        return x

    def forward(self, x):
        levels = [self._through(self.down[0], x.movedim(1, -1).contiguous().movedim(-1, 1))]
        for pair in self.down[1:]:
            levels.append(self._through(pair, self.pool(levels[-1], 2, ceil_mode=True)))
        x = levels.pop()
        for pair in self.up:
            skip = levels.pop()
            x = self._through(pair, torch.cat([functional.interpolate(x, skip.shape[2:]), skip], 1))
        return self.head(x)


def _moments(values, axis):
    """Return each channel's mean and spread, shaped to broadcast against (batch, channel, ...)."""
    shape = (-1, *[1] * (values.ndim - axis - 1))
    if not values.shape[axis]:
        return torch.zeros(0, *shape[1:]), torch.ones(0, *shape[1:])
    spread, mean = torch.std_mean(values.movedim(axis, 0).flatten(1), 1)
    return mean.view(shape), spread.view(shape)


class Opponent(nn.Module):
    """A step function for `litepde.evaluate`, with its training windows."""

    def __init__(self, kind, train, *, history=1, width, modes=None, padding=0.125, **_):
        super().__init__()
        schema = train.schema
        self.history, self.steady, periodic = history, schema.steady, [axis.periodic for axis in schema.axes]
        self.frames = torch.from_numpy(train.to_numpy()).float()
        self.static, self.scalars = (
            torch.stack([torch.from_numpy(getattr(run, role)()).float() for run in train])
            for role in ("static", "parameters")
        )
        self.scales = [_moments(self.frames, 2), _moments(self.static, 1), _moments(self.scalars, 1)]
        self.change = self.scales[0][1] if self.steady else _moments(self.frames.diff(dim=1), 2)[1]
        fields = len(schema.fields)
        inputs = fields * history * (not self.steady) + len(schema.static) + len(schema.parameters)
        if kind == "fno":
            kept = tuple(min(modes, size) for size in schema.grid)
            pads = [0 if wraps else padding for wraps in periodic]
            self.network = FNO(kept, inputs, fields, width, domain_padding=pads if any(pads) else None)
        else:
            self.network = UNet(inputs, fields, width, periodic)

    def forward(self, frames, static, parameters):
        state, static, parameters = (
            (values - mean) / spread if values is not None else None
            for values, (mean, spread) in zip(
                (None if self.steady else frames, static, parameters), self.scales, strict=True
            )
        )
        grid = static.shape[2:]
        channels = [static, parameters.view(*parameters.shape, *[1] * len(grid)).expand(-1, -1, *grid)]
        if self.steady:
            return self.scales[0][0] + self.change * self.network(torch.cat(channels, 1))
        if self.history > 1:  # Earlier frames go in as differences, which is what the next change resembles.
            past = frames.diff(dim=1) / self.change
            frames, state = frames[:, -1], torch.cat([state[:, -1], past.flatten(1, 2)], 1)
        return frames + self.change * self.network(torch.cat([state, *channels], 1))

    def loss(self, batch, unroll, noise):
        runs, given = torch.randint(len(self.frames), (batch,)), 0 if self.steady else self.history
        last = torch.randint(max(1, self.frames.shape[1] - unroll), (batch,)) - int(self.steady)
        window = self.frames[runs[:, None], (last[:, None] + torch.arange(1 - given, unroll + 1)).clamp(min=0)]
        frames, total = window[:, :given], 0
        if noise:
            frames = frames + noise * self.change * torch.randn_like(frames)
        for target in window[:, given:].unbind(1):
            new = self(frames[:, 0] if given == 1 else frames, self.static[runs], self.scalars[runs])
            frames = torch.cat([frames[:, 1:], new[:, None]], 1)
            variance = torch.maximum(target.flatten(2).var(2), 1e-2 * self.scales[0][1].flatten() ** 2)
            total = total + ((new - target).square().flatten(2).mean(2) / variance).sqrt().mean()
        return total / unroll

    def score(self, data):
        return litepde.evaluate(self, data, history=self.history, train=self.reference).vrmse


def _real(values):
    return torch.view_as_real(values) if values.is_complex() else values


def train_opponent(kind, train, valid, settings, *, seconds, seed=0, history=1):
    """Return the trained opponent and its number of optimiser steps."""
    torch.manual_seed(seed)
    opponent = Opponent(kind, train, history=history, **settings)
    opponent.reference = train
    keep_freed_memory()
    weights = list(opponent.parameters())
    views = [_real(weight.detach()) for weight in weights]  # The fused optimiser takes no complex numbers.
    optimiser = torch.optim.AdamW(views, weight_decay=settings.get("decay", 1e-4), fused=True)
    spent, steps, best = 0.0, 0, (math.inf, None)
    for check in CHECKS:
        while (done := spent / seconds) < check:
            started, rise = perf_counter(), min(1, 0.02 + done / 0.04)
            optimiser.param_groups[0]["lr"] = settings["rate"] * rise * (1 + math.cos(math.pi * done)) / 2
            unroll = settings.get("unroll", 1) if done > CHECKS[0] else 1
            gradients = torch.autograd.grad(opponent.loss(settings["batch"], unroll, settings.get("noise", 0)), weights)
            for view, gradient in zip(views, gradients, strict=True):
                view.grad = _real(gradient.contiguous())
            nn.utils.clip_grad_norm_(views, 1, foreach=True)
            optimiser.step()
            spent, steps = spent + perf_counter() - started, steps + 1
        if (error := opponent.score(valid)) <= best[0]:
            best = error, copy.deepcopy(opponent.network.state_dict())
    opponent.network.load_state_dict(best[1])
    return opponent, steps
