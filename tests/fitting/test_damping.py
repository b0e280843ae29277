"""The penalty on long rollouts that run away, on models whose growth is known."""

import numpy as np
import pytest
import torch
from reports import amplifier
from toys import hybrid_plan, quick_fit, same_weights, waves

import litepde
from litepde.data.windows import Windows
from litepde.training.damping import SHRINKAGE, Damper


def penalties(gain, masked):
    u = waves()
    u[..., 3 : 3 + masked] = np.nan
    stepper, batch = amplifier(u, gain).stepper, Windows(litepde.open_dataset(u)).batch(np.arange(8))
    damper = Damper(stepper.requires_grad_(), *batch)
    return stepper, [penalty for _ in range(120) if (penalty := damper(*batch))]


@pytest.mark.parametrize("masked", [False, True])
def test_a_model_that_amplifies_pays_its_excess_growth_and_learns_to_lower_it(masked):
    stepper, paid = penalties(1.1, masked)
    assert len(paid) > 20
    assert torch.stack(paid).detach().numpy() == pytest.approx(1.1 - SHRINKAGE, abs=1e-4)
    sum(paid).backward()
    assert stepper.network.weight.grad.flatten()[0] == pytest.approx(len(paid), rel=1e-3)


def test_one_that_keeps_its_size_pays_nothing():
    assert not penalties(1.0, masked=False)[1]


def test_a_stable_model_is_trained_as_if_there_were_no_penalty():
    plans = (hybrid_plan(stages=[{"optimiser": "soap", "damping": damping}]) for damping in (0, 0.3))
    assert same_weights(*(quick_fit(waves(diffusivity=0.2), 60, plan=plan) for plan in plans))
