"""SOAP, on a problem whose answer is known."""

import pytest
import torch
from torch import nn

from litepde.plan import Stage
from litepde.training.optimiser import AdamW
from litepde.training.soap import Soap


def solve(kind, steps=300):
    """Fit a linear map from inputs whose spreads span three decades, in directions that are no single weight's."""
    random = torch.Generator().manual_seed(0)
    mixing = torch.logspace(0, -3, 20)[:, None] * torch.linalg.qr(torch.randn(20, 20, generator=random)).Q
    true, weight = torch.randn(20, 5, generator=random), nn.Parameter(torch.zeros(20, 5))
    optimiser = kind([weight], Stage(learning_rate=0.1, schedule="linear"))
    for step in range(steps):
        (torch.randn(64, 20, generator=random) @ mixing @ (weight - true)).square().mean().sqrt().backward()
        optimiser.step(step / steps)
    return ((weight - true).norm() / true.norm()).item()


@pytest.mark.parametrize("loops", [True, False])
def test_it_finds_the_weak_directions_that_adam_misses(loops, monkeypatch):
    if not loops:
        monkeypatch.setattr("litepde.models.cpu.suits", lambda *_: False)
    assert solve(Soap) < 0.5 * solve(AdamW)


def test_a_gradient_that_is_not_finite_changes_nothing():
    weight = nn.Parameter(torch.ones(3, 4))
    optimiser = Soap([weight], Stage(weight_decay=0.1))
    before = {name: value.clone() for name, value in optimiser.state.items()}
    weight.grad = torch.full((3, 4), torch.inf)
    optimiser.step(0.0)
    assert weight.grad is None and (weight == 1).all()
    assert all(torch.equal(value, optimiser.state[name]) for name, value in before.items())
