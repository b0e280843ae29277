"""The penalty on long rollouts that run away."""

import warnings

import numpy as np
import pytest
from toys import hybrid_plan, quick_fit, same_weights, waves


def fitted(u, damping, steps):
    stage = {"optimiser": "soap", "learning_rate": 0.01, "schedule": "linear", "damping": damping}
    return quick_fit(u, steps, plan=hybrid_plan(stages=[stage]))


@pytest.mark.parametrize("masked", [False, True])
def test_growth_that_the_data_never_sees_end_is_stopped_beyond_it(masked):
    u = waves(24, speed=0, diffusivity=0) * 1.1 ** np.arange(8, dtype=np.float32).reshape(-1, 1, 1)
    u[..., 3 : 3 + masked] = np.nan
    free, damped = fitted(u, 0, 320), fitted(u, 0.3, 320)
    with warnings.catch_warnings(action="ignore"):
        peaks = [np.nanmax(np.abs(model.rollout(u[:4, :1], 70))) / np.nanmax(np.abs(u)) for model in (free, damped)]
    assert peaks[1] < 3 and peaks[0] > 10
    assert damped.scores.skill > 0.7


def test_a_stable_model_is_trained_as_if_there_were_no_penalty():
    u = waves(diffusivity=0.2)
    assert same_weights(fitted(u, 0, 60), fitted(u, 0.3, 60))
