"""Noisy series that follow a trend beyond the training frames."""

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter1d
from toys import quick_fit, waves

import litepde
from litepde.data.trends import line_through
from litepde.training.drifting import Drifter

X = np.linspace(0, 1, 24)


def weather(rise, seed=0):
    """A fixed climate, a warming that speeds up, and weather that no frame tells of the next."""
    noise = gaussian_filter1d(np.random.default_rng(seed).standard_normal((200, 24)), 1.5)
    warming = np.outer(np.linspace(0, 1, 200) ** 2, rise * (1 + X))
    return (280 + 15 * np.cos(3 * X) + warming + noise).astype(np.float32)[None, :, None]


def test_the_line_is_that_of_least_squares_and_masked_cells_have_no_trend():
    u = weather(3)
    slope, _ = np.polyfit(np.linspace(0, 1, 200), u[0, :, 0].astype(float), 1)
    u[..., 0] = np.nan
    mean, rise = line_through(litepde.open_dataset(u))[:, 0]
    assert rise == pytest.approx([0, *slope[1:]])
    assert mean[1:] == pytest.approx(u[0, :, 0, 1:].mean(0), rel=1e-6)


@pytest.mark.parametrize(
    ("series", "unroll", "drifts"),
    [(weather(4), 8, True), (weather(0), 8, False), (waves(1, 200, diffusivity=0.002), 2, False)],
)
def test_only_noise_lengthens_the_unrolling_and_only_a_trend_moves_windows(series, unroll, drifts):
    last = litepde.fit(series, steps=3, quiet=True).plan.stages[-1]
    assert (last.unroll, last.drift > 1) == (unroll, drifts)


def test_windows_are_moved_whole_and_along_the_trend():
    data = litepde.open_dataset(weather(20))
    drifter = Drifter(data, quick_fit(data, 1).stepper, 2.0)
    moves = drifter(torch.zeros(500, 3, 1, 24), np.random.default_rng(0)).numpy()
    assert np.array_equal(moves[:, 0], moves[:, 2])
    assert moves[:, 0, 0].std(0) == pytest.approx(2 * 20 * (1 + X), rel=0.1)


def test_weather_is_averaged_out_while_the_warming_is_kept():
    assert litepde.fit(weather(4), steps=300, quiet=True).scores.skill > 0.1


@pytest.mark.slow
def test_the_warming_of_a_climate_model_is_followed_as_well_as_by_any_baseline(samples):
    assert litepde.fit(samples / "A1B_north_america.nc", steps=600, quiet=True).scores.skill > -0.1


def test_a_long_budget_is_not_spent_on_learning_noise_by_heart():
    model = litepde.fit(weather(4), budget="1h", quiet=True)
    assert model.log[-1]["step"] == sum(stage.most_steps for stage in model.plan.stages) < 400
    assert model.scores.skill > 0.1


def test_an_oscillation_that_each_step_reverses_is_not_taken_for_noise():
    phases = 2.6 * np.arange(120)[:, None] + 2 * np.pi * X
    series = np.stack([np.cos(phases), np.sin(phases)], 1).astype(np.float32)[None]
    assert litepde.fit(series, steps=3, quiet=True).plan.stages[-1].unroll == 8  # With no trial, it looks like noise.
    assert litepde.fit(series, steps=800, quiet=True).plan.stages[-1].unroll == 2
